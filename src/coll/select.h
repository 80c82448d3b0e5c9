/* Picks a call's algorithm, from nothing but what all its ranks know. */
#pragma once

#include "coll/op.h"

enum { SEGMENT_CHUNKS = 8 }; /* a sliced reduction works on this much at a time, to stay in L2 */

/* Turns a 16-bit floating reduction into one on floats, so that partial results stay exact. */
void op_widen(struct op *op);
void select_general_reduction(struct op *op);
/* Whether each rank posts all it has at once, and then needs to hear from every other. */
bool op_meets_all(const struct op *op);

/* Pieces are made equal, since a buffer is warm only as far as it was last filled. */
INLINE size_t even_piece(size_t bytes, size_t limit)
{
    if (likely(bytes <= limit))
        return limit;
    const size_t pieces = (bytes + limit - 1) / limit;
    return min_size(limit, round_up((bytes + pieces - 1) / pieces, CACHE_LINE));
}

/* Several pieces let the reader's copy overlap the writer's, if both have a CPU. */
INLINE size_t pipeline_piece(const struct team *team, size_t bytes)
{
    const size_t chunk = team->channel.chunk;
    return even_piece(bytes, team->crowded
                                 ? chunk
                                 : min_size(chunk, max_size(8 * KIB, round_up(bytes / 4, KIB))));
}

INLINE void select_reduction(struct op *op, enum collective kind)
{
    struct team *team = op->team;
    const bool is_plain = op->reducer.kernel && !op->operand.shape && !op->recv.first.shape;
    op->staged_result = false;
    if (!is_plain || !team->tree.flat || op->bytes >= team->slice_from || op->bytes > 4 * KIB ||
        (kind != ALLREDUCE && kind != REDUCE)) {
        select_general_reduction(op);
        return;
    }
    op->piece = op->bytes;
    op->step = kind == REDUCE ? reduce_step : allreduce_step;
    op->route = kind == REDUCE ? tree_route(op->tree, op->root) : &op->tree->rootless;
}

/* Small blocks ride the tree together, so that no rank polls all the others. */
INLINE void select_block_transfer(struct op *op, enum collective kind)
{
    struct team *team = op->team;
    const size_t ranks = (size_t)team->channel.size;
    const bool is_regular = kind == GATHER || kind == SCATTER || kind == ALLGATHER;
    if (is_regular && (team->always_tree || (!team->tree.flat && op->bytes * ranks <= 8 * KIB &&
                                             op->bytes <= CACHE_LINE))) {
        op->step = bundle_step;
        op->route = tree_route(op->tree, op->root);
        op->piece = team->channel.chunk / ranks;
    } else {
        op->step = kind <= GATHERV      ? gather_step
                   : kind <= SCATTERV   ? scatter_step
                   : kind <= ALLGATHERV ? allgather_step
                                        : alltoall_step;
    }
}

/* Starts the team's next call. `kind` repeats op->kind for callers that know it at compile time. */
INLINE void op_begin(struct op *op, enum collective kind)
{
    struct team *team = op->team;
    op->cursor = (struct cursor){ 0 };
    op->tree = &team->tree;
    if (unlikely(team->channel.size == 1)) {
        op->step = alone_step;
    } else if (kind == BARRIER) {
        op->step = allreduce_step;
        op->route = &op->tree->rootless;
        op->piece = 0;
        op->staged_result = false;
    } else if (kind == BCAST) {
        op->step = bcast_step;
        op->route = tree_route(op->tree, op->root);
        op->piece = pipeline_piece(team, op->bytes);
    } else if (is_reduction(kind)) {
        select_reduction(op, kind);
    } else {
        select_block_transfer(op, kind);
    }
    channel_begin(&team->channel, signature_of(kind, op->root, op->bytes));
}
