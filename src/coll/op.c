/* Steps that need no algorithm. */
#include "coll/op.h"

bool op_await_borrowers(struct op *op)
{
    op->step = op_await_borrowers;
    return channel_drained(&op->team->channel);
}

bool alone_step(struct op *op)
{
    if (op->kind == BARRIER || op->kind == BCAST || op->kind == EXSCAN || op->in_place)
        return true;
    const struct view from = is_reduction(op->kind) ? op->operand : block_of(&op->send, 0);
    const struct view to = block_of(&op->recv, 0);
    view_copy(&to, &from, 0, from.bytes);
    return true;
}
