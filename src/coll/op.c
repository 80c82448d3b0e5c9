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

const struct algorithm alone_copy = { .name = "copy", .step = alone_step };

bool failed_step(struct op *)
{
    return false;
}

void op_visit_shapes(const struct op *op, void (*visit)(const struct shape *))
{
    const struct blocks *sides[] = { &op->send, &op->recv };
    for (size_t i = 0; i < 2; i++) {
        visit(sides[i]->first.shape);
        for (int block = 0; block < sides[i]->listed; block++)
            visit(sides[i]->each[block].shape);
    }
}
