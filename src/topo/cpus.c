#include "base/parse.h"
#include "topo/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void cpus_of_this_thread(struct cpus *cpus)
{
    if (sched_getaffinity(0, sizeof *cpus, cpus->part) != 0)
        memset(cpus, 0xff, sizeof *cpus);
}

static bool openmp_binds_threads(void)
{
    static const char *const names[] = { "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY" };
    const char *binds = getenv("OMP_PROC_BIND");
    if (binds)
        return !text_is(text_trim(text_of(binds)), "false");
    for (size_t i = 0; i < LENGTH(names); i++)
        if (getenv(names[i]))
            return true;
    return false;
}

/* OpenMP narrows a thread to one place, and what the process had before is then lost. */
void cpus_for_helpers(const struct topology *topology, const struct cpus *own, struct cpus *cpus)
{
    *cpus = *own;
    if (CPU_COUNT_S(sizeof *own, own->part) > 1 && !openmp_binds_threads())
        return;
    const int node = topology_locate(topology, own).in[SHMCOLL_DOMAIN_NUMA];
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (node == NOWHERE || topology->cpu[cpu].in[SHMCOLL_DOMAIN_NUMA] == node)
            CPU_SET_S(cpu, sizeof *cpus, cpus->part);
}

/* The word at `index` in a one-line file as a number, or 0. */
static uint64_t read_number(const char *mount, const char *folder, const char *name, int index)
{
    char path[1024], line[128] = "";
    snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", mount, folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    struct text rest = text_of(fgets(line, sizeof line, file) ? line : "");
    fclose(file);
    while (index--)
        text_next_word(&rest);
    uint64_t number;
    return parse_count(text_next_word(&rest), &number) ? number : 0;
}

static int tighten(int cpus, uint64_t quota, uint64_t period)
{
    return quota && period ? (int)min_size((size_t)cpus, (quota + period - 1) / period) : cpus;
}

static int quota_of(const char *mount, const char *folder, int cpus)
{
    if (!*mount)
        return tighten(cpus, read_number(mount, folder, "cpu.max", 0),
                       read_number(mount, folder, "cpu.max", 1));
    return tighten(cpus, read_number(mount, folder, "cpu.cfs_quota_us", 0),
                   read_number(mount, folder, "cpu.cfs_period_us", 0));
}

static bool lists_cpu(struct text controllers)
{
    for (struct text word; (word = text_next_word(&controllers)).length;)
        if (text_is(word, "cpu"))
            return true;
    return false;
}

/* Lines are "number:controllers:folder", with no controllers in version 2. */
int cpu_quota(void)
{
    int cpus = quota_of("/cpu", "", MAX_CPUS);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return cpus;
    for (char line[512]; fgets(line, sizeof line, groups);) {
        char *controllers = strchr(line, ':');
        char *folder = controllers ? strchr(++controllers, ':') : nullptr;
        if (!folder || (folder > controllers &&
                        !lists_cpu((struct text){ controllers, (size_t)(folder - controllers) })))
            continue;
        const char *mount = folder++ > controllers ? "/cpu" : "";
        /* Any ancestor may hold the quota. */
        for (char *end = folder + strcspn(folder, "\n"); end; end = strrchr(folder, '/')) {
            *end = 0;
            cpus = quota_of(mount, folder, cpus);
        }
    }
    fclose(groups);
    return cpus;
}
