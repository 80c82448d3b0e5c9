/* Begins a call: picks its algorithm from the communicator's table, and plans it. */
#pragma once

#include "coll/op.h"

enum { SLICED_CHUNKS = 8 }; /* a sliced reduction works on this much at a time, to stay in L2 */

/* Turns a 16-bit floating reduction into one on floats, so that partial results stay exact. */
void op_widen(struct op *op);
/*
 * The part of planning that reductions share. Set op->staged_result first. Pieces are at most
 * `limit` bytes, or as in a pipeline if that is 0.
 */
void plan_reduction(struct op *op, bool folds_once, size_t limit);
/* Whether a chunk holds enough operands to give each rank of a stage some. */
bool operands_can_be_sliced(const struct op *op);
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

/* Where a rank reads from all others, the pages that it maps must not add up to much. */
INLINE size_t piece_among_all(const struct team *team)
{
    const size_t ranks = (size_t)team->channel.size, chunk = team->channel.chunk;
    return ranks <= FEW_RANKS ? chunk : min_size(chunk, max_size(4 * KIB, 8 * MIB / ranks & -KIB));
}

/* Several pieces let the reader's copy overlap the writer's, if both have a CPU. */
INLINE size_t pipeline_piece(const struct team *team, size_t bytes)
{
    const size_t chunk = team->channel.chunk;
    return even_piece(bytes, team->crowded
                                 ? chunk
                                 : min_size(chunk, max_size(8 * KIB, round_up(bytes / 4, KIB))));
}

INLINE const struct algorithm *selection_pick(struct selection *selection, const struct op *op,
                                              enum collective kind)
{
    const struct choice *choice = selection->first[kind];
    if (unlikely(!choice))
        choice = selection_fill(selection, op);
    while (op->bytes < choice->sizes.from || op->bytes > choice->sizes.to ||
           (choice->algorithm->applies && !choice->algorithm->applies(op)))
        choice++;
    return choice->algorithm;
}

extern const struct algorithm allreduce_tree, reduce_tree, alone_copy;
bool allreduce_step(struct op *op);
bool reduce_step(struct op *op);

/* A barrier, or a short reduction of plain operands in one hop: what the table would give. */
INLINE bool plan_inline(struct op *op, enum collective kind)
{
    if (kind != BARRIER &&
        ((kind != ALLREDUCE && kind != REDUCE) || op->bytes >= op->team->inline_below ||
         !op->reducer.kernel || op->operand.shape || op->recv.first.shape))
        return false;
    op->staged_result = false;
    op->piece = op->bytes;
    op->algorithm = kind == REDUCE ? &reduce_tree : &allreduce_tree;
    op->step = kind == REDUCE ? reduce_step : allreduce_step;
    op->route = kind == REDUCE ? tree_route(op->tree, op->root) : &op->tree->rootless;
    return true;
}

INLINE uint64_t op_signature(const struct op *op, enum collective kind)
{
    return is_reduction(kind) ? signature_of_reduction(kind, op->root, op->bytes, op->operands)
                              : signature_of(kind, op->root, op->bytes);
}

/* Starts the team's next call. `kind` repeats op->kind for callers that know it at compile time. */
INLINE void op_begin_signed(struct op *op, enum collective kind, uint64_t signature)
{
    struct team *team = op->team;
    struct channel *channel = &team->channel;
    op->cursor = (struct cursor){};
    op->tree = &team->tree;
    channel->sizes_may_differ = false;
    if (unlikely(channel->size == 1)) {
        op->algorithm = &alone_copy;
        op->step = alone_step;
    } else if (!plan_inline(op, kind)) {
        const struct algorithm *algorithm = selection_pick(&team->selection, op, kind);
        op->algorithm = algorithm;
        op->step = algorithm->step;
        channel->sizes_may_differ = channel->forgiving && algorithm->flags & TAKES_SHORTER;
        if (algorithm->plan)
            algorithm->plan(op);
    }
    channel_begin(channel, signature);
}

INLINE void op_begin(struct op *op, enum collective kind)
{
    op_begin_signed(op, kind, op_signature(op, kind));
}
