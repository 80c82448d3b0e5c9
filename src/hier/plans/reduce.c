/*
 * Reduce, allreduce and reduce_scatter. A node reduces at its leader; the leaders combine their
 * results, along a tree or by halving and doubling; and a leader passes on what its node needs.
 */
#include "hier/operands.h"

constexpr size_t HALVING_FROM = 16 * KIB; /* a parent in the tree takes in a dozen whole vectors */

static void reduce_in_node(struct leg *leg)
{
    char *operand = pack_operand(leg, false);
    const bool only_sends = is_reduce_scatter(leg->op->kind) && !leg->leads;
    if (!leg_failed(leg) &&
        (only_sends || choose_result(leg, leg->leads || leg->op->kind == ALLREDUCE)))
        node_reduce(leg, REDUCE, leg->leader, operand);
}

static void scatter_in_node(struct leg *leg)
{
    const struct op *op = leg->op;
    const struct view *result = &op->recv.first;
    struct view own = { displace(result->base, (ptrdiff_t)leg_start(leg)),
                        leg_share(leg, result->bytes), nullptr };
    if (result->shape && !(own.base = leg_take(leg, PREFIX_BUFFER, own.bytes)))
        return;
    if (leg->leads)
        view_node_blocks(leg);
    node_fan(leg, op->send.each ? SCATTERV : SCATTER, leg->leader, op->send.each ? 0 : own.bytes,
             own, false);
}

static void pass_on(struct leg *leg)
{
    if (leg->op->kind == ALLREDUCE)
        node_bcast(leg, leg->leader, leg->data, leg->bytes);
    else if (is_reduce_scatter(leg->op->kind))
        scatter_in_node(leg);
}

static void deliver(struct leg *leg)
{
    const struct view *result = &leg->op->recv.first;
    if (!is_reduce_scatter(leg->op->kind))
        deliver_result(leg);
    else if (result->shape)
        view_write(result, leg_start(leg), leg_share(leg, result->bytes),
                   leg->buffers[PREFIX_BUFFER]);
}

/* Folds in what `node` sent, on the side where its ranks stand. */
static void fold_from(const struct leg *leg, int node, char *own, const char *theirs, size_t bytes,
                      bool final)
{
    const bool is_left = node < leg->network->node;
    wire_fold(leg->wire, own, is_left ? theirs : own, is_left ? own : theirs, bytes, final);
}

static void combine_on_tree(struct leg *leg)
{
    const bool is_rooted = leg->op->kind == REDUCE;
    struct limb limb;
    if (!leg->leads)
        return;
    limb_trace(leg, is_rooted ? leg->network->root_node : ROOTLESS, &limb);
    const size_t pitch = round_up(leg->bytes, CACHE_LINE);
    char *inbox =
        leg_take(leg, INBOX_BUFFER, (size_t)(limb.count + (limb.partner != NOBODY)) * pitch);
    if (!inbox)
        return;
    for (int i = 0; i < limb.count; i++)
        wire_receive(leg->wire, leg_leader_of(leg, limb.children[i].node), inbox + i * pitch,
                     leg->bytes);
    for (int i = limb.count - 1; i >= 0; i--)
        fold_from(leg, limb.children[i].node, leg->data, inbox + i * pitch, leg->bytes,
                  i == 0 && is_rooted && limb.parent == NOBODY);
    if (limb.parent != NOBODY)
        wire_send(leg->wire, leg_leader_of(leg, limb.parent), leg->data, leg->bytes);
    if (limb.partner != NOBODY) {
        inbox += limb.count * pitch;
        wire_receive(leg->wire, leg_leader_of(leg, limb.partner), inbox, leg->bytes);
        wire_send(leg->wire, leg_leader_of(leg, limb.partner), leg->data, leg->bytes);
        fold_from(leg, limb.partner, leg->data, inbox, leg->bytes, true);
    }
    if (!is_rooted)
        limb_spread(leg, &limb, leg->data, leg->bytes);
}

/* Halving needs a power of two, so the first few nodes share their seats in pairs. */
struct seating {
    const struct leg *leg;
    int seats, pairs;
};

static int seat_of(struct seating seating, int node)
{
    return node < 2 * seating.pairs ? node / 2 : node - seating.pairs;
}

static int first_in_seat(struct seating seating, int seat)
{
    return seat < seating.pairs ? 2 * seat : seat + seating.pairs;
}

static int holder_of(struct seating seating, int seat)
{
    const int root = seating.leg->network->root_node;
    return seat_of(seating, root) == seat ? root : first_in_seat(seating, seat);
}

/* What the seats from `first` end up with: their nodes' blocks, or equal shares of a vector. */
static struct span share_of(struct seating seating, int first, int count)
{
    const struct leg *leg = seating.leg;
    const size_t unit = leg->op->reducer.unit;
    size_t ends[2];
    for (int i = 0; i < 2; i++) {
        const int seat = first + i * count;
        ends[i] = is_reduce_scatter(leg->op->kind)
                      ? node_offset(leg, layout_of(leg), first_in_seat(seating, seat))
                      : leg->bytes / unit * (size_t)seat / (size_t)seating.seats * unit;
    }
    return (struct span){ ends[0], ends[1] - ends[0] };
}

