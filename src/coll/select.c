#include "coll/select.h"

static void widen_view(struct view *view, const struct shape *wide)
{
    view->shape = wide;
    view->bytes *= 2;
}

void op_widen(struct op *op)
{
    const shmcoll_type type = op->reducer.type;
    if (!op->reducer.kernel || (type != SHMCOLL_FLOAT16 && type != SHMCOLL_BFLOAT16))
        return;
    reducer_bind(&op->reducer, op->reducer.builtin, &basic_shapes[SHMCOLL_FLOAT]);
    widen_view(&op->operand, shape_widened(type));
    widen_view(&op->recv.first, shape_widened(type));
    op->result_start *= 2;
    op->bytes *= 2;
}

bool operands_can_be_sliced(const struct op *op)
{
    return op->reducer.unit <= op->team->channel.chunk / MAX_RADIX / 2;
}

void plan_reduction(struct op *op, bool folds_once, size_t limit)
{
    struct team *team = op->team;
    if (!folds_once)
        op_widen(op);
    if (!reducer_commutes(&op->reducer))
        op->tree = team->ordered;
    op->route = op->kind == REDUCE ? tree_route(op->tree, op->root) : &op->tree->rootless;
    op->staged_result |= op->recv.first.shape != nullptr;

    const size_t unit = op->reducer.unit;
    op->piece = limit ? even_piece(op->bytes, limit) : pipeline_piece(team, op->bytes);
    op->piece = unit & (unit - 1) || unit > op->piece ? max_size(unit, op->piece / unit * unit)
                                                      : op->piece & ~(unit - 1);

    const size_t user_bytes = op->reducer.kernel ? 0 : reducer_plan(&op->reducer);
    if ((op->staged_result || op->operand.shape || user_bytes) &&
        !team_reserve_scratch(team, team->channel.chunk * 2 * SLICED_CHUNKS + user_bytes))
        op->step = failed_step;
}

bool op_meets_all(const struct op *op)
{
    return op->algorithm->flags & MEETS_ALL && op->team->tree.flat &&
           op->bytes < min_size(KIB, op->team->slice_from) &&
           (!is_irregular(op->kind) || is_reduction(op->kind));
}
