/* `shmcoll info`. */
#include "cli/cli.h"
#include "coll/team.h"
#include "data/kernels.h"
#include "hier/catalogue.h"
#include "hier/network.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static void print_domain(const char *name, int number)
{
    if (number == NOWHERE)
        printf("  %s ?", name);
    else
        printf("  %s %d", name, number);
}

static void print_topology(const struct topology *topology, const uint16_t *line, int cpus)
{
    printf("Topology, of the %d CPUs allowed here:", cpus);
    for (int i = 0; i < cpus; i++) {
        const struct place *place = &topology->cpu[line[i]];
        if (i == 0 || place_compare(place, &topology->cpu[line[i - 1]]) != 0) {
            putchar('\n');
            print_domain("package", place->in[SHMCOLL_DOMAIN_PACKAGE]);
            print_domain("NUMA node", place->in[SHMCOLL_DOMAIN_NUMA]);
            print_domain("cache", place->in[SHMCOLL_DOMAIN_CACHE]);
            printf("  CPUs");
        }
        printf(" %d", line[i]);
    }
    putchar('\n');
    if (cpu_quota() < cpus)
        printf("  A quota grants the time of %d, so with more ranks than that, waiters sleep\n",
               cpu_quota());
}

static void print_tree(const struct topology *topology, const uint16_t *line, int cpus, int size)
{
    static struct place places[SHMCOLL_MAX_RANKS];
    static uint16_t storage[2 * SHMCOLL_MAX_RANKS];
    static struct tree tree;
    const struct cpus none = {};
    for (int rank = 0; rank < size; rank++)
        places[rank] = size <= cpus ? topology->cpu[line[rank * cpus / size]]
                                    : topology_locate(topology, &none);
    const struct tree_plan plan = tree_plan_for(settings_get(), places, size, size > cpus);
    printf("\nTree of %d ranks, from root 0:\n", size);
    for (int rank = 0; rank < size; rank++) {
        tree_build(&tree, rank, size, plan, storage);
        const struct peers *family = &tree_route(&tree, 0)->family;
        if (family->count == 1 && rank > 0)
            continue;
        printf("  %d ->", rank);
        for (unsigned i = 0; i < family->count; i++)
            if (i != family->self)
                printf(" %d", family->rank[i]);
        putchar('\n');
    }
}

static void print_settings(void)
{
    static const char *const sources[] = { "default", "tuning file", "environment" };
    const struct settings *settings = settings_get();
    puts("\nSettings:");
    for (enum setting setting = 0; setting < SET_JOB; setting++) {
        char value[ERROR_TEXT];
        setting_format(value, sizeof value, setting, settings->value[setting]);
        const bool is_text = setting_specs[setting].kind == KIND_TEXT && settings->text[setting];
        printf("  SHMCOLL_%-18s %-20s %s\n", setting_specs[setting].name,
               is_text ? settings->text[setting] : value, sources[settings->source[setting]]);
    }
}

static void print_reference(void)
{
    puts("| Variable | Default | Values | Same on all ranks | Meaning |\n|---|---|---|---|---|");
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        const struct setting_spec *spec = &setting_specs[setting];
        char values[ERROR_TEXT];
        setting_describe_values(values, sizeof values, setting);
        printf("| `SHMCOLL_%s` | %s | %s | %s | %s |\n", spec->name, spec->initial, values,
               spec->shared ? "yes" : "", spec->help);
    }
}

static void print_algorithms(void)
{
    const struct algorithm *const *registries[] = { node_algorithms, network_algorithms };
    for (enum collective kind = 0; kind < COLLECTIVES; kind++)
        for (size_t i = 0; i < LENGTH(registries); i++)
            for (const struct algorithm *const *each = registries[i]; *each; each++)
                if ((*each)->collectives & BIT(kind))
                    printf("%-21s %-16s %s\n", collective_name(kind), (*each)->name,
                           (*each)->chosen_for);
}

int info_command(int argc, char **argv)
{
    static const struct option options[] = { { "markdown", no_argument, nullptr, 'm' },
                                             { "algorithms", no_argument, nullptr, 'a' },
                                             { 0 } };
    static struct topology topology;
    static uint16_t line[MAX_CPUS];
    uint64_t size = 0;
    for (int option; (option = getopt_long(argc, argv, "n:", options, nullptr)) != -1;) {
        if (option == 'm')
            return print_reference(), 0;
        if (option == 'a')
            return print_algorithms(), 0;
        if (option != 'n')
            return usage_error("info", "option %s is unknown or lacks its value", argv[optind - 1]);
        if (!parse_count(text_of(optarg), &size) || size < 1 || size > SHMCOLL_MAX_RANKS)
            return usage_error("info", "-n %s is not from 1 to %d", optarg, SHMCOLL_MAX_RANKS);
    }
    if (optind < argc)
        return usage_error("info", "\"%s\" is not an option", argv[optind]);
    kernels_choose();
    printf("shmcoll %s, with %s kernels\n\n", SHMCOLL_VERSION, kernels->name);
    if (!topology_discover(&topology, nullptr))
        say("hwloc (libhwloc.so.15) is missing, so trees ignore the topology");
    struct cpus allowed;
    cpus_of_this_thread(&allowed);
    const int cpus = topology_order_cpus(&topology, &allowed, line);
    print_topology(&topology, line, cpus);
    print_tree(&topology, line, cpus,
               (int)(size ? size : min_size((size_t)cpus, SHMCOLL_MAX_RANKS)));
    printf("\nCaches: %zu KiB a core, and %d of %zu KiB. Pieces are at most %zu KiB.\n",
           topology.caches.own_bytes / KIB, topology.caches.last_count,
           topology.caches.last_bytes / KIB,
           chunk_for(size ? (int)size : cpus, settings_get(), topology.caches) / KIB);
    print_settings();
    catalogue_check(settings_get());
    return 0;
}
