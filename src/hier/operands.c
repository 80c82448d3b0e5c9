#include "hier/operands.h"

size_t operand_scale(const struct op *op)
{
    return op->operand.shape && op->operand.shape->narrow ? 2 : 1;
}

void plan_operands(struct op *op)
{
    if (is_reduce_scatter(op->kind))
        plan_block_pieces(op, &op->send, operand_scale(op), op->reducer.unit);
    else
        plan_pieces(op->network, op->bytes, PIECE_BYTES, op->reducer.unit);
}

static char *pack_blocks(struct leg *leg, bool copied)
{
    const struct op *op = leg->op;
    if (!lay_out_blocks(leg, &op->send, operand_scale(op)))
        return nullptr;
    if (!copied && !op->operand.shape && leg->map->consecutive && leg->network->pieces == 1)
        return op->operand.base;
    const struct layout layout = layout_of(leg);
    char *packed = leg_take(leg, OPERAND_BUFFER, leg->bytes);
    for (int at = 0; packed && at < leg->map->size; at++) {
        struct view block = block_of(&op->send, leg->map->order[at]);
        if (operand_scale(op) > 1)
            block.shape = op->operand.shape;
        view_read(&block, leg_start(leg), offset_at(layout, at + 1) - offset_at(layout, at),
                  packed + offset_at(layout, at));
    }
    return packed;
}

char *pack_operand(struct leg *leg, bool copied)
{
    const struct view *operand = &leg->op->operand;
    if (is_reduce_scatter(leg->op->kind))
        return pack_blocks(leg, copied);
    leg->bytes = leg_share(leg, operand->bytes);
    if (!copied && !operand->shape)
        return displace(operand->base, (ptrdiff_t)leg_start(leg));
    char *packed = leg_take(leg, OPERAND_BUFFER, leg->bytes);
    if (packed)
        view_read(operand, leg_start(leg), leg->bytes, packed);
    return packed;
}

bool choose_result(struct leg *leg, bool needed)
{
    const struct view *result = &leg->op->recv.first;
    if (result->bytes && !result->shape && !is_reduce_scatter(leg->op->kind))
        leg->data = displace(result->base, (ptrdiff_t)leg_start(leg));
    else if (needed || result->bytes)
        leg->data = leg_take(leg, RESULT_BUFFER, leg->bytes);
    return !leg_failed(leg);
}

void node_reduce(const struct leg *leg, enum collective kind, int root, char *operand)
{
    const struct reducer *reducer = &leg->op->reducer;
    const bool receives = kind == REDUCE ? leg->leads : kind == SCAN || leg->op->team->channel.rank;
    struct op *inner = inner_call(leg, kind, root, leg->bytes);
    inner->operand = (struct view){ operand, leg->bytes, nullptr };
    inner->reducer = *reducer;
    if (reducer->kernel && reducer->builtin == OP_AVG)
        reducer_bind(&inner->reducer, OP_SUM, &basic_shapes[reducer->type]);
    inner->in_place = receives && operand == leg->data;
    if (receives)
        inner->recv.first = (struct view){ leg->data, leg->bytes, nullptr };
    inner_start(leg);
}

void deliver_result(struct leg *leg)
{
    const struct view *result = &leg->op->recv.first;
    if (leg->buffers[RESULT_BUFFER] && result->bytes)
        view_write(result, leg_start(leg), leg_share(leg, result->bytes), leg->data);
}

bool reduces_by_nodes(const struct op *op)
{
    return op->network->map->consecutive || reducer_commutes(&op->reducer);
}
