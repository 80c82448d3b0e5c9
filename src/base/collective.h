/* The collectives: their numbers, names and traits. Nothing depends on their order. */
#pragma once

#include "base/basics.h"

enum trait {
    ROOTED = 1 << 0,
    IRREGULAR = 1 << 1, /* its blocks may differ in size */
    TYPED = 1 << 2,     /* and in type, with displacements in bytes */
    GATHERS = 1 << 3,   /* a rank sends one block, and a receiver gets one from each */
    SCATTERS = 1 << 4,  /* a sender has a block for each, and a rank gets one */
    EXCHANGES = 1 << 5, /* each has a block for each */
    REDUCES = 1 << 6,
    SCANS = 1 << 7,
    NEIGHBOURLY = 1 << 8 /* its blocks are by edge of a graph, not by rank */
};

#define EACH_COLLECTIVE(X) \
    X(BARRIER, "barrier", 0) \
    X(BCAST, "bcast", ROOTED) \
    X(GATHER, "gather", ROOTED | GATHERS) \
    X(GATHERV, "gatherv", ROOTED | GATHERS | IRREGULAR) \
    X(SCATTER, "scatter", ROOTED | SCATTERS) \
    X(SCATTERV, "scatterv", ROOTED | SCATTERS | IRREGULAR) \
    X(ALLGATHER, "allgather", GATHERS) \
    X(ALLGATHERV, "allgatherv", GATHERS | IRREGULAR) \
    X(ALLTOALL, "alltoall", EXCHANGES) \
    X(ALLTOALLV, "alltoallv", EXCHANGES | IRREGULAR) \
    X(ALLTOALLW, "alltoallw", EXCHANGES | IRREGULAR | TYPED) \
    X(REDUCE, "reduce", ROOTED | REDUCES) \
    X(ALLREDUCE, "allreduce", REDUCES) \
    X(REDUCE_SCATTER, "reduce_scatter", REDUCES | SCATTERS | IRREGULAR) \
    X(REDUCE_SCATTER_BLOCK, "reduce_scatter_block", REDUCES | SCATTERS) \
    X(SCAN, "scan", REDUCES | SCANS) \
    X(EXSCAN, "exscan", REDUCES | SCANS) \
    X(NEIGHBOR_ALLGATHER, "neighbor_allgather", NEIGHBOURLY | GATHERS) \
    X(NEIGHBOR_ALLGATHERV, "neighbor_allgatherv", NEIGHBOURLY | GATHERS | IRREGULAR) \
    X(NEIGHBOR_ALLTOALL, "neighbor_alltoall", NEIGHBOURLY | EXCHANGES) \
    X(NEIGHBOR_ALLTOALLV, "neighbor_alltoallv", NEIGHBOURLY | EXCHANGES | IRREGULAR) \
    X(NEIGHBOR_ALLTOALLW, "neighbor_alltoallw", NEIGHBOURLY | EXCHANGES | IRREGULAR | TYPED)

#define COLLECTIVE_NUMBER(kind, name, traits) kind,
#define COLLECTIVE_NAME(kind, name, traits) name,
#define COLLECTIVE_TRAITS(kind, name, traits) traits,
#define COLLECTIVE_NAMES EACH_COLLECTIVE(COLLECTIVE_NAME) nullptr

enum collective { EACH_COLLECTIVE(COLLECTIVE_NUMBER) COLLECTIVES };

/* For sets of collectives. */
#define BIT(kind) ((uint32_t)1 << (kind))

static inline const char *collective_name(enum collective kind)
{
    static const char *const names[] = { COLLECTIVE_NAMES };
    return kind < COLLECTIVES ? names[kind] : "an unknown collective";
}

/* Whether it has all of `wanted`, among those in `asked`. It folds for a constant kind. */
INLINE bool has_traits(enum collective kind, unsigned asked, unsigned wanted)
{
    static const uint16_t traits[] = { EACH_COLLECTIVE(COLLECTIVE_TRAITS) };
    return (traits[kind] & asked) == wanted;
}

#define TRAIT_TEST(name, asked, wanted) \
    INLINE bool name(enum collective kind) \
    { \
        return has_traits(kind, asked, wanted); \
    }

TRAIT_TEST(collective_has_root, ROOTED, ROOTED)
TRAIT_TEST(is_irregular, IRREGULAR, IRREGULAR)
TRAIT_TEST(is_typed, TYPED, TYPED)
TRAIT_TEST(is_gather, GATHERS | ROOTED, GATHERS | ROOTED)
TRAIT_TEST(is_allgather, GATHERS | ROOTED | NEIGHBOURLY, GATHERS)
TRAIT_TEST(is_scatter, SCATTERS | REDUCES, SCATTERS)
TRAIT_TEST(is_alltoall, EXCHANGES | NEIGHBOURLY, EXCHANGES)
TRAIT_TEST(is_reduction, REDUCES, REDUCES)
TRAIT_TEST(is_reduce_scatter, SCATTERS | REDUCES, SCATTERS | REDUCES)
TRAIT_TEST(is_neighbourly, NEIGHBOURLY, NEIGHBOURLY)
TRAIT_TEST(is_scan, SCANS, SCANS)
