#include "coll/slices.h"

/* On a flat team, the ranks' blocks are the slices of one stage. */
static bool reduce_scatter_step(struct op *op)
{
    struct stage *stage = &op->team->stage;
    if (op->cursor.phase == 0) {
        stage->peers = op->team->ordered->top;
        for (int rank = 0; rank < stage->peers.count; rank++)
            stage->slices[rank] = block_of(&op->send, rank);
    }
    op->cursor.phase = 1;
    return fold_slices(op, 0, &op->recv.first, op->staged_result, true);
}

static bool applies(const struct op *op)
{
    return op->team->ordered->flat && operands_can_be_sliced(op);
}

static void plan(struct op *op)
{
    op->staged_result = op->in_place;
    plan_reduction(op, true, 0);
}

const struct algorithm reduce_scatter_direct = {
    .name = "direct",
    .collectives = BIT(REDUCE_SCATTER) | BIT(REDUCE_SCATTER_BLOCK),
    .flags = MEETS_ALL,
    .chosen_for = "up to SHMCOLL_RADIX ranks",
    .applies = applies,
    .plan = plan,
    .step = reduce_scatter_step,
};
