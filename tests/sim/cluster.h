/* Ranks on one node or many, all stepped by one thread, running the library's real code. */
#pragma once

#include "comm/call.h"
#include "sim/wires.h"
#include "support/scenario.h"

struct simulated_rank {
    struct segment segment;
    struct heap heap;
    struct board_stock stock;
    shmcoll_comm comm;
    struct op op;
    struct part part;
    struct part_options options;
};

struct cluster_plan {
    int size;
    char *const *variables;     /* SHMCOLL_ settings, ending with null */
    const struct place *places; /* by rank, or null */
    const int *nodes;           /* by rank, or null for one node */
    bool crowded;
    /* Only each node's first rank exists, which is enough to count what it sends. */
    bool leaders_only;
    struct caches caches;
};

struct cluster {
    int size, present; /* ranks; those present are the members of one segment */
    struct settings settings;
    struct wires wires;
    struct simulated_rank *ranks; /* by member */
};

void cluster_create(struct cluster *cluster, struct cluster_plan plan);
void cluster_destroy(struct cluster *cluster);
/* Builds the member's buffers, in its shared heap if `in_heap`, and starts its call. */
void cluster_begin(struct cluster *cluster, int member, struct scenario scenario, bool in_heap);
/* Starts a call on the caller's own buffers. */
void cluster_begin_call(struct cluster *cluster, int member, enum collective kind,
                        const struct call *call);
