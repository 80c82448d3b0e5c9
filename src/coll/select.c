#include "coll/select.h"

#include <stdlib.h>

static bool never_done(struct op *op)
{
    (void)op;
    return false;
}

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

static bool reserve_scratch(struct team *team, size_t bytes)
{
    if (team->scratch_bytes >= bytes)
        return true;
    free(team->scratch);
    team->scratch = aligned_alloc(CACHE_LINE, bytes);
    team->scratch_bytes = team->scratch ? bytes : 0;
    return team->scratch;
}

static bool folds_once(const struct op *op)
{
    const struct team *team = op->team;
    if (op->kind >= SCAN)
        return team->channel.size == 2;
    return is_reduce_scatter(op->kind) ? team->ordered->flat : team->tree.flat;
}

static bool slicing_pays(const struct op *op)
{
    const struct team *team = op->team;
    if (op->bytes < team->slice_from)
        return false;
    if (op->kind != REDUCE)
        return true;
    /* The root of a few ranks folds as fast as they supply it. A crowd pays for each stage in
     * turns. */
    const bool is_short = op->bytes <= 4 * team->channel.chunk;
    return team->channel.size > 3 && !team->always_tree && !(team->crowded && is_short);
}

static void choose_algorithm(struct op *op)
{
    const struct team *team = op->team;
    const bool scatters = is_reduce_scatter(op->kind);
    const bool can_slice = op->reducer.unit <= team->channel.chunk / MAX_RADIX / 2;
    if (op->kind >= SCAN)
        op->step = scan_step;
    else if (scatters && can_slice && team->ordered->flat)
        op->step = reduce_scatter_step;
    else if (can_slice && slicing_pays(op))
        op->step = butterfly_step;
    else
        op->step = op->kind == REDUCE ? reduce_step : allreduce_step;

    const bool has_result = op->kind != REDUCE || op->root == team->channel.rank;
    op->staged_result = op->recv.first.shape ||
                        (scatters && (op->in_place || op->step != reduce_scatter_step)) ||
                        (!has_result && op->step == butterfly_step);
}

void select_general_reduction(struct op *op)
{
    struct team *team = op->team;
    const size_t chunk = team->channel.chunk;
    if (!folds_once(op))
        op_widen(op);
    if (!reducer_commutes(&op->reducer))
        op->tree = team->ordered;
    choose_algorithm(op);
    op->route = op->kind == REDUCE ? tree_route(op->tree, op->root) : &op->tree->rootless;

    const size_t unit = op->reducer.unit;
    op->piece = op->step == butterfly_step   ? even_piece(op->bytes, SEGMENT_CHUNKS * chunk)
                : op->step == allreduce_step ? even_piece(op->bytes, chunk)
                                             : pipeline_piece(team, op->bytes);
    op->piece = unit & (unit - 1) || unit > op->piece ? max_size(unit, op->piece / unit * unit)
                                                      : op->piece & ~(unit - 1);

    const size_t user_bytes = op->reducer.kernel ? 0 : reducer_plan(&op->reducer);
    if ((op->staged_result || op->operand.shape || user_bytes) &&
        !reserve_scratch(team, chunk * 2 * SEGMENT_CHUNKS + user_bytes)) {
        set_error("rank %d ran out of memory", team->channel.rank);
        channel_break(&team->channel, SHMCOLL_ERR_MEMORY);
        op->step = never_done;
    }
}

bool op_meets_all(const struct op *op)
{
    const bool has_one_round =
        op->team->tree.flat && op->bytes < min_size(KIB, op->team->slice_from);
    return has_one_round && !collective_has_root(op->kind) && op->kind < SCAN &&
           (!is_irregular(op->kind) || op->kind == REDUCE_SCATTER);
}
