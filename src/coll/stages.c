/* Drives a call across nodes through its stages. */
#include "coll/stages.h"

#include <stdlib.h>

enum { DEPTH = 2 }; /* waves under way: one on the wire, and one entering or leaving the node */

static const struct stages *stages_of(enum collective kind)
{
    return kind == BARRIER      ? &barrier_stages
           : kind == BCAST      ? &bcast_stages
           : is_reduction(kind) ? &reduction_stages
                                : &allgather_stages;
}

struct op *inner_call(struct network *network, const struct op *op, enum collective kind, int root)
{
    network->inner = (struct op){ .team = op->team, .kind = kind, .root = root };
    return &network->inner;
}

void inner_start(struct network *network)
{
    op_begin(&network->inner, network->inner.kind);
    network->in_node = true;
}

void node_bcast(const struct leg *leg, int root, char *buffer, size_t bytes)
{
    struct op *inner = inner_call(leg->network, leg->op, BCAST, root);
    inner->recv.first = (struct view){ buffer, bytes, NULL };
    inner->bytes = bytes;
    inner_start(leg->network);
}

void node_hand_over(const struct leg *leg, int from, int to, char *buffer, size_t bytes)
{
    const struct channel *channel = &leg->op->team->channel;
    if (from == to)
        return;
    struct op *inner = inner_call(leg->network, leg->op, GATHERV, to);
    for (int rank = 0; rank < channel->size; rank++)
        leg->network->views[rank] = (struct view){ buffer, rank == from ? bytes : 0, NULL };
    inner->send.first = leg->network->views[channel->rank];
    inner->recv.each = leg->network->views;
    inner_start(leg->network);
}

struct wire_call *wire_call(const struct leg *leg, enum collective kind, char *from, char *to)
{
    struct wire_call *wire = &leg->network->wire;
    wire->kind = kind;
    wire->root = leg->network->root_node;
    wire->send.base = from;
    wire->recv.base = to;
    for (int node = 0; node < leg->network->nodes; node++)
        wire->send.bytes[node] = wire->recv.bytes[node] = 0;
    return wire;
}

void wire_started(struct network *network, const struct op *op, shmcoll_status status)
{
    if (status)
        channel_break(&op->team->channel, status);
    network->on_wire = true;
}

void wire_start(const struct leg *leg)
{
    struct network *network = leg->network;
    const bool may_wait = network->may_wait && network->pipeline.waves == 1;
    wire_started(network, leg->op,
                 network->transport->start(network->transport, &network->wire, may_wait));
}

void network_reserve(struct network *network, const struct op *op, size_t bytes)
{
    if (network->staging_bytes >= bytes)
        return;
    free(network->staging);
    network->staging = aligned_alloc(CACHE_LINE, bytes);
    network->staging_bytes = network->staging ? bytes : 0;
    if (!network->staging)
        channel_break(&op->team->channel, out_of_memory());
}

static void test_wire(struct network *network, const struct op *op)
{
    bool done = false;
    wire_started(network, op, network->transport->test(network->transport, &done));
    network->on_wire = !done;
}

bool network_drive(struct op *op, bool (*advance_in_node)(struct network *, struct op *),
                   bool (*advance_on_wire)(struct network *, struct op *))
{
    struct network *network = op->network;
    const struct channel *channel = &op->team->channel;
    for (bool moved = true; moved && !channel->fault;) {
        if (network->on_wire)
            test_wire(network, op);
        moved = !network->on_wire && !channel->fault && advance_on_wire(network, op);
        if (moved || channel->fault)
            continue; /* the wire goes first, so that it is busy during the node's work */
        if (network->in_node)
            moved = !(network->in_node = !op_step(&network->inner));
        else
            moved = advance_in_node(network, op);
    }
    return !network->in_node && !network->on_wire && !channel->fault;
}

static int lanes_in(const struct network *network, size_t wave)
{
    return (int)min_size((size_t)network->lanes, network->segments - wave * (size_t)network->lanes);
}

static void run(void (*stage)(const struct leg *), struct network *network, struct op *op,
                size_t wave, int lane)
{
    const size_t segment = wave * (size_t)network->lanes + (size_t)lane;
    const size_t area = segment % (DEPTH * (size_t)network->lanes);
    const struct leg leg = { network,
                             op,
                             segment * network->piece,
                             displace(network->staging, (ptrdiff_t)(area * network->lane_bytes)),
                             network_leader(network, lane),
                             lane == network->lane,
                             network->node == network->root_node };
    if (stage)
        stage(&leg);
}

/*
 * All ranks of a node take the same turns: a wave inward while there is room for one, and
 * otherwise the oldest outward. A wave is counted once its last turn has ended.
 */
static bool advance_in_node(struct network *network, struct op *op)
{
    const struct stages *stages = stages_of(op->kind);
    struct pipeline *at = &network->pipeline;
    const bool inward = at->waves_in < min_size(at->waves, at->waves_out + DEPTH);
    size_t *wave = inward ? &at->waves_in : &at->waves_out;
    const int turn = at->node_turn;
    if (*wave == at->waves)
        return false;
    if (turn == (inward ? 1 : 2) * lanes_in(network, *wave)) {
        at->node_turn = 0;
        ++*wave;
        return true;
    }
    if (inward)
        run(stages->to_leader, network, op, *wave, turn);
    else if (turn / 2 == network->lane && at->waves_across <= *wave)
        return false;
    else
        run(turn % 2 ? stages->deliver : stages->from_leader, network, op, *wave, turn / 2);
    at->node_turn++;
    return true;
}

static bool advance_on_wire(struct network *network, struct op *op)
{
    const struct stages *stages = stages_of(op->kind);
    struct pipeline *at = &network->pipeline;
    if (network->lane == NOBODY || at->waves_across == at->waves_in ||
        network->lane >= lanes_in(network, at->waves_across))
        return false;
    if (at->wire_turn == 2)
        at->waves_across++;
    else
        run(at->wire_turn ? stages->among_leaders_again : stages->among_leaders, network, op,
            at->waves_across, network->lane);
    at->wire_turn = (at->wire_turn + 1) % 3;
    return true;
}

static bool pipeline_step(struct op *op)
{
    return network_drive(op, advance_in_node, advance_on_wire);
}

static void pipeline_begin(struct network *network, struct op *op)
{
    const size_t lanes = (size_t)network->lanes;
    op->step = pipeline_step;
    stages_of(op->kind)->plan(network, op);
    network->pipeline = (struct pipeline){ .waves = count_segments(network->segments, lanes) };
    network->lane_bytes = round_up(network->lane_bytes, CACHE_LINE);
    network_reserve(network, op, network->lane_bytes * min_size(network->segments, DEPTH * lanes));
}

void network_begin(struct network *network, struct op *op, bool may_wait)
{
    op->network = network;
    op->cursor.lent = false;
    network->may_wait = may_wait;
    network->in_node = network->on_wire = false;
    network->root_node = network_node_of(network, op->root);
    if (op->kind >= GATHER && op->kind <= SCATTERV)
        fan_begin(network, op);
    else
        pipeline_begin(network, op);
}
