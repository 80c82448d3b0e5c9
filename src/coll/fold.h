/* The moves of reductions. The team's scratch holds an operand, a result, and a user's room. */
#pragma once

#include "coll/moves.h"

INLINE char *scratch_part(const struct op *op, size_t part)
{
    return op->team->scratch + part * SLICED_CHUNKS * op_channel(op)->chunk;
}

/* The piece of the vector that the call is working on. */
INLINE size_t current_bytes(const struct op *op)
{
    return min_size(op->piece, op->bytes - op->cursor.done);
}

INLINE const char *packed_piece(const struct op *op, const struct view *view, size_t start,
                                size_t bytes)
{
    if (likely(!view->shape))
        return displace(view->base, (ptrdiff_t)start);
    read_piece(op, view, start, bytes, scratch_part(op, 0));
    return scratch_part(op, 0);
}

INLINE const char *current_operand(const struct op *op)
{
    return packed_piece(op, &op->operand, op->cursor.done, current_bytes(op));
}

INLINE char *current_result(const struct op *op)
{
    return unlikely(op->staged_result) ? scratch_part(op, 1)
                                       : displace(op->recv.first.base, (ptrdiff_t)op->cursor.done);
}

INLINE bool send_operand(struct op *op, uint64_t round, const struct peers *readers)
{
    return send_piece(op, round, readers, &op->operand, op->cursor.done, current_bytes(op),
                      op_channel(op)->signature, !op->in_place);
}

INLINE bool receive_result(struct op *op, uint64_t round, int peer)
{
    const struct view result = plain_view(current_result(op), current_bytes(op));
    if (!receive_piece(op, round, peer, &result, 0, result.bytes, op_channel(op)->signature))
        return false;
    channel_consumed(op_channel(op), round);
    return true;
}

/* Gives the caller its part of the current result. True if that was the vector's last piece. */
INLINE bool finish_piece(struct op *op)
{
    const size_t start = op->cursor.done, end = start + current_bytes(op);
    if (unlikely(op->staged_result)) {
        const size_t low = max_size(start, op->result_start);
        const size_t high = min_size(end, op->result_start + op->recv.first.bytes);
        if (low < high)
            deliver_piece(op, &op->recv.first, low - op->result_start, high - low,
                          current_result(op) + (low - start), WITHIN_RANK);
    }
    op->cursor.done = end;
    op->cursor.phase = 0;
    return end == op->bytes;
}

/* `final` says that the inputs cover all ranks, which is when an average divides. */
INLINE void fold_inputs(struct op *op, char *out, const char *const *inputs, unsigned count,
                        size_t bytes, bool final)
{
    const unsigned divisor = final ? (unsigned)op_channel(op)->size : 1;
    if (uses_crew(op, bytes) && op->reducer.kernel)
        crew_fold(op->team->crew, &op->reducer, out, inputs, count, bytes, divisor);
    else
        reducer_fold(&op->reducer, out, inputs, count, bytes, divisor,
                     likely(op->reducer.kernel) ? nullptr : scratch_part(op, 2));
}

/* Folds the current piece of messages that have arrived with `own`, in the list's order. */
INLINE void fold_arrived(struct op *op, uint64_t round, const struct peers *peers,
                         const struct slot *const *slots, const char *own, char *out, bool final)
{
    const char *inputs[MAX_PEERS];
    for (unsigned i = 0; i < peers->count; i++)
        inputs[i] = i == peers->self ? own : channel_bytes(op_channel(op), slots[i]);
    fold_inputs(op, out, inputs, peers->count, current_bytes(op), final);
    release_all(op, round, peers, slots, current_bytes(op));
}

/* Folds the subtree's current piece into a message for the parent, or else into the result. */
INLINE bool fold_upward(struct op *op, uint64_t round, bool final)
{
    const struct route *route = op->route;
    const struct slot *slots[MAX_PEERS];
    struct peers parent;
    struct outgoing outgoing;
    if (!route_has_children(route))
        return route->parent == NOBODY || send_operand(op, round, one_peer(&parent, route->parent));
    if (!all_arrived(op, round, &route->family, current_bytes(op), slots))
        return false;
    if (route->parent == NOBODY) {
        fold_arrived(op, round, &route->family, slots, current_operand(op), current_result(op),
                     final);
        return true;
    }
    if (!message_open(op_channel(op), round, current_bytes(op), one_peer(&parent, route->parent),
                      &outgoing))
        return false;
    fold_arrived(op, round, &route->family, slots, current_operand(op), outgoing.bytes, false);
    message_post(op_channel(op), &outgoing, op_channel(op)->signature);
    return true;
}
