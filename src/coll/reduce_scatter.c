#include "coll/slices.h"

/* On a flat team, the ranks' blocks are the slices of one stage. */
bool reduce_scatter_step(struct op *op)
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
