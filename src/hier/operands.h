/* What the plans of reductions share. Leaders fold with our own kernels, in a fixed order. */
#pragma once

#include "hier/leaders.h"

enum { OPERAND_BUFFER, RESULT_BUFFER, INBOX_BUFFER, PREFIX_BUFFER, TOTAL_BUFFER };

/* Packed bytes for each byte of a block: 2 where 16-bit floats travel as float. */
size_t operand_scale(const struct op *op);
/* Pieces of the vector or, in a reduce_scatter, of every block. */
void plan_operands(struct op *op);
/*
 * Sets leg->bytes and returns this rank's piece, packed, with blocks in node order. With
 * `copied` it is never the caller's own. Check the channel's fault afterwards.
 */
char *pack_operand(struct leg *leg, bool copied);
/* Sets leg->data to where this piece's result is built: in the caller's buffer, if it can be. */
bool choose_result(struct leg *leg, bool needed);
/* Reduces the node's `operand` into leg->data. */
void node_reduce(const struct leg *leg, enum collective kind, int root, char *operand);
/* Gives the caller a result that was built elsewhere. */
void deliver_result(struct leg *leg);
/* Whether the nodes' own results can be combined, or the operands must keep their rank order. */
bool reduces_by_nodes(const struct op *op);

INLINE bool leg_failed(const struct leg *leg)
{
    return leg->op->team->channel.fault;
}
