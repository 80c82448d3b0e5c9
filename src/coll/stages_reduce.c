/*
 * Reduce and allreduce across nodes. Leaders move bytes and fold them with our own kernels, in node
 * order, so results do not depend on the host MPI. A lane's staging holds an operand, a result, the
 * others' contributions, and scratch for a user's operation.
 */
#include "coll/stages.h"

enum { FOLD_AT_ONCE = 32 };
#define SLICE_FROM (64 * KIB) /* of all nodes' contributions together */

/* Where ranks interleave across nodes, operands that do not commute must travel unreduced. */
static bool travels_unreduced(const struct network *network, const struct op *op)
{
    return !network->consecutive && !reducer_commutes(&op->reducer);
}

static bool is_sliced(const struct network *network, const struct op *op)
{
    return network->nodes > 2 && op->bytes * (size_t)network->nodes > SLICE_FROM &&
           !travels_unreduced(network, op);
}

static size_t slice_bytes(const struct network *network, const struct op *op, size_t bytes)
{
    return round_up((bytes + (size_t)network->nodes - 1) / (size_t)network->nodes,
                    op->reducer.unit);
}

static size_t area_bytes(const struct network *network, const struct op *op)
{
    return round_up(min_size(network->piece, op->bytes) + 1, CACHE_LINE);
}

static size_t inbox_bytes(const struct network *network, const struct op *op)
{
    const size_t area = area_bytes(network, op), nodes = (size_t)network->nodes;
    if (travels_unreduced(network, op))
        return area * (size_t)network->size;
    return round_up(nodes * (is_sliced(network, op) ? slice_bytes(network, op, area) : area),
                    CACHE_LINE);
}

static void plan(struct network *network, struct op *op)
{
    op_widen(op);
    const size_t unit = op->reducer.unit;
    const size_t share = travels_unreduced(network, op) ? (size_t)network->size : 1;
    network->piece = max_size(1, SEGMENT_BYTES / share / unit) * unit;
    network->segments = count_segments(op->bytes, network->piece);
    network->lane_bytes = 2 * area_bytes(network, op) + inbox_bytes(network, op) +
                          (op->reducer.kernel ? 0 : reducer_plan(&op->reducer));
    for (int at = 0; travels_unreduced(network, op) && at < network->size; at++)
        network->sizes[at] = op->bytes;
}

static size_t leg_bytes(const struct leg *leg)
{
    return piece_bytes(leg, leg->op->bytes);
}

static char *inbox(const struct leg *leg)
{
    return leg->buffer + 2 * area_bytes(leg->network, leg->op);
}

static bool has_result(const struct leg *leg)
{
    return leg->op->kind == ALLREDUCE || leg->network->rank == leg->op->root;
}

/* The caller's buffer serves directly where it can. */
static char *result(const struct leg *leg)
{
    const struct view *view = &leg->op->recv.first;
    return has_result(leg) && !view->shape ? displace(view->base, (ptrdiff_t)leg->start)
                                           : leg->buffer + area_bytes(leg->network, leg->op);
}

static void reduce_in_node(const struct leg *leg)
{
    const struct network *network = leg->network;
    const struct op *op = leg->op;
    const size_t bytes = leg_bytes(leg);
    if (travels_unreduced(network, op)) {
        view_read(&op->operand, leg->start, bytes,
                  inbox(leg) + piece_offset(leg, network->position[network->rank]));
        node_gather_pieces(leg, inbox(leg));
        return;
    }
    char *operand = displace(op->operand.base, (ptrdiff_t)leg->start);
    if (op->operand.shape)
        view_read(&op->operand, leg->start, bytes, operand = leg->buffer);
    struct op *inner = inner_call(leg->network, leg->op, REDUCE, leg->leader);
    inner->operand = (struct view){ operand, bytes, NULL };
    inner->bytes = bytes;
    inner->reducer = op->reducer;
    if (op->reducer.kernel && op->reducer.builtin == OP_AVG)
        reducer_bind(&inner->reducer, OP_SUM, &basic_shapes[op->reducer.type]);
    char *partial =
        is_sliced(network, op) ? result(leg) : inbox(leg) + (size_t)network->node * bytes;
    inner->in_place = leg->leads && partial == operand;
    if (leg->leads)
        inner->recv.first = (struct view){ partial, bytes, NULL };
    inner_start(leg->network);
}

static void set_range(const struct ranges *ranges, int node, size_t start, size_t bytes)
{
    ranges->start[node] = (int)start;
    ranges->bytes[node] = (int)bytes;
}

