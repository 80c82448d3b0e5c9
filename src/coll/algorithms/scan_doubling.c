/*
 * Prefix reductions. In each level a rank folds in the partial results of radix - 1 ranks to its
 * left, ever further apart. An exclusive scan first shifts the operands one rank to the right.
 */
#include "coll/fold.h"

enum { ROUNDS = 13 }; /* a piece's: the shift, and the levels of a binomial scan of 1,024 */

/* Lists this rank and up to radix - 1 others, `stride` apart on one side, in rank order. */
static void list_side(struct peers *peers, int rank, int stride, int radix, int limit)
{
    int others = 0;
    while (others < radix - 1 && (stride > 0 ? rank + (others + 1) * stride <= limit
                                             : rank + (others + 1) * stride >= limit))
        others++;
    peers->count = (uint16_t)(others + 1);
    peers->self = (uint16_t)(stride > 0 ? 0 : others);
    for (int i = 0; i <= others; i++)
        peers->rank[stride > 0 ? i : others - i] = (uint16_t)(rank + i * stride);
}

/* Phases 0 and 1. Rank 0 takes no further part. */
static bool shift(struct op *op)
{
    const struct channel *channel = op_channel(op);
    const uint64_t round = op->cursor.in.round;
    struct peers right;
    if (op->cursor.phase == 0 && channel->rank + 1 < channel->size &&
        !send_operand(op, round, one_peer(&right, channel->rank + 1)))
        return false;
    op->cursor.phase = 1;
    return channel->rank == 0 || receive_result(op, round, channel->rank - 1);
}

/* Phases 2 * level and the next. */
static bool scan_level(struct op *op, unsigned level, int stride, int radix)
{
    const struct channel *channel = op_channel(op);
    const uint64_t round = op->cursor.in.round + level;
    const bool from_operand = op->kind == SCAN && level == 1;
    struct peers peers;
    if (op->cursor.phase == 2 * level) {
        list_side(&peers, channel->rank, stride, radix, channel->size - 1);
        if (peers.count > 1 &&
            !(from_operand ? send_operand(op, round, &peers)
                           : send_bytes(op, round, &peers, current_result(op), current_bytes(op))))
            return false;
        op->cursor.phase++;
    }
    const struct slot *slots[MAX_PEERS];
    char *result = current_result(op);
    list_side(&peers, channel->rank, -stride, radix, op->kind == EXSCAN);
    if (!all_arrived(op, round, &peers, current_bytes(op), slots))
        return false;
    const char *own = from_operand ? current_operand(op) : result;
    if (peers.count > 1)
        fold_arrived(op, round, &peers, slots, own, result, false);
    else if (own != result)
        copy_bytes(result, own, current_bytes(op));
    return true;
}

static bool scan_step(struct op *op)
{
    const struct channel *channel = op_channel(op);
    struct cursor *cursor = &op->cursor;
    const bool exclusive = op->kind == EXSCAN;
    const int radix = op->bytes <= KIB ? op->tree->radix : 2; /* fewest hops, or fewest bytes */
    const int ranks = !exclusive ? channel->size : channel->rank ? channel->size - 1 : 0;
    do {
        if (cursor->phase < 2) {
            if (exclusive && !shift(op))
                return false;
            cursor->phase = 2;
            cursor->in.turn = 1;
        }
        for (; cursor->in.turn < ranks; cursor->in.turn *= radix, cursor->phase++)
            if (!scan_level(op, cursor->phase / 2, cursor->in.turn, radix))
                return false;
        cursor->in.round += ROUNDS;
    } while (!finish_piece(op));
    return true;
}

static void plan(struct op *op)
{
    op->staged_result = false;
    plan_reduction(op, op_channel(op)->size == 2, 0);
}

const struct algorithm scan_doubling = {
    .name = "doubling",
    .collectives = BIT(SCAN) | BIT(EXSCAN),
    .flags = FOLDS_ONE_WAY,
    .chosen_for = "all other calls",
    .plan = plan,
    .step = scan_step,
};
