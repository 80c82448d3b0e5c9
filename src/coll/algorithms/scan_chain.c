/* A scan that passes each piece from rank to rank: the least work, but a hop for every rank. */
#include "coll/fold.h"

/* Without `before`, this is rank 0. The result comes last, since it may replace the operand. */
static bool pass_on(struct op *op, const char *before)
{
    struct channel *channel = op_channel(op);
    const size_t bytes = current_bytes(op);
    const bool is_last = channel->rank == channel->size - 1;
    struct peers next;
    struct outgoing outgoing;
    one_peer(&next, channel->rank + 1);
    if (op->kind == EXSCAN && before && !is_last) {
        if (!message_open(channel, op->cursor.in.round, bytes, &next, &outgoing))
            return false;
        fold_inputs(op, outgoing.bytes, (const char *[]){ before, current_operand(op) }, 2, bytes,
                    false);
        message_post(channel, &outgoing, channel->signature);
    } else if (op->kind == SCAN && before) {
        if (op->cursor.phase == 0)
            fold_inputs(op, current_result(op), (const char *[]){ before, current_operand(op) }, 2,
                        bytes, false);
        op->cursor.phase = 1;
        return is_last || send_bytes(op, op->cursor.in.round, &next, current_result(op), bytes);
    } else if (!before && !send_operand(op, op->cursor.in.round, &next)) {
        return false;
    }
    const char *result = op->kind == SCAN ? current_operand(op) : before;
    if (result && result != current_result(op))
        copy_bytes(current_result(op), result, bytes);
    return true;
}

static bool chain_step(struct op *op)
{
    struct channel *channel = op_channel(op);
    const int left = channel->rank - 1;
    do {
        const struct slot *slot = left < 0 ? nullptr
                                           : message_peek(channel, left, op->cursor.in.round,
                                                          channel->signature, current_bytes(op));
        if ((left >= 0 && !slot) || !pass_on(op, slot ? channel_bytes(channel, slot) : nullptr))
            return false;
        if (slot)
            message_release(channel, left, slot, current_bytes(op));
        channel_consumed(channel, op->cursor.in.round++);
    } while (!finish_piece(op));
    return true;
}

/* Filling the pipeline takes a piece's time for each rank. */
static struct sizes preferred(const struct op *op)
{
    const struct team *team = op->team;
    if (team->always_tree || team->channel.size == 2)
        return NEVER;
    return (struct sizes){ team->crowded ? 0 : max_size(32 * KIB, (size_t)team->channel.size * 512),
                           SIZE_MAX };
}

static void plan(struct op *op)
{
    const size_t ranks = (size_t)op_channel(op)->size, chunk = op_channel(op)->chunk;
    op->staged_result = false;
    plan_reduction(op, false,
                   op->team->crowded
                       ? chunk
                       : min_size(chunk, max_size(4 * KIB, op->bytes / ranks / 2 & -KIB)));
}

const struct algorithm scan_chain = {
    .name = "chain",
    .collectives = BIT(SCAN) | BIT(EXSCAN),
    .flags = FOLDS_ONE_WAY,
    .chosen_for = "from 32 KiB and 512 B a rank, or where ranks outnumber CPUs",
    .preferred = preferred,
    .plan = plan,
    .step = chain_step,
};
