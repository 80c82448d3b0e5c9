/* Barrier and bcast across nodes. */
#include "coll/stages.h"

static void plan(struct network *network, struct op *op)
{
    network->piece = SEGMENT_BYTES;
    network->segments = count_segments(op->bytes, network->piece);
    network->lane_bytes = op->recv.first.shape ? min_size(op->bytes, network->piece) : 0;
}

static char *payload(const struct leg *leg)
{
    const struct view *view = &leg->op->recv.first;
    return view->shape ? leg->buffer : displace(view->base, (ptrdiff_t)leg->start);
}

static void arrive(const struct leg *leg)
{
    inner_call(leg->network, leg->op, BARRIER, 0);
    inner_start(leg->network);
}

static void meet(const struct leg *leg)
{
    wire_call(leg, BARRIER, NULL, NULL);
    wire_start(leg);
}

static void depart(const struct leg *leg)
{
    node_bcast(leg, leg->leader, NULL, 0);
}

static void spread_at_root(const struct leg *leg)
{
    const struct op *op = leg->op;
    const size_t bytes = piece_bytes(leg, op->bytes);
    if (leg->network->rank == op->root && op->recv.first.shape)
        view_read(&op->recv.first, leg->start, bytes, leg->buffer);
    if (leg->on_root_node)
        node_bcast(leg, node_rank_of(leg->network, op->root), payload(leg), bytes);
}

static void cross(const struct leg *leg)
{
    wire_call(leg, BCAST, NULL, payload(leg))->recv.bytes[0] =
        (int)piece_bytes(leg, leg->op->bytes);
    wire_start(leg);
}

static void spread_elsewhere(const struct leg *leg)
{
    if (!leg->on_root_node)
        node_bcast(leg, leg->leader, payload(leg), piece_bytes(leg, leg->op->bytes));
}

static void deliver(const struct leg *leg)
{
    const struct op *op = leg->op;
    if (leg->network->rank != op->root && op->recv.first.shape)
        view_write(&op->recv.first, leg->start, piece_bytes(leg, op->bytes), leg->buffer);
}

const struct stages barrier_stages = {
    .to_leader = arrive,
    .among_leaders = meet,
    .from_leader = depart,
    .plan = plan,
};
const struct stages bcast_stages = {
    .to_leader = spread_at_root,
    .among_leaders = cross,
    .from_leader = spread_elsewhere,
    .deliver = deliver,
    .plan = plan,
};
