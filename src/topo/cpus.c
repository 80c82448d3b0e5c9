#include "base/parse.h"
#include "topo/topology.h"

#include <stdio.h>
#include <string.h>

void cpus_of_this_thread(struct cpus *cpus)
{
    if (sched_getaffinity(0, sizeof *cpus, cpus->part) != 0)
        memset(cpus, 0xff, sizeof *cpus);
}

/* The word at `index` in a one-line file as a number, or 0. */
static uint64_t read_number(const char *folder, const char *name, int index)
{
    char path[1024], line[128] = "";
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", folder, name);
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

int cpu_quota(void)
{
    int cpus = tighten(MAX_CPUS, read_number("/cpu", "cpu.cfs_quota_us", 0),
                       read_number("/cpu", "cpu.cfs_period_us", 0));
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return cpus;
    for (char line[512]; fgets(line, sizeof line, groups);) {
        if (strncmp(line, "0::", 3) != 0)
            continue;
        /* Any ancestor may hold the quota. */
        char *folder = line + 3;
        for (char *end = folder + strcspn(folder, "\n"); end; end = strrchr(folder, '/')) {
            *end = 0;
            cpus =
                tighten(cpus, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
        }
    }
    fclose(groups);
    return cpus;
}
