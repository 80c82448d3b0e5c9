/* The one driver of calls across nodes. */
#include "hier/schedule.h"
#include "hier/staging.h"

static const struct schedule *schedule_of(const struct op *op)
{
    return (const struct schedule *)op->algorithm;
}

static size_t depth_of(const struct network *network)
{
    return 2 * (size_t)network->lanes;
}

static struct leg *leg_of(struct network *network, size_t piece)
{
    return &network->legs[piece % depth_of(network)];
}

char *leg_take(struct leg *leg, int index, size_t bytes)
{
    if (!(leg->buffers[index] = staging_take(bytes)))
        channel_break(&leg->op->team->channel,
                      fail(SHMCOLL_ERR_MEMORY, "rank %d ran out of memory", leg->network->rank));
    return leg->buffers[index];
}

int leg_leader_of(const struct leg *leg, int node)
{
    const struct network *network = leg->network;
    if ((network->root_leads || leg->index == 0) && collective_has_root(leg->op->kind) &&
        node == network->root_node)
        return leg->op->root;
    return leg->map->leaders[node * leg->map->lanes + (int)(leg->index % (size_t)network->lanes)];
}

static void begin_leg(struct network *network, struct op *op, size_t piece)
{
    struct leg *leg = leg_of(network, piece);
    *leg = (struct leg){ network, op, &network->wire, network->map, .index = piece };
    const int leader = leg_leader_of(leg, network->node);
    leg->leader = node_rank(network->map, leader);
    leg->leads = leader == network->rank;
    leg->on_root_node = network->node == network->root_node;
}

static void end_leg(struct leg *leg)
{
    for (int i = 0; i < LEG_BUFFERS; i++)
        if (leg->buffers[i])
            staging_give_back(leg->buffers[i]);
}

struct op *inner_call(const struct leg *leg, enum collective kind, int root, size_t bytes)
{
    struct op *inner = &leg->network->inner;
    *inner = (struct op){ .team = leg->op->team, .kind = kind, .root = root, .bytes = bytes };
    return inner;
}

/* It is signed as the whole call is, so that a mismatch names what the program did. */
void inner_start(const struct leg *leg)
{
    struct network *network = leg->network;
    op_begin_signed(&network->inner, network->inner.kind, network->wire.signature);
    network->progress.in_node = true;
}

void node_bcast(const struct leg *leg, int root, char *buffer, size_t bytes)
{
    inner_call(leg, BCAST, root, bytes)->recv.first = (struct view){ buffer, bytes, nullptr };
    inner_start(leg);
}

void node_fan(const struct leg *leg, enum collective kind, int root, size_t bytes, struct view own,
              bool in_place)
{
    struct op *inner = inner_call(leg, kind, root, bytes);
    inner->in_place = in_place;
    (is_scatter(kind) ? &inner->send : &inner->recv)->each = leg->network->views;
    (is_scatter(kind) ? &inner->recv : &inner->send)->first = own;
    inner_start(leg);
}

void plan_pieces(struct network *network, size_t longest, size_t limit, size_t unit)
{
    network->piece_bytes = max_size(1, even_piece(longest, max_size(limit, 1)) / unit) * unit;
    network->pieces = max_size(1, (longest + network->piece_bytes - 1) / network->piece_bytes);
    network->lanes = network->map->lanes;
}

/* Runs the next step of a list. False once the list has ended, and then starts it over. */
static bool run_step(step_function *const *steps, unsigned *next, struct leg *leg)
{
    if (!steps[*next]) {
        *next = 0;
        return false;
    }
    steps[(*next)++](leg);
    return true;
}

/* All ranks of a node take the same turns: a new piece while there is room, or else the oldest. */
static bool advance_in_node(struct network *network, struct op *op)
{
    const struct schedule *schedule = schedule_of(op);
    struct progress *at = &network->progress;
    if (at->entering && at->ready < at->begun) {
        at->ready += !run_step(schedule->inward, &at->node_step, leg_of(network, at->ready));
    } else if (at->entering) {
        at->entering = run_step(schedule->beside, &at->node_step, leg_of(network, at->begun - 1));
    } else if (!at->node_step &&
               at->begun < min_size(network->pieces, at->ended + depth_of(network))) {
        begin_leg(network, op, at->begun++);
        at->entering = true;
    } else if (at->ended == at->crossed) {
        return false;
    } else if (!run_step(schedule->outward, &at->node_step, leg_of(network, at->ended))) {
        end_leg(leg_of(network, at->ended++));
    }
    return true;
}

static bool advance_across(struct network *network, struct op *op)
{
    struct progress *at = &network->progress;
    struct channel *channel = &op->team->channel;
    const uint64_t moves = network->wire.moves;
    const bool is_idle = at->crossed == at->ready || wire_advance(&network->wire);
    channel->moves += network->wire.moves - moves;
    if (network->wire.status)
        channel_break(channel, network->wire.status);
    if (!is_idle || at->crossed == at->ready)
        return false;
    at->crossed += !run_step(schedule_of(op)->across, &at->wire_step, leg_of(network, at->crossed));
    return true;
}

static void end_call(struct network *network, struct op *op)
{
    staging_give_back(network->wire.user_scratch);
    network->wire.user_scratch = nullptr;
    store_relaxed(&op->team->channel.board->across, 0);
}

/* The wire goes first, so that it is busy during the node's work. */
bool schedule_step(struct op *op)
{
    struct network *network = op->network;
    struct progress *at = &network->progress;
    const struct channel *channel = &op->team->channel;
    for (bool wire_may_move = true; !channel->fault && at->ended < network->pieces;) {
        if (wire_may_move && advance_across(network, op))
            continue;
        const size_t ready = at->ready;
        const bool was_in_node = at->in_node;
        if (channel->fault || (at->in_node ? (at->in_node = !op_step(&network->inner))
                                           : !advance_in_node(network, op)))
            return false;
        wire_may_move = was_in_node || at->ready != ready;
    }
    if (channel->fault)
        return false;
    end_call(network, op);
    return true;
}

void network_begin(struct network *network, struct op *op)
{
    const uint64_t signature = op_signature(op, op->kind);
    op->network = network;
    op->cursor.lent = false;
    network->root_node = network->map->node_of[op->root];
    network->root_leads = true;
    network->pieces = 1;
    network->lanes = 1;
    network->progress = (struct progress){};
    wire_begin_call(&network->wire, op, signature,
                    collective_has_root(op->kind) || is_scan(op->kind) ||
                        (is_alltoall(op->kind) && is_irregular(op->kind)));
    store_relaxed(&op->team->channel.board->across, signature | 1);
    op->algorithm = selection_pick(&network->selection, op, op->kind);
    op->step = schedule_step;
    if (is_reduction(op->kind))
        op_widen(op);
    if (is_reduction(op->kind) && !op->reducer.kernel &&
        !(network->wire.user_scratch = staging_take(reducer_plan(&op->reducer))))
        channel_break(&op->team->channel, out_of_memory());
    if (op->algorithm->plan)
        op->algorithm->plan(op);
}

void network_abandon(struct network *network)
{
    wire_abandon(&network->wire);
    for (struct progress *at = &network->progress; at->ended < at->begun; at->ended++)
        end_leg(leg_of(network, at->ended));
    staging_give_back(network->wire.user_scratch);
    network->wire.user_scratch = nullptr;
}
