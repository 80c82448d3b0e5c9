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
