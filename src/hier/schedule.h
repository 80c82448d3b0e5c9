/*
 * A call across nodes is cut into pieces, and each piece goes through one list of steps:
 *
 *   in the node:    inward ... beside ...          outward ...
 *   between nodes:             across ...........
 *
 * A step does a little local work, and starts at most one call in the node or writes the wire's
 * list. That has ended before the next step of its row. With one piece, the first step across comes
 * before any beside. Pieces are dealt to the lanes in turn, and
 * two for each lane are under way, so the node works on one while another crosses.
 */
#pragma once

#include "hier/network.h"

constexpr size_t PIECE_BYTES = 512 * KIB;

enum { MOST_STEPS = 4 };
typedef void step_function(struct leg *leg);

/* Each list ends with null. */
struct schedule {
    struct algorithm algorithm; /* whose step is schedule_step */
    step_function *inward[MOST_STEPS], *beside[MOST_STEPS], *across[MOST_STEPS],
        *outward[MOST_STEPS];
};

bool schedule_step(struct op *op);

/* Fills leg->buffers[index]. Null breaks the channel, and the step should return. */
char *leg_take(struct leg *leg, int index, size_t bytes);
/* The rank that leads a node for this piece. */
int leg_leader_of(const struct leg *leg, int node);

/* Clears the call within the node, for a step to fill in and start. */
struct op *inner_call(const struct leg *leg, enum collective kind, int root, size_t bytes);
void inner_start(const struct leg *leg);
void node_bcast(const struct leg *leg, int root, char *buffer, size_t bytes);
/* A gather or scatter between `own` and, at `root`, network->views. `bytes` is 0 in v forms. */
void node_fan(const struct leg *leg, enum collective kind, int root, size_t bytes, struct view own,
              bool in_place);

/* Cuts `longest` bytes into pieces of whole units, each at most `limit`. */
void plan_pieces(struct network *network, size_t longest, size_t limit, size_t unit);

INLINE size_t leg_start(const struct leg *leg)
{
    return leg->index * leg->network->piece_bytes;
}

/* How much of a block lies in this piece. */
INLINE size_t leg_share(const struct leg *leg, size_t block)
{
    return block > leg_start(leg) ? min_size(block - leg_start(leg), leg->network->piece_bytes) : 0;
}

/* A block of the caller's. In a regular call, a receiver may have named more than is sent. */
INLINE struct view call_block(const struct op *op, const struct blocks *blocks, int rank)
{
    struct view block = block_of(blocks, rank);
    if (!is_irregular(op->kind) && !is_reduction(op->kind))
        block.bytes = op->bytes;
    return block;
}
