/* A node's blocks meet at its leader, the leaders share theirs, and each passes all on. */
#include "hier/leaders.h"

/* Of all blocks: the tree's heads send a dozen copies. */
constexpr size_t LONGEST_ON_TREE = 32 * KIB;

/* Whether the receive buffer is the layout itself. */
static bool lies_in_order(const struct leg *leg)
{
    const struct blocks *blocks = &leg->op->recv;
    const struct layout layout = layout_of(leg);
    if (leg->network->pieces > 1 || blocks->first.shape)
        return false;
    if (!blocks->each)
        return leg->map->consecutive && blocks->stride == (ptrdiff_t)layout.each;
    for (int at = 0; at < leg->map->size; at++) {
        const struct view *block = &blocks->each[leg->map->order[at]];
        if (block->shape ||
            block->base != displace(blocks->each[0].base, (ptrdiff_t)offset_at(layout, at)))
            return false;
    }
    return true;
}

static void gather_in_node(struct leg *leg)
{
    const struct op *op = leg->op;
    if (!lay_out_blocks(leg, &op->recv, 1))
        return;
    if (lies_in_order(leg))
        leg->data = block_of(&op->recv, 0).base;
    else if (!(leg->data = leg_take(leg, 0, leg->bytes)))
        return;
    view_node_blocks(leg);
    const struct view own = op->in_place ? block_of(&op->recv, leg->network->rank) : op->send.first;
    struct view piece = leg->network->views[op->team->channel.rank];
    char *source = displace(own.base, (ptrdiff_t)leg_start(leg));
    if (!own.shape && !leg->leads)
        piece.base = source;
    else if (own.shape || source != piece.base)
        view_read(&own, leg_start(leg), piece.bytes, piece.base);
    node_fan(leg, op->recv.each ? GATHERV : GATHER, leg->leader, op->recv.each ? 0 : piece.bytes,
             piece, leg->leads);
}

static void pass_on(struct leg *leg)
{
    node_bcast(leg, leg->leader, leg->data, leg->bytes);
}

static void deliver(struct leg *leg)
{
    const struct layout layout = layout_of(leg);
    for (int at = 0; leg->buffers[0] && at < leg->map->size; at++) {
        const struct view block = block_of(&leg->op->recv, leg->map->order[at]);
        const size_t start = offset_at(layout, at);
        if (!leg->op->in_place || leg->map->order[at] != leg->network->rank)
            view_write(&block, leg_start(leg), offset_at(layout, at + 1) - start,
                       leg->data + start);
    }
}

static void plan(struct op *op)
{
    plan_block_pieces(op, &op->recv, 1, 1);
}

static bool is_short(const struct op *op)
{
    return (op->recv.each ? op->recv.total : op->bytes * (size_t)op->network->map->size) <=
           LONGEST_ON_TREE;
}

const struct schedule allgather_tree_across = {
    .algorithm = { .name = "leader_tree",
                   .collectives = BIT(ALLGATHER) | BIT(ALLGATHERV),
                   .chosen_for = "up to 32 KiB in all, across nodes",
                   .applies = is_short,
                   .plan = plan,
                   .step = schedule_step },
    .inward = { gather_in_node },
    .across = { leaders_allgather_by_tree },
    .outward = { pass_on, deliver },
};

const struct schedule allgather_bruck_across = {
    .algorithm = { .name = "leader_bruck",
                   .collectives = BIT(ALLGATHER) | BIT(ALLGATHERV),
                   .chosen_for = "all other calls across nodes",
                   .plan = plan,
                   .step = schedule_step },
    .inward = { gather_in_node },
    .across = { leaders_allgather_by_bruck },
    .outward = { pass_on, deliver },
};
