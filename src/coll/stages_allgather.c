/* Allgather across nodes. Staging holds the ranks' pieces in line order. */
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

void node_gather_pieces(const struct leg *leg, char *buffer)
{
    const struct network *network = leg->network;
    const struct channel *channel = &leg->op->team->channel;
    const int first = network->node_start[network->node];
    buffer += piece_offset(leg, first);
    for (int rank = 0; rank < channel->size; buffer += network->views[rank++].bytes)
        network->views[rank] = (struct view){ buffer, piece_of(leg, first + rank), NULL };
    struct op *inner = inner_call(leg->network, leg->op, GATHERV, leg->leader);
    inner->in_place = leg->leads;
    inner->recv.each = network->views;
    inner->send.first = network->views[channel->rank];
    inner_start(leg->network);
}

void wire_gather_pieces(const struct leg *leg, bool to_all, char *buffer)
{
    const struct network *network = leg->network;
    struct wire_call *wire = wire_call(leg, to_all ? ALLGATHERV : ALLTOALLV, buffer, buffer);
    const bool has_all = to_all || leg->on_root_node;
    const struct ranges *ranges = has_all ? &wire->recv : &wire->send;
    int start = 0;
    for (int node = 0; node < network->nodes; node++) {
        const int bytes =
            (int)bytes_between(leg, network->node_start[node], network->node_start[node + 1]);
        if (to_all || (node != network->node) == has_all) {
            ranges->bytes[has_all ? node : network->root_node] = bytes;
            ranges->start[has_all ? node : network->root_node] = start;
        }
        start += bytes;
    }
    wire_start(leg);
}

static size_t segment_bytes(const struct network *network, size_t piece)
{
    size_t bytes = 0;
    for (int at = 0; at < network->size; at++)
        bytes += min_size(network->sizes[at], piece);
    return bytes;
}

/* Where only a few blocks are long, their pieces grow to fill a segment. */
static void plan(struct network *network, struct op *op)
{
    const size_t most = 4 * SEGMENT_BYTES;
    size_t longest = 0, piece = max_size(CACHE_LINE, most / (size_t)network->size);
    for (int at = 0; at < network->size; at++) {
        network->sizes[at] = block_of(&op->recv, network->line[at]).bytes;
        longest = max_size(longest, network->sizes[at]);
    }
    while (piece < longest && segment_bytes(network, 2 * piece) <= most)
        piece *= 2;
    network->piece = piece;
    network->lane_bytes = segment_bytes(network, piece) + CACHE_LINE;
    network->segments = count_segments(longest, piece);
}

static void collect_in_node(const struct leg *leg)
{
    const struct op *op = leg->op;
    const int at = leg->network->position[leg->network->rank];
    const struct view own = op->in_place ? block_of(&op->recv, leg->network->rank) : op->send.first;
    view_read(&own, leg->start, piece_of(leg, at), leg->buffer + piece_offset(leg, at));
    node_gather_pieces(leg, leg->buffer);
}

static void collect_across(const struct leg *leg)
{
    wire_gather_pieces(leg, true, leg->buffer);
}

static void pass_collection_on(const struct leg *leg)
{
    node_bcast(leg, leg->leader, leg->buffer, piece_offset(leg, leg->network->size));
}

static void deliver(const struct leg *leg)
{
    const struct network *network = leg->network;
    const char *staged = leg->buffer;
    for (int at = 0; at < network->size; staged += piece_of(leg, at++)) {
        const struct view block = block_of(&leg->op->recv, network->line[at]);
        if (!leg->op->in_place || network->line[at] != network->rank)
            view_write(&block, leg->start, piece_of(leg, at), staged);
    }
}

const struct stages allgather_stages = {
    .to_leader = collect_in_node,
    .among_leaders = collect_across,
    .from_leader = pass_collection_on,
    .deliver = deliver,
    .plan = plan,
};
