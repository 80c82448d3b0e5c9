/*
 * Any reduction where ranks interleave across nodes and order matters. A node's own result is then
 * of no use, so all operands are gathered unreduced, and each rank folds those that it needs.
 */
#include "hier/operands.h"

enum { FOLDED_AT_ONCE = 32 };
constexpr size_t ALL_OPERANDS = 4 * PIECE_BYTES;
constexpr size_t LONGEST_SCANNED = 64 * KIB; /* of all operands */

static size_t each_bytes(const struct leg *leg)
{
    return leg_share(leg, leg->op->bytes);
}

static void gather_in_node(struct leg *leg)
{
    leg->bytes = each_bytes(leg) * (size_t)leg->map->size;
    if (!(leg->data = leg_take(leg, INBOX_BUFFER, leg->bytes)))
        return;
    view_node_blocks(leg);
    const struct view own = leg->network->views[leg->op->team->channel.rank];
    view_read(&leg->op->operand, leg_start(leg), own.bytes, own.base);
    node_fan(leg, GATHER, leg->leader, own.bytes, own, leg->leads);
}

static void share_among_leaders(struct leg *leg)
{
    (leg->bytes <= 32 * KIB ? leaders_allgather_by_tree : leaders_allgather_by_bruck)(leg);
}

static void pass_on(struct leg *leg)
{
    if (leg->op->kind != REDUCE)
        node_bcast(leg, leg->leader, leg->data, leg->bytes);
}

static void fold_in_rank_order(struct leg *leg)
{
    const struct op *op = leg->op;
    const int rank = leg->network->rank;
    const int ranks = op->kind == SCAN ? rank + 1 : op->kind == EXSCAN ? rank : leg->map->size;
    const size_t low = max_size(leg_start(leg), op->result_start);
    const size_t high =
        min_size(leg_start(leg) + each_bytes(leg), op->result_start + op->recv.first.bytes);
    if (low >= high)
        return;
    char *start = leg->data + (low - leg_start(leg));
    char *result = start + (size_t)leg->map->position[0] * each_bytes(leg);
    const char *inputs[FOLDED_AT_ONCE] = { result };
    for (int from = 1, held = 1; from < ranks; from++) {
        inputs[held++] = start + (size_t)leg->map->position[from] * each_bytes(leg);
        if (held < FOLDED_AT_ONCE && from + 1 < ranks)
            continue;
        reducer_fold(&op->reducer, result, inputs, (unsigned)held, high - low,
                     from + 1 < ranks ? 1 : (unsigned)ranks, leg->wire->user_scratch);
        held = 1;
    }
    view_write(&op->recv.first, low - op->result_start, high - low, result);
}

static struct sizes preferred(const struct op *op)
{
    return is_scan(op->kind) ? (struct sizes){ 0, LONGEST_SCANNED / (size_t)op->network->map->size }
                             : ALWAYS;
}

static void plan(struct op *op)
{
    plan_pieces(op->network, op->bytes, ALL_OPERANDS / (size_t)op->network->map->size,
                op->reducer.unit);
}

const struct schedule reduce_gathered_across = {
    .algorithm = { .name = "gathered",
                   .collectives = BIT(REDUCE) | BIT(ALLREDUCE) | BIT(REDUCE_SCATTER) |
                                  BIT(REDUCE_SCATTER_BLOCK) | BIT(SCAN) | BIT(EXSCAN),
                   .chosen_for = "ranks that interleave across nodes: short scans, and operations "
                                 "that do not commute",
                   .preferred = preferred,
                   .plan = plan,
                   .step = schedule_step },
    .inward = { gather_in_node },
    .across = { share_among_leaders },
    .outward = { pass_on, fold_in_rank_order },
};
