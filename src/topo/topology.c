#include "topo/topology.h"
#include "base/parse.h"

#include <dlfcn.h>
#include <glob.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * hwloc is loaded on use, not linked. A preloaded library's dependencies load first, so linking
 * would force the system's hwloc on an MPI that ships a newer one under the same soname.
 */
#define HWLOC_FUNCTIONS(X) \
    X(topology_init) \
    X(type_sscanf) \
    X(topology_set_synthetic) \
    X(topology_load) X(topology_destroy) X(get_type_depth) X(get_obj_by_depth) X(bitmap_next)
#define DECLARE(name) typeof(hwloc_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define RESOLVE(name) &&(*(void **)&api->name = dlsym(library, "hwloc_" #name))

struct hwloc_api {
    HWLOC_FUNCTIONS(DECLARE)
};

static bool load_hwloc(struct hwloc_api *api)
{
    static const char *const names[] = { "libhwloc.so.15", "libhwloc.so.16", "libhwloc.so" };
    void *library = nullptr;
    for (size_t i = 0; i < LENGTH(names) && !library; i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_NODELETE);
    dlerror();
    return library HWLOC_FUNCTIONS(RESOLVE);
}

/* By name, since hwloc 3 numbers its types anew. The fields that we read have stayed in place. */
static int depth_of(const struct hwloc_api *api, hwloc_topology_t machine, const char *name)
{
    hwloc_obj_type_t type;
    return api->type_sscanf(name, &type, nullptr, 0) == 0 ? api->get_type_depth(machine, type)
                                                          : HWLOC_TYPE_DEPTH_UNKNOWN;
}

static void label_cpus(struct topology *topology, const struct hwloc_api *api,
                       hwloc_topology_t machine, shmcoll_domain domain, const char *type)
{
    const int depth = depth_of(api, machine, type);
    hwloc_obj_t object;
    for (unsigned i = 0; (object = api->get_obj_by_depth(machine, depth, i)); i++) {
        const unsigned label = domain == SHMCOLL_DOMAIN_NUMA ? object->os_index : i;
        for (int cpu = -1; (cpu = api->bitmap_next(object->cpuset, cpu)) >= 0 && cpu < MAX_CPUS;)
            if (topology->cpu[cpu].in[domain] == NOWHERE) /* a CPU's first node is its nearest */
                topology->cpu[cpu].in[domain] = (int16_t)label;
    }
}

static struct caches measure_caches(const struct hwloc_api *api, hwloc_topology_t machine)
{
    const int last_depth = depth_of(api, machine, "L3Cache");
    hwloc_obj_t own = api->get_obj_by_depth(machine, depth_of(api, machine, "L2Cache"), 0);
    hwloc_obj_t last = api->get_obj_by_depth(machine, last_depth, 0);
    struct caches caches = { own ? own->attr->cache.size : 0, last ? last->attr->cache.size : 0,
                             0 };
    for (; last; last = last->next_cousin)
        caches.last_count++;
    return caches;
}

/* hwloc reads these too, but only in a scan of all devices that would slow MPI_Init. */
static uint64_t find_network_nodes(void)
{
    glob_t cards = {};
    uint64_t nodes = 0;
    glob("/sys/class/{infiniband,cxi}/*/device/numa_node", GLOB_BRACE, nullptr, &cards);
    for (size_t i = 0; i < cards.gl_pathc; i++) {
        char line[16] = "";
        uint64_t node;
        FILE *file = fopen(cards.gl_pathv[i], "re");
        if (file && fgets(line, sizeof line, file) && parse_count(text_of(line), &node) &&
            node < 64)
            nodes |= (uint64_t)1 << node;
        if (file)
            fclose(file);
    }
    globfree(&cards);
    return nodes;
}

bool topology_discover(struct topology *topology, const char *synthetic)
{
    struct hwloc_api api;
    hwloc_topology_t machine;
    memset(topology, NOWHERE, sizeof *topology);
    topology->is_synthetic = false;
    topology->network_nodes = find_network_nodes();
    topology->caches = (struct caches){};
    if (!load_hwloc(&api) || api.topology_init(&machine) != 0)
        return false;
    const bool loaded = (!synthetic || api.topology_set_synthetic(machine, synthetic) == 0) &&
                        api.topology_load(machine) == 0;
    topology->is_synthetic = loaded && synthetic;
    if (synthetic && !loaded)
        say("SHMCOLL_TOPOLOGY=\"%.60s\" is not a machine such as \"package:2 l3cache:4 core:8 "
            "pu:1\"",
            synthetic);
    if (loaded) {
        label_cpus(topology, &api, machine, SHMCOLL_DOMAIN_PACKAGE, "Package");
        label_cpus(topology, &api, machine, SHMCOLL_DOMAIN_NUMA, "NUMANode");
        label_cpus(topology, &api, machine, SHMCOLL_DOMAIN_CACHE, "L3Cache");
        topology->caches = measure_caches(&api, machine);
    }
    api.topology_destroy(machine);
    return loaded;
}

struct place topology_locate(const struct topology *topology, const struct cpus *cpus)
{
    struct place place = { { NOWHERE, NOWHERE, NOWHERE } };
    bool first = true;
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (!cpus_have(cpus, cpu))
            continue;
        if (first)
            place = topology->cpu[cpu];
        first = false;
        for (int domain = 0; domain < DOMAINS; domain++)
            if (place.in[domain] != topology->cpu[cpu].in[domain])
                place.in[domain] = NOWHERE;
    }
    return place;
}

int place_compare(const struct place *a, const struct place *b)
{
    for (int domain = 0; domain < DOMAINS; domain++)
        if (a->in[domain] != b->in[domain])
            return a->in[domain] - b->in[domain];
    return 0;
}

static int by_place(const void *a, const void *b, void *context)
{
    const struct place *places = context;
    const uint16_t left = *(const uint16_t *)a, right = *(const uint16_t *)b;
    const int order = place_compare(&places[left], &places[right]);
    return order ? order : left - right;
}

void places_sort(const struct place *places, uint16_t *indexes, size_t count)
{
    qsort_r(indexes, count, sizeof *indexes, by_place, (void *)places);
}

int topology_order_cpus(const struct topology *topology, const struct cpus *cpus, uint16_t *line)
{
    size_t count = 0;
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpus_have(cpus, cpu))
            line[count++] = (uint16_t)cpu;
    places_sort(topology->cpu, line, count);
    return (int)count;
}
