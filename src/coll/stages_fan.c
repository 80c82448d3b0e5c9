/*
 * Gather and scatter across nodes. The root's node uses shared memory alone. Each other node's
 * small blocks travel as one bundle, between its leader and the root. A large block goes straight
 * between its owner and the root, in pieces, since a leader would only add copies.
 *
 * Between any two ranks the bundle goes first and then the pieces, so messages need no names.
 */
#include "coll/stages.h"

#define BUNDLE_BYTES (4 * SEGMENT_BYTES)
#define LARGEST_BUNDLED (8 * KIB) /* beyond it, a bundle's rendezvous costs what it saves */

enum phase { TELL_SIZES, LAY_OUT, IN_THE_NODE, NODE_DONE };

static bool scatters(const struct op *op)
{
    return is_scatter(op->kind);
}

static bool is_bundled(const struct network *network, int node, size_t bytes)
{
    return bytes <=
           min_size(LARGEST_BUNDLED, BUNDLE_BYTES / (size_t)network_node_size(network, node));
}

static bool is_root(const struct network *network, const struct op *op)
{
    return network->rank == op->root;
}

/* Whether this rank sends its node's bundle to the root, or receives it from there. */
static bool carries_bundle(const struct network *network)
{
    return network->node != network->root_node && node_rank_of(network, network->rank) == 0;
}

static struct view own_block(const struct op *op)
{
    return scatters(op) ? op->recv.first : op->send.first;
}

/* The block of the rank at a place in the line. Only the root knows any but its own. */
static struct view block_at(const struct network *network, const struct op *op, int at)
{
    if (!is_root(network, op))
        return own_block(op);
    return block_of(scatters(op) ? &op->send : &op->recv, network->line[at]);
}

static bool sends(const struct network *network, const struct op *op)
{
    return is_root(network, op) == scatters(op);
}

/* The node's own call. `own` is this rank's side, and network->views the other. */
static void start_in_node(struct network *network, struct op *op, int root, struct view own)
{
    struct op *inner = inner_call(network, op, op->kind, root);
    inner->bytes = op->bytes;
    inner->in_place = op->in_place;
    (scatters(op) ? &inner->send : &inner->recv)->each = network->views;
    (scatters(op) ? &inner->recv : &inner->send)->first = own;
    inner_start(network);
}

static void meet_root_in_node(struct network *network, struct op *op)
{
    const int first = network->node_start[network->node];
    for (int rank = 0; is_root(network, op) && rank < op->team->channel.size; rank++)
        network->views[rank] = block_at(network, op, first + rank);
    start_in_node(network, op, node_rank_of(network, op->root), own_block(op));
}

static void tell_sizes(struct network *network, struct op *op)
{
    network->sizes[0] = own_block(op).bytes;
    struct op *inner = inner_call(network, op, GATHER, 0);
    inner->bytes = sizeof(size_t);
    inner->in_place = carries_bundle(network);
    inner->send.first = inner->recv.first =
        (struct view){ (char *)network->sizes, sizeof(size_t), NULL };
    inner->recv.stride = sizeof(size_t);
    inner_start(network);
}

static void lay_out_bundle(struct network *network, const struct op *op)
{
    for (int rank = 0; carries_bundle(network) && rank < op->team->channel.size; rank++) {
        const size_t size = is_irregular(op->kind) ? network->sizes[rank] : op->bytes;
        const size_t bytes = is_bundled(network, network->node, size) ? size : 0;
        network->views[rank] = (struct view){ network->staging + network->fan.bundle, bytes, NULL };
        network->fan.bundle += bytes;
    }
}

static void meet_leader(struct network *network, struct op *op)
{
    const bool bundled = is_bundled(network, network->node, own_block(op).bytes);
    if (bundled || is_irregular(op->kind))
        start_in_node(network, op, 0, bundled ? own_block(op) : (struct view){ 0 });
}

/* Starts this rank's next call within its node. False if there is none, or not yet. */
static bool advance_in_node(struct network *network, struct op *op)
{
    struct fan *fan = &network->fan;
    const bool remote = network->node != network->root_node;
    if (fan->phase == NODE_DONE ||
        (fan->phase == IN_THE_NODE && scatters(op) && fan->bundle && !fan->batches_done))
        return false;
    if (fan->phase == TELL_SIZES && remote && is_irregular(op->kind))
        tell_sizes(network, op);
    else if (fan->phase == LAY_OUT)
        lay_out_bundle(network, op);
    else if (fan->phase == IN_THE_NODE)
        (remote ? meet_leader : meet_root_in_node)(network, op);
    fan->phase++;
    return true;
}

