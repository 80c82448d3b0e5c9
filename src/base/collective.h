/* The collectives, by number and by name. */
#pragma once

#include <stdbool.h>

enum collective {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE, /* the reductions come last */
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    COLLECTIVES
};

#define COLLECTIVE_NAMES \
    "barrier", "bcast", "gather", "gatherv", "scatter", "scatterv", "allgather", "allgatherv", \
        "alltoall", "alltoallv", "alltoallw", "reduce", "allreduce", "reduce_scatter", \
        "reduce_scatter_block", "scan", "exscan"

static inline const char *collective_name(enum collective kind)
{
    static const char *const names[] = { COLLECTIVE_NAMES };
    return kind < COLLECTIVES ? names[kind] : "an unknown collective";
}

static inline bool collective_has_root(enum collective kind)
{
    return (kind >= BCAST && kind <= SCATTERV) || kind == REDUCE;
}

static inline bool is_scatter(enum collective kind)
{
    return kind == SCATTER || kind == SCATTERV;
}

static inline bool is_alltoall(enum collective kind)
{
    return kind >= ALLTOALL && kind <= ALLTOALLW;
}

static inline bool is_reduction(enum collective kind)
{
    return kind >= REDUCE;
}

static inline bool is_reduce_scatter(enum collective kind)
{
    return kind == REDUCE_SCATTER || kind == REDUCE_SCATTER_BLOCK;
}

/* Whether its blocks may differ in size. */
static inline bool is_irregular(enum collective kind)
{
    return kind == GATHERV || kind == SCATTERV || kind == ALLGATHERV || kind == ALLTOALLV ||
           kind == ALLTOALLW || kind == REDUCE_SCATTER;
}
