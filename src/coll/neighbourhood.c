#include "coll/neighbourhood.h"

#include <stdlib.h>
#include <string.h>

static size_t bytes_for(int edges)
{
    return sizeof(struct neighbourhood) + (size_t)edges * sizeof(struct edge);
}

static int by_turn(const void *a, const void *b, void *flips)
{
    const struct edge *left = a, *right = b;
    const int flip = *(const int *)flips;
    return left->turn != right->turn ? left->turn - right->turn
                                     : (left->block ^ flip) - (right->block ^ flip);
}

/* Lists the loops, or else the other edges. */
static int list_edges(struct edge *edges, int rank, int size, const int *peers, int count,
                      bool loops, int flip)
{
    int listed = 0;
    for (int block = 0; block < count; block++)
        if (peers[block] >= 0 && (peers[block] == rank) == loops)
            edges[listed++] = (struct edge){ peers[block], block, (rank + peers[block]) % size };
    qsort_r(edges, (size_t)listed, sizeof *edges, by_turn, &flip);
    return listed;
}

struct neighbourhood *neighbourhood_new(int rank, int size, const int *sources, int source_count,
                                        const int *targets, int target_count, bool is_grid)
{
    struct neighbourhood *own = calloc(1, bytes_for(source_count + target_count));
    if (!own)
        return nullptr;
    struct edge *next = own->edges;
    own->sources = source_count;
    own->targets = target_count;
    next += own->in_count = list_edges(next, rank, size, sources, source_count, false, is_grid);
    next += own->out_count = list_edges(next, rank, size, targets, target_count, false, 0);
    next += own->loops = list_edges(next, rank, size, sources, source_count, true, is_grid);
    if (list_edges(next, rank, size, targets, target_count, true, 0) != own->loops)
        own->loops = 0; /* no valid graph is like that */
    return own;
}

struct neighbourhood *neighbourhood_copy(const struct neighbourhood *neighbourhood)
{
    const size_t bytes = bytes_for(neighbourhood->sources + neighbourhood->targets);
    struct neighbourhood *copy = malloc(bytes);
    return copy ? memcpy(copy, neighbourhood, bytes) : nullptr;
}