/* At the root: sizes a node's bundle and, given its `bytes`, copies it from or to the blocks. */
static size_t visit_bundle(const struct network *network, const struct op *op, int node,
                           char *bytes)
{
    size_t total = 0;
    for (int at = network->node_start[node]; at < network->node_start[node + 1]; at++) {
        const struct view block = block_at(network, op, at);
        if (!is_bundled(network, node, block.bytes))
            continue;
        if (bytes && scatters(op))
            view_read(&block, 0, block.bytes, bytes + total);
        else if (bytes)
            view_write(&block, 0, block.bytes, bytes + total);
        total += block.bytes;
    }
    return total;
}

/* Packs a staged message before it is sent, or unpacks it once it has come. */
static void convert(const struct network *network, const struct op *op,
                    const struct fan_message *message)
{
    if (message->node != NOBODY)
        visit_bundle(network, op, message->node, message->wire.bytes);
    else if (message->block.shape && sends(network, op))
        view_read(&message->block, message->start, message->wire.count, message->wire.bytes);
    else if (message->block.shape)
        view_write(&message->block, message->start, message->wire.count, message->wire.bytes);
}

/* Posts a message as part of the batch, unless that is full. Without bytes it gets staging. */
static bool post(struct network *network, struct op *op, struct fan_message message)
{
    struct fan *fan = &network->fan;
    const size_t staged = message.wire.bytes ? 0 : message.wire.count;
    if (fan->posted == WIRE_BATCH || fan->staged + staged > BUNDLE_BYTES || op->team->channel.fault)
        return false;
    if (staged)
        message.wire.bytes = network->staging + BUNDLE_BYTES + fan->staged;
    fan->staged += staged;
    if (sends(network, op))
        convert(network, op, &message);
    fan->batch[fan->posted++] = message;
    wire_started(network, op,
                 network->transport->post(network->transport, message.wire, sends(network, op)));
    return true;
}

static bool post_bundles(struct network *network, struct op *op)
{
    struct fan *fan = &network->fan;
    for (; fan->node < network->nodes; fan->node++) {
        struct fan_message message = { .wire = { op->root, network->staging, fan->bundle },
                                       .node = NOBODY };
        if (!is_root(network, op)) {
            fan->node = network->nodes - 1;
        } else if (fan->node != network->root_node) {
            message.wire =
                (struct wire_message){ network->line[network->node_start[fan->node]], NULL,
                                       visit_bundle(network, op, fan->node, NULL) };
            message.node = fan->node;
        }
        if (message.wire.count && !post(network, op, message))
            return false;
    }
    return true;
}

/* Posts one piece of every large block, noting in fan->goes_on whether any has more. */
static bool post_round(struct network *network, struct op *op)
{
    struct fan *fan = &network->fan;
    const int own = network->position[network->rank];
    for (; fan->turn < (is_root(network, op) ? network->size : 1); fan->turn++) {
        const int at = is_root(network, op) ? fan->turn : own;
        const struct view block = block_at(network, op, at);
        if (block.bytes <= fan->start)
            continue;
        const int node = network_node_of(network, network->line[at]);
        if (node == network->root_node || is_bundled(network, node, block.bytes))
            continue;
        const struct wire_message wire = { is_root(network, op) ? network->line[at] : op->root,
                                           block.shape ? NULL : block.base + fan->start,
                                           min_size(block.bytes - fan->start, BUNDLE_BYTES) };
        if (!post(network, op, (struct fan_message){ wire, NOBODY, block, fan->start }))
            return false;
        fan->goes_on |= block.bytes > fan->start + wire.count;
    }
    return true;
}

/* Ends the batch that has completed and posts the next. False if there is none, or not yet. */
static bool advance_on_wire(struct network *network, struct op *op)
{
    struct fan *fan = &network->fan;
    const bool had_batch = fan->posted;
    for (int i = 0; i < fan->posted && !sends(network, op); i++)
        convert(network, op, &fan->batch[i]);
    fan->batches_done += had_batch;
    fan->posted = 0;
    fan->staged = 0;
    const bool bundle_is_ready =
        fan->phase > LAY_OUT &&
        (scatters(op) || !fan->bundle || (fan->phase == NODE_DONE && !network->in_node));
    if (fan->wire_done || (carries_bundle(network) && !bundle_is_ready))
        return had_batch;
    /* Our node's ranks wait for the bundle, so it does not share a batch with our own pieces. */
    if (!post_bundles(network, op) || (fan->bundle && fan->posted && scatters(op)))
        return true;
    while (!fan->wire_done && post_round(network, op)) {
        fan->wire_done = !fan->goes_on;
        fan->goes_on = false;
        fan->turn = 0;
        fan->start += BUNDLE_BYTES;
    }
    return true;
}

static bool fan_step(struct op *op)
{
    return network_drive(op, advance_in_node, advance_on_wire);
}

void fan_begin(struct network *network, struct op *op)
{
    op->step = fan_step;
    memset(&network->fan, 0, offsetof(struct fan, batch));
    if (is_root(network, op) || network->node != network->root_node)
        network_reserve(network, op, 2 * BUNDLE_BYTES);
}
