/*
 * Runs ranks as coroutines in order of virtual time, and prices what their accesses do to caches.
 *
 * A line has a set of holders and serves one transfer of ownership at a time. It drops to memory
 * once its last user's die has touched a cache's worth of other bytes. Each die and socket has one
 * link inwards, and each socket one memory. A core overlaps a few misses, but no fence. Left out:
 * TLBs, hardware prefetchers, and the operating system.
 */
#pragma once

#include "sim/cluster.h"

enum { MOST_CORES = 256 };
enum distance { OWN, SAME_DIE, OTHER_DIE, OTHER_SOCKET, DISTANCES };

struct machine {
    const char *name;
    int die_cores, socket_cores;
    double miss[DISTANCES];               /* nanoseconds for one line */
    double core_rate[DISTANCES];          /* bytes a nanosecond that one core copies from there */
    double die_link, socket_link, memory; /* bytes a nanosecond, for all cores */
    size_t core_cache, die_cache;
};

/* Of one rank, in one run. */
struct counts {
    double posts, reads, copied, folded;
    double contended; /* atomic updates of a line that another core held */
    double far_bytes; /* that came from another die */
};

struct run {
    const struct machine *machine;
    struct cluster *cluster;
    const int *cores;     /* by rank */
    size_t private_bytes; /* that a rank's call touches */
    void (*play)(int rank);
};

/* op_step, compiled so that the model sees it. */
bool watched_step(struct op *op);
/* Forgets all that caches hold. */
void coherence_reset(struct run run);
/* Starts all ranks together, and returns the nanoseconds until the last has ended. */
double coherence_run(struct counts counts[MOST_CORES]);
/* For `play`: steps the rank's call to its end, sleeping while nothing it reads can change. */
void coherence_finish(struct op *op);
