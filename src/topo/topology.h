/* Which CPUs share a package, a NUMA node and a last-level cache, and how many we may use. */
#pragma once

#include "base/status.h"

#include <sched.h>

enum {
    MAX_CPUS = 4096,
    DOMAINS = SHMCOLL_DOMAIN_CACHE + 1,
    NOWHERE = -1 /* unknown, or spanning several domains */
};

/* A number for each shmcoll_domain, outermost first. That of a NUMA node is the kernel's. */
struct place {
    int16_t in[DOMAINS];
};

/* Of the first CPU, or 0 where hwloc does not know. */
struct caches {
    size_t own_bytes, last_bytes; /* level 2, and level 3 */
    int last_count;
};

struct topology {
    struct place cpu[MAX_CPUS];
    struct caches caches;
    uint64_t network_nodes; /* a bit for each NUMA node that has a fast network card */
    bool is_synthetic;
};

struct cpus {
    cpu_set_t part[MAX_CPUS / CPU_SETSIZE];
};

/*
 * Asks hwloc, which takes milliseconds: one rank does it for the node. `synthetic` is null or
 * describes another machine. False without hwloc, or if the description is wrong.
 */
bool topology_discover(struct topology *topology, const char *synthetic);
/* The domains that hold all of `cpus`. */
struct place topology_locate(const struct topology *topology, const struct cpus *cpus);

INLINE bool topology_is_hidden(const struct topology *topology, struct place place)
{
    return topology->caches.last_count > 1 && place.in[SHMCOLL_DOMAIN_CACHE] == NOWHERE;
}

/* Lists `cpus` so that neighbours share as much as they can, and returns their number. */
int topology_order_cpus(const struct topology *topology, const struct cpus *cpus, uint16_t *line);
/* Sorts indexes into `places` by domain, outermost first, and then by index. */
void places_sort(const struct place *places, uint16_t *indexes, size_t count);
int place_compare(const struct place *a, const struct place *b);

void cpus_of_this_thread(struct cpus *cpus);
/* Where a thread that works beside one bound to `own` may run. */
void cpus_for_helpers(const struct topology *topology, const struct cpus *own, struct cpus *cpus);
/* The CPUs' worth of time that the cgroup grants, rounded up; MAX_CPUS without a quota. */
int cpu_quota(void);

INLINE bool cpus_have(const struct cpus *cpus, size_t cpu)
{
    return CPU_ISSET_S(cpu, sizeof *cpus, cpus->part);
}
