/* Which ranks of a communicator are on which node, and which of them lead. It never changes. */
#pragma once

#include "base/settings.h"

enum { MAX_LANES = 16 };

/* Where a rank is. */
struct site {
    int world_rank;
    int node;          /* any number that tells its node from the others */
    bool crowded;      /* its node's ranks outnumber their CPUs */
    bool near_network; /* it is bound near a network card */
};

struct node_map {
    _Atomic int references;
    int size, nodes, lanes;
    int smallest, largest; /* nodes, in ranks */
    bool consecutive;      /* `order` is rank order */
    int *order;            /* all ranks, node by node; nodes in the order of their lowest ranks */
    int *start;            /* of each node in that order, and then its end */
    int *position, *node_of, *world_rank; /* by rank */
    int *leaders;                         /* a rank for each node and lane */
};

/* `sites` is by rank. Null without memory. */
struct node_map *node_map_new(const struct site *sites, int size, const struct settings *settings);
struct node_map *node_map_retain(struct node_map *map);
void node_map_release(struct node_map *map);

INLINE int node_size(const struct node_map *map, int node)
{
    return map->start[node + 1] - map->start[node];
}

/* A rank's number among those of its node. */
INLINE int node_rank(const struct node_map *map, int rank)
{
    return map->position[rank] - map->start[map->node_of[rank]];
}
