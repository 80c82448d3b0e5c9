/* The patterns in which a piece's leaders talk. Each lists this leader's messages on the wire. */
#pragma once

#include "hier/schedule.h"

enum { LEADER_RADIX = 4, MOST_BRANCHES = 48 };

/* Consecutive nodes, and the one that speaks for them. */
struct branch {
    int node, first, end;
};

/* This node's part of a tree whose subtrees are ranges, so that operands meet in node order. */
struct limb {
    int parent;  /* a node, or NOBODY */
    int partner; /* without a root, the heads of the two halves meet as equals; or NOBODY */
    struct branch own;
    int count;
    struct branch children[MOST_BRANCHES]; /* the farthest first */
};

/* `root` is a node or ROOTLESS. */
void limb_trace(const struct leg *leg, int root, struct limb *limb);
/* Passes bytes from the parent, if any, to the children. */
void limb_spread(const struct leg *leg, const struct limb *limb, char *bytes, size_t count);

/* The same piece of every rank's block, end to end in node order. */
struct layout {
    size_t each;           /* where they are equal */
    const size_t *offsets; /* by position, or null */
};

INLINE size_t offset_at(struct layout layout, int position)
{
    return layout.offsets ? layout.offsets[position] : (size_t)position * layout.each;
}

INLINE size_t node_offset(const struct leg *leg, struct layout layout, int node)
{
    return offset_at(layout, leg->map->start[node]);
}

enum { OFFSETS_BUFFER = LEG_BUFFERS - 1 };

/* Plans pieces so that one of each block, with `scale` bytes for a byte, fills a few megabytes. */
void plan_block_pieces(struct op *op, const struct blocks *blocks, size_t scale, size_t unit);
/* Lays out this piece and sets leg->bytes to its total. Once for each leg; false on an error. */
bool lay_out_blocks(struct leg *leg, const struct blocks *blocks, size_t scale);
struct layout layout_of(const struct leg *leg);
/* Points network->views at this node's part of leg->data. */
void view_node_blocks(const struct leg *leg);

/* Both leave every leader with all of leg->data, of which it has its own node's part. */
void leaders_allgather_by_tree(struct leg *leg);
void leaders_allgather_by_bruck(struct leg *leg);
