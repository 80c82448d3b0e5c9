/* A rank's edges in a communicator's graph, in the order in which both ends will take them. */
#pragma once

#include "base/basics.h"

struct edge {
    int peer, block;
    int turn; /* the same at both ends */
};

struct neighbourhood {
    int sources, targets;    /* blocks, including those for no rank */
    int in_count, out_count; /* edges to other ranks */
    int loops;               /* and to this one */
    struct edge edges[];     /* in, out, and then the loops' receiving and sending ends */
};

/*
 * Negative ranks stand for none. Repeated edges between two ranks match in their order, except on
 * a grid, where what is sent in one direction arrives from the opposite one. Free it with free.
 */
struct neighbourhood *neighbourhood_new(int rank, int size, const int *sources, int source_count,
                                        const int *targets, int target_count, bool is_grid);
struct neighbourhood *neighbourhood_copy(const struct neighbourhood *neighbourhood);
