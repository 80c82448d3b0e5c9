#include "coll/fold.h"

/* Each piece is folded on its way up the tree, while the next one follows. */
bool reduce_step(struct op *op)
{
    do {
        if (!fold_upward(op, op->cursor.in.round, true))
            return false;
        op->cursor.in.round++;
    } while (!finish_piece(op));
    return true;
}

static void plan(struct op *op)
{
    op->staged_result = false;
    plan_reduction(op, op->team->tree.flat, 0);
}

const struct algorithm reduce_tree = {
    .name = "tree",
    .collectives = BIT(REDUCE),
    .flags = FOLDS_ONE_WAY,
    .chosen_for = "all other calls",
    .plan = plan,
    .step = reduce_step,
};
