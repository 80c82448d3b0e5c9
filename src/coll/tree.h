/*
 * The one tree. Ranks are put in an order, neighbours sharing a cache, then a NUMA node, then a
 * package. That order is cut into nested ranges. A range's leader is the root if it holds the
 * root, and otherwise its first rank; its children lead the other ranges inside it.
 *
 * So a payload enters each domain once for any root, and operands meet in that order.
 */
#pragma once

#include "shm/channel.h"

enum {
    USUAL_RADIX = 8,
    MAX_RADIX = 48, /* only a flat tree is wider than SHMCOLL_RADIX can be */
    MAX_DEPTH = 40,
    ROOTLESS = -1, /* the outermost leaders then meet as equals */
    CACHED_ROUTES = 4
};

/* A rank's part of the tree, for one root. */
struct route {
    int root, parent;              /* the parent may be NOBODY */
    uint16_t parent_start;         /* where the parent's subtree begins in the order */
    struct peers family;           /* this rank and its children, in the tree's order */
    uint16_t start[MAX_PEERS + 1]; /* where each one's share of the subtree begins, and the end */
};

/* One cut of the range that holds this rank. */
struct level {
    uint16_t parts, mine;
    uint16_t bound[MAX_RADIX + 1];
};

struct tree {
    uint16_t *order, *position; /* rank by position, and the reverse */
    int rank, size, depth, radix;
    const struct place *places; /* as planned */
    bool flat;                  /* one cut, into single ranks */
    struct peers top;           /* the outermost leaders of the rootless route */
    struct route rootless, routes[CACHED_ROUTES];
    struct level levels[MAX_DEPTH]; /* outermost first */
};

struct tree_plan {
    int radix;                  /* among single ranks */
    int outer_radix;            /* among ranges and domains */
    const struct place *places; /* by rank; null keeps the ranks in their own order */
};

/* Blanks the domains in `places` that the tree will not use. */
struct tree_plan tree_plan_for(const struct settings *settings, struct place *places, int size,
                               bool crowded);
/* `storage` has room for 2 * size entries. */
void tree_build(struct tree *tree, int rank, int size, struct tree_plan plan, uint16_t *storage);
void tree_trace(const struct tree *tree, int root, struct route *route);

INLINE const struct route *tree_route(struct tree *tree, int root)
{
    struct route *route = &tree->routes[(unsigned)root % CACHED_ROUTES];
    if (unlikely(route->root != root))
        tree_trace(tree, root, route);
    return route;
}

INLINE bool route_has_children(const struct route *route)
{
    return route->family.count > 1;
}