static void send_span(const struct leg *leg, int node, struct span span)
{
    wire_send(leg->wire, leg_leader_of(leg, node), displace(leg->data, (ptrdiff_t)span.start),
              span.bytes);
}

static void receive_span(const struct leg *leg, int node, struct span span)
{
    wire_receive(leg->wire, leg_leader_of(leg, node), displace(leg->data, (ptrdiff_t)span.start),
                 span.bytes);
}

static void halve(struct seating seating, int seat, char *inbox)
{
    const struct leg *leg = seating.leg;
    for (int half = seating.seats / 2; half; half /= 2) {
        const int partner = holder_of(seating, seat ^ half);
        const struct span kept = share_of(seating, seat & -half, half);
        wire_receive(leg->wire, leg_leader_of(leg, partner), inbox, kept.bytes);
        send_span(leg, partner, share_of(seating, (seat ^ half) & -half, half));
        fold_from(leg, partner, displace(leg->data, (ptrdiff_t)kept.start), inbox, kept.bytes,
                  half == 1);
    }
}

/* In a reduce, the shares flow only towards the root's seat. */
static void double_up(struct seating seating, int seat)
{
    const struct leg *leg = seating.leg;
    const bool to_all = leg->op->kind == ALLREDUCE;
    const int astray = seat ^ seat_of(seating, leg->network->root_node);
    for (int half = 1; half < seating.seats; half *= 2) {
        const int partner = holder_of(seating, seat ^ half);
        if (to_all || !(astray & half))
            receive_span(leg, partner, share_of(seating, (seat ^ half) & -half, half));
        if (to_all || astray & half)
            send_span(leg, partner, share_of(seating, seat & -half, half));
        if (!to_all && astray & half)
            return;
        wire_await(leg->wire);
    }
}

/* What a node that gave up its seat gets back. */
static struct span result_of(const struct leg *leg, int node)
{
    if (leg->op->kind == ALLREDUCE)
        return (struct span){ 0, leg->bytes };
    const size_t start = node_offset(leg, layout_of(leg), node);
    return (struct span){ start, node_offset(leg, layout_of(leg), node + 1) - start };
}

static void combine_by_halving(struct leg *leg)
{
    const int nodes = leg->map->nodes, self = leg->network->node;
    const int seats = 1 << (31 - __builtin_clz((unsigned)nodes));
    const struct seating seating = { leg, seats, nodes - seats };
    const int seat = seat_of(seating, self), mate = self < 2 * seating.pairs ? self ^ 1 : NOBODY;
    const bool is_rooted = leg->op->kind == REDUCE;
    if (!leg->leads)
        return;
    if (holder_of(seating, seat) != self) {
        wire_send(leg->wire, leg_leader_of(leg, mate), leg->data, leg->bytes);
        wire_await(leg->wire);
        if (!is_rooted)
            receive_span(leg, mate, result_of(leg, self));
        return;
    }
    char *inbox = leg_take(leg, INBOX_BUFFER, leg->bytes);
    if (!inbox)
        return;
    if (mate != NOBODY) {
        wire_receive(leg->wire, leg_leader_of(leg, mate), inbox, leg->bytes);
        fold_from(leg, mate, leg->data, inbox, leg->bytes, false);
    }
    halve(seating, seat, inbox);
    if (!is_reduce_scatter(leg->op->kind))
        double_up(seating, seat);
    if (mate != NOBODY && !is_rooted)
        send_span(leg, mate, result_of(leg, mate));
}

/* Among a few nodes the tree moves no more bytes, unless each needs only its own part. */
static struct sizes halving_preferred(const struct op *op)
{
    return op->network->map->nodes > 3 || is_reduce_scatter(op->kind)
               ? (struct sizes){ HALVING_FROM, SIZE_MAX }
               : NEVER;
}

static bool commutes(const struct op *op)
{
    return reducer_commutes(&op->reducer);
}

#define REDUCTIONS (BIT(REDUCE) | BIT(ALLREDUCE) | BIT(REDUCE_SCATTER) | BIT(REDUCE_SCATTER_BLOCK))

const struct schedule reduce_halving_across = {
    .algorithm = { .name = "leader_halving",
                   .collectives = REDUCTIONS,
                   .chosen_for = "commutative operations from 16 KiB, across nodes",
                   .preferred = halving_preferred,
                   .applies = commutes,
                   .plan = plan_operands,
                   .step = schedule_step },
    .inward = { reduce_in_node },
    .across = { combine_by_halving },
    .outward = { pass_on, deliver },
};

const struct schedule reduce_tree_across = {
    .algorithm = { .name = "leader_tree",
                   .collectives = REDUCTIONS,
                   .chosen_for = "other calls across nodes, unless the operands' order forbids it",
                   .applies = reduces_by_nodes,
                   .plan = plan_operands,
                   .step = schedule_step },
    .inward = { reduce_in_node },
    .across = { combine_on_tree },
    .outward = { pass_on, deliver },
};
