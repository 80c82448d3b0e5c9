/* Drives a call across nodes through its stages. */
#include "coll/stages.h"

#include <stdlib.h>

/* A wave is one segment for each lane. Only the node stages take the lanes in turn. */
enum phase { LEARN_NODE_SIZES, LEARN_ALL_SIZES, PLAN, INWARD, ACROSS, OUTWARD };

static const struct stages *stages_of(enum collective kind)
{
    return kind == BARRIER                       ? &barrier_stages
           : kind == BCAST                       ? &bcast_stages
           : kind >= REDUCE                      ? &reduction_stages
           : kind == SCATTER || kind == SCATTERV ? &scatter_stages
                                                 : &gather_stages;
}

struct op *inner_call(const struct leg *leg, enum collective kind, int root)
{
    struct op *inner = &leg->network->inner;
    *inner = (struct op){ .team = leg->op->team, .kind = kind, .root = root };
    return inner;
}

void inner_start(const struct leg *leg)
{
    op_begin(&leg->network->inner, leg->network->inner.kind);
    leg->network->busy = IN_NODE;
}

void node_bcast(const struct leg *leg, int root, char *buffer, size_t bytes)
{
    struct op *inner = inner_call(leg, BCAST, root);
    inner->recv.first = (struct view){ buffer, bytes, NULL };
    inner->bytes = bytes;
    inner_start(leg);
}

void node_hand_over(const struct leg *leg, int from, int to, char *buffer, size_t bytes)
{
    const struct channel *channel = &leg->op->team->channel;
    if (from == to)
        return;
    struct op *inner = inner_call(leg, GATHERV, to);
    for (int rank = 0; rank < channel->size; rank++)
        leg->network->views[rank] = (struct view){ buffer, rank == from ? bytes : 0, NULL };
    inner->send.first = leg->network->views[channel->rank];
    inner->recv.each = leg->network->views;
    inner_start(leg);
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

void wire_start(const struct leg *leg)
{
    struct network *network = leg->network;
    const shmcoll_status status =
        network->transport->start(network->transport, &network->wire, network->may_wait);
    if (status)
        channel_break(&leg->op->team->channel, status);
    network->busy = ON_WIRE;
}

static struct leg leg_of(struct network *network, struct op *op, int lane)
{
    return (struct leg){ network,
                         op,
                         (network->segment + (size_t)lane) * network->piece,
                         displace(network->staging, lane * (ptrdiff_t)network->lane_bytes),
                         network_leader(network, lane),
                         lane == network->lane,
                         network->node == network->root_node };
}

/* In gatherv and scatterv a node learns its own ranks' sizes, and the root's node everyone's. */
static void learn_sizes(struct network *network, struct op *op)
{
    const struct leg leg = leg_of(network, op, 0);
    const bool scatters = op->kind == SCATTER || op->kind == SCATTERV;
    const struct blocks *all = scatters ? &op->send : &op->recv;
    const bool uneven = op->kind == GATHERV || op->kind == SCATTERV;
    if (network->phase == LEARN_ALL_SIZES) {
        if (uneven && leg.on_root_node)
            node_bcast(&leg, node_rank_of(network, op->root), (char *)network->sizes,
                       (size_t)network->size * sizeof(size_t));
        return;
    }
    const bool knows_all = op->kind == ALLGATHERV || (uneven && network->rank == op->root);
    for (int at = 0; at < network->size; at++)
        network->sizes[at] = knows_all ? block_of(all, network->line[at]).bytes : op->bytes;
    if (!uneven || leg.on_root_node)
        return;
    network->sizes[network->position[network->rank]] = (scatters ? op->recv : op->send).first.bytes;
    struct op *inner = inner_call(&leg, ALLGATHER, 0);
    inner->in_place = true;
    inner->bytes = sizeof(size_t);
    inner->recv = (struct blocks){ { (char *)&network->sizes[network->node_start[network->node]],
                                     sizeof(size_t), NULL },
                                   sizeof(size_t),
                                   NULL };
    inner_start(&leg);
}

static void plan(struct network *network, struct op *op)
{
    stages_of(op->kind)->plan(network, op);
    network->lane_bytes = round_up(network->lane_bytes, CACHE_LINE);
    const size_t bytes = network->lane_bytes * min_size(network->segments, (size_t)network->lanes);
    if (network->staging_bytes >= bytes)
        return;
    free(network->staging);
    network->staging = aligned_alloc(CACHE_LINE, bytes);
    network->staging_bytes = network->staging ? bytes : 0;
    if (!network->staging)
        channel_break(&op->team->channel, out_of_memory());
}

static void run(void (*stage)(const struct leg *), struct network *network, struct op *op, int lane)
{
    const struct leg leg = leg_of(network, op, lane);
    if (stage)
        stage(&leg);
}

/* Runs the next stage. False once there is none. */
static bool advance(struct network *network, struct op *op)
{
    const struct stages *stages = stages_of(op->kind);
    if (network->phase > PLAN && network->segment >= network->segments)
        return false;
    const int lanes = (int)min_size((size_t)network->lanes, network->segments - network->segment);
    const int turn = network->turn++;
    int turns = 1;
    switch (network->phase) {
    case PLAN: plan(network, op); break;
    case INWARD:
        turns = lanes;
        run(stages->to_leader, network, op, turn);
        break;
    case ACROSS:
        turns = 2;
        if (network->lane != NOBODY && network->lane < lanes)
            run(turn ? stages->among_leaders_again : stages->among_leaders, network, op,
                network->lane);
        break;
    case OUTWARD:
        turns = 2 * lanes;
        run(turn % 2 ? stages->deliver : stages->from_leader, network, op, turn / 2);
        break;
    default: learn_sizes(network, op);
    }
    if (network->turn == turns) {
        network->turn = 0;
        network->segment += network->phase == OUTWARD ? (size_t)lanes : 0;
        network->phase = network->phase == OUTWARD ? INWARD : network->phase + 1;
    }
    return true;
}

static bool is_idle(struct network *network, struct channel *channel)
{
    bool done = !channel->fault;
    if (done && network->busy == IN_NODE) {
        done = op_step(&network->inner);
    } else if (done && network->busy == ON_WIRE) {
        const shmcoll_status status = network->transport->test(network->transport, &done);
        if (status)
            channel_break(channel, status);
        done &= !status;
    }
    if (done)
        network->busy = IDLE;
    return done;
}

static bool network_step(struct op *op)
{
    while (is_idle(op->network, &op->team->channel))
        if (!advance(op->network, op))
            return true;
    return false;
}

void network_begin(struct network *network, struct op *op, bool may_wait)
{
    op->step = network_step;
    op->network = network;
    op->cursor.lent = false;
    network->may_wait = may_wait;
    network->busy = IDLE;
    network->phase = op->kind >= GATHER && op->kind <= ALLGATHERV ? LEARN_NODE_SIZES : PLAN;
    network->turn = 0;
    network->segment = 0;
    network->root_node = network_node_of(network, op->root);
}
