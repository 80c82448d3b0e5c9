/* Gather, allgather and scatter across nodes. Staging holds the ranks' pieces in line order. */
#include "coll/stages.h"

static size_t piece_of(const struct leg *leg, int position)
{
    return piece_bytes(leg, leg->network->sizes[position]);
}

static size_t bytes_between(const struct leg *leg, int first, int end)
{
    size_t bytes = 0;
    for (int at = first; at < end; at++)
        bytes += piece_of(leg, at);
    return bytes;
}

size_t piece_offset(const struct leg *leg, int position)
{
    return bytes_between(leg, 0, position);
}

void node_move_pieces(const struct leg *leg, enum collective kind, char *buffer)
{
    const struct network *network = leg->network;
    const struct channel *channel = &leg->op->team->channel;
    const int first = network->node_start[network->node];
    buffer += piece_offset(leg, first);
    for (int rank = 0; rank < channel->size; buffer += network->views[rank++].bytes)
        network->views[rank] = (struct view){ buffer, piece_of(leg, first + rank), NULL };
    struct op *inner = inner_call(leg, kind, leg->leader);
    inner->in_place = leg->leads;
    (kind == GATHERV ? &inner->recv : &inner->send)->each = network->views;
    (kind == GATHERV ? &inner->send : &inner->recv)->first = network->views[channel->rank];
    inner_start(leg);
}

void wire_move_pieces(const struct leg *leg, enum collective kind, char *buffer)
{
    const struct network *network = leg->network;
    struct wire_call *wire = wire_call(leg, kind == ALLGATHERV ? kind : ALLTOALLV, buffer, buffer);
    const bool has_all = kind == ALLGATHERV || leg->on_root_node;
    const struct ranges *ranges = (kind == SCATTERV) == has_all ? &wire->send : &wire->recv;
    int start = 0;
    for (int node = 0; node < network->nodes; node++) {
        const int bytes =
            (int)bytes_between(leg, network->node_start[node], network->node_start[node + 1]);
        if (kind == ALLGATHERV || (node != network->node) == has_all) {
            ranges->bytes[has_all ? node : network->root_node] = bytes;
            ranges->start[has_all ? node : network->root_node] = start;
        }
        start += bytes;
    }
    wire_start(leg);
}

/* Nodes may see different numbers of segments, but each pair agrees on those it exchanges. */
static void plan(struct network *network, struct op *op)
{
    size_t longest = 0;
    (void)op;
    network->piece = max_size(CACHE_LINE, 4 * SEGMENT_BYTES / (size_t)network->size);
    network->lane_bytes = CACHE_LINE;
    for (int at = 0; at < network->size; at++) {
        longest = max_size(longest, network->sizes[at]);
        network->lane_bytes += min_size(network->sizes[at], network->piece);
    }
    network->segments = count_segments(longest, network->piece);
}

/* Copies the pieces of the ranks at [first, end) between staging and the caller's blocks. */
static void stage_pieces(const struct leg *leg, const struct blocks *blocks, int first, int end,
                         bool inward)
{
    char *staged = leg->buffer + piece_offset(leg, first);
    for (int at = first; at < end; staged += piece_of(leg, at++)) {
        const struct view block = block_of(blocks, leg->network->line[at]);
        if (inward)
            view_read(&block, leg->start, piece_of(leg, at), staged);
        else if (!leg->op->in_place || leg->network->line[at] != leg->network->rank)
            view_write(&block, leg->start, piece_of(leg, at), staged);
    }
}

static bool is_allgather(const struct leg *leg)
{
    return leg->op->kind >= ALLGATHER;
}

static void collect_in_node(const struct leg *leg)
{
    const int own = leg->network->position[leg->network->rank];
    stage_pieces(leg, leg->op->in_place ? &leg->op->recv : &leg->op->send, own, own + 1, true);
    node_move_pieces(leg, GATHERV, leg->buffer);
}

static void collect_across(const struct leg *leg)
{
    wire_move_pieces(leg, is_allgather(leg) ? ALLGATHERV : GATHERV, leg->buffer);
}

static void pass_collection_on(const struct leg *leg)
{
    const size_t bytes = piece_offset(leg, leg->network->size);
    if (is_allgather(leg))
        node_bcast(leg, leg->leader, leg->buffer, bytes);
    else if (leg->on_root_node)
        node_hand_over(leg, leg->leader, node_rank_of(leg->network, leg->op->root), leg->buffer,
                       bytes);
}

static void deliver_collection(const struct leg *leg)
{
    if (is_allgather(leg) || leg->network->rank == leg->op->root)
        stage_pieces(leg, &leg->op->recv, 0, leg->network->size, false);
}

static void give_to_leader(const struct leg *leg)
{
    const struct network *network = leg->network;
    if (network->rank == leg->op->root)
        stage_pieces(leg, &leg->op->send, 0, network->size, true);
    if (leg->on_root_node)
        node_hand_over(leg, node_rank_of(network, leg->op->root), leg->leader, leg->buffer,
                       piece_offset(leg, network->size));
}

static void deal_across(const struct leg *leg)
{
    wire_move_pieces(leg, SCATTERV, leg->buffer);
}

static void deal_in_node(const struct leg *leg)
{
    node_move_pieces(leg, SCATTERV, leg->buffer);
}

static void deliver_share(const struct leg *leg)
{
    const int own = leg->network->position[leg->network->rank];
    stage_pieces(leg, &leg->op->recv, own, own + 1, false);
}

const struct stages gather_stages = { collect_in_node,    collect_across,     NULL,
                                      pass_collection_on, deliver_collection, plan };
const struct stages scatter_stages = { give_to_leader, deal_across,   NULL,
                                       deal_in_node,   deliver_share, plan };
