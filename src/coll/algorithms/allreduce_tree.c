/*
 * Allreduce, and with no bytes the barrier. Pieces are folded up the tree; the outermost leaders
 * all publish, all read and fold in one order; the result comes down. A flat tree is one hop.
 */
#include "coll/fold.h"

enum phase { CLIMB, PUBLISH, COLLECT, DESCEND };
enum { UP, ACROSS, DOWN, ROUNDS };

INLINE bool publish(struct op *op, uint64_t round)
{
    return route_has_children(op->route)
               ? send_bytes(op, round, &op->tree->top, current_result(op), current_bytes(op))
               : send_operand(op, round, &op->tree->top);
}

INLINE bool collect(struct op *op, uint64_t round)
{
    const struct slot *slots[MAX_PEERS];
    if (!all_arrived(op, round, &op->tree->top, current_bytes(op), slots))
        return false;
    char *result = current_result(op);
    fold_arrived(op, round, &op->tree->top, slots,
                 route_has_children(op->route) ? result : current_operand(op), result, true);
    return true;
}

static __attribute__((noinline)) bool climb(struct op *op, uint64_t round)
{
    return fold_upward(op, round, false);
}

static __attribute__((noinline)) bool descend(struct op *op, uint64_t round)
{
    return send_bytes(op, round, &op->route->family, current_result(op), current_bytes(op));
}

bool allreduce_step(struct op *op)
{
    struct cursor *cursor = &op->cursor;
    const bool on_top = op->route->parent == NOBODY, leads = route_has_children(op->route);
    do {
        const uint64_t round = cursor->in.round;
        if (cursor->phase == CLIMB) {
            if ((leads || !on_top) && !climb(op, round + UP))
                return false;
            cursor->phase = PUBLISH;
        }
        if (cursor->phase == PUBLISH) {
            if (on_top && !publish(op, round + ACROSS))
                return false;
            cursor->phase = COLLECT;
        }
        if (cursor->phase == COLLECT) {
            if (on_top ? !collect(op, round + ACROSS)
                       : !receive_result(op, round + DOWN, op->route->parent))
                return false;
            cursor->phase = DESCEND;
        }
        if (leads && !descend(op, round + DOWN))
            return false;
        cursor->in.round += ROUNDS;
    } while (!finish_piece(op));
    return true;
}

/* In a reduce_scatter, each rank keeps its block of the whole result. */
static void plan(struct op *op)
{
    const bool scatters = is_reduce_scatter(op->kind);
    op->staged_result = scatters;
    plan_reduction(op, op->team->tree.flat && op->team->ordered->flat, op_channel(op)->chunk);
}

const struct algorithm allreduce_tree = {
    .name = "tree",
    .collectives = BIT(BARRIER) | BIT(ALLREDUCE) | BIT(REDUCE_SCATTER) | BIT(REDUCE_SCATTER_BLOCK),
    .flags = MEETS_ALL,
    .chosen_for = "all other calls",
    .plan = plan,
    .step = allreduce_step,
};