/* A node's part of `total` bytes that are dealt out `share` at a time. */
static struct span share_of(int node, size_t share, size_t total)
{
    const size_t start = min_size((size_t)node * share, total);
    return (struct span){ start, min_size(share, total - start) };
}

/* Brings the nodes' shares of `buffer` together: at all leaders, or at the root's. */
static void collect_shares(const struct leg *leg, char *buffer, size_t share, size_t total)
{
    const struct network *network = leg->network;
    const bool to_all = leg->op->kind == ALLREDUCE;
    struct wire_call *wire = wire_call(leg, to_all ? ALLGATHERV : ALLTOALLV, buffer, buffer);
    for (int node = 0; node < network->nodes; node++) {
        const struct span span = share_of(node, share, total);
        if (to_all || (leg->on_root_node && node != network->node))
            set_range(&wire->recv, node, span.start, span.bytes);
        else if (!leg->on_root_node && node == network->node)
            set_range(&wire->send, network->root_node, span.start, span.bytes);
    }
    wire_start(leg);
}

static void exchange_slices(const struct leg *leg)
{
    const struct network *network = leg->network;
    const size_t bytes = leg_bytes(leg), slice = slice_bytes(network, leg->op, bytes);
    const struct span own = share_of(network->node, slice, bytes);
    struct wire_call *wire = wire_call(leg, ALLTOALLV, result(leg), inbox(leg));
    for (int node = 0; node < network->nodes; node++) {
        const struct span theirs = share_of(node, slice, bytes);
        if (node == network->node)
            continue;
        set_range(&wire->send, node, theirs.start, theirs.bytes);
        set_range(&wire->recv, node, (size_t)node * own.bytes, own.bytes);
    }
    memcpy(inbox(leg) + (size_t)network->node * own.bytes, result(leg) + own.start, own.bytes);
    wire_start(leg);
}

static void contribute(const struct leg *leg)
{
    if (travels_unreduced(leg->network, leg->op))
        wire_gather_pieces(leg, leg->op->kind == ALLREDUCE, inbox(leg));
    else if (is_sliced(leg->network, leg->op))
        exchange_slices(leg);
    else
        collect_shares(leg, inbox(leg), leg_bytes(leg),
                       leg_bytes(leg) * (size_t)leg->network->nodes);
}

static void fold_inbox(const struct leg *leg, char *out, size_t bytes)
{
    const struct network *network = leg->network;
    const struct reducer *reducer = &leg->op->reducer;
    const bool by_rank = travels_unreduced(network, leg->op);
    const int count = by_rank ? network->size : network->nodes;
    const char *inputs[FOLD_AT_ONCE];
    unsigned held = 0;
    for (int i = 0; bytes && i < count; i++) {
        inputs[held++] = inbox(leg) + (size_t)(by_rank ? network->position[i] : i) * bytes;
        if (held < FOLD_AT_ONCE && i + 1 < count)
            continue;
        if (reducer->kernel)
            reducer->kernel(out, inputs, held, bytes, i + 1 < count ? 1 : (unsigned)network->size);
        else
            reducer_fold_user(reducer, out, inputs, held, bytes,
                              inbox(leg) + inbox_bytes(network, leg->op));
        inputs[0] = out;
        held = 1;
    }
}

static void combine(const struct leg *leg)
{
    const size_t bytes = leg_bytes(leg);
    if (is_sliced(leg->network, leg->op)) {
        const size_t slice = slice_bytes(leg->network, leg->op, bytes);
        const struct span own = share_of(leg->network->node, slice, bytes);
        fold_inbox(leg, result(leg) + own.start, own.bytes);
        collect_shares(leg, result(leg), slice, bytes);
    } else if (leg->op->kind == ALLREDUCE || leg->on_root_node) {
        fold_inbox(leg, result(leg), bytes);
    }
}

static void pass_result_on(const struct leg *leg)
{
    if (leg->op->kind == ALLREDUCE)
        node_bcast(leg, leg->leader, result(leg), leg_bytes(leg));
    else if (leg->on_root_node)
        node_hand_over(leg, leg->leader, node_rank_of(leg->network, leg->op->root), result(leg),
                       leg_bytes(leg));
}

static void deliver(const struct leg *leg)
{
    if (has_result(leg) && leg->op->recv.first.shape)
        view_write(&leg->op->recv.first, leg->start, leg_bytes(leg), result(leg));
}

const struct stages reduction_stages = {
    .to_leader = reduce_in_node,
    .among_leaders = contribute,
    .among_leaders_again = combine,
    .from_leader = pass_result_on,
    .deliver = deliver,
    .plan = plan,
};
