/*
 * Gather, scatter and allgather over the tree. A message bundles one piece of every block of a
 * subtree, in the tree's order.
 */
#include "coll/moves.h"

static size_t current_bytes(const struct op *op)
{
    return min_size(op->piece, op->bytes - op->cursor.done);
}

static bool finish_piece(struct op *op)
{
    op->cursor.done += current_bytes(op);
    op->cursor.in.round += 2;
    op->cursor.phase = 0;
    return op->cursor.done == op->bytes;
}

static size_t subtree_size(const struct route *route)
{
    return (size_t)(route->start[route->family.count] - route->start[0]);
}

static void unbundle(const struct op *op, const char *bundle, int first, int end)
{
    const size_t bytes = current_bytes(op);
    for (int at = first; at < end; at++, bundle += bytes) {
        const struct view block = block_of(&op->recv, op->tree->order[at]);
        view_write(&block, op->cursor.done, bytes, bundle);
    }
}

static bool gather_up(struct op *op)
{
    struct channel *channel = op_channel(op);
    const struct route *route = op->route;
    const struct peers *family = &route->family;
    const size_t bytes = current_bytes(op), start = op->cursor.done;
    const uint64_t round = op->cursor.in.round;
    const bool is_root = route->parent == NOBODY;
    const struct slot *slots[MAX_PEERS];
    struct peers parent;
    struct outgoing outgoing;
    if (!all_arrived(op, round, family, bytes, slots) ||
        (!is_root && !message_open(channel, round, subtree_size(route) * bytes,
                                   one_peer(&parent, route->parent), &outgoing)))
        return false;

    const struct view own = op->in_place ? block_of(&op->recv, channel->rank) : op->send.first;
    for (unsigned i = 0; i < family->count; i++) {
        const int first = route->start[i], end = route->start[i + 1];
        char *to = is_root ? nullptr : outgoing.bytes + (size_t)(first - route->start[0]) * bytes;
        if (i != family->self) {
            if (is_root)
                unbundle(op, channel_bytes(channel, slots[i]), first, end);
            else
                copy_bytes(to, channel_bytes(channel, slots[i]), (size_t)(end - first) * bytes);
            message_release(channel, family->rank[i], slots[i], (size_t)(end - first) * bytes);
        } else if (!is_root) {
            view_read(&own, start, bytes, to);
        } else if (!op->in_place) {
            const struct view place = block_of(&op->recv, channel->rank);
            view_copy(&place, &own, start, bytes);
        }
    }
    channel_consumed(channel, round);
    if (!is_root)
        message_post(channel, &outgoing, channel->signature);
    return true;
}

static bool send_from_root(struct op *op, uint64_t round, const struct blocks *blocks)
{
    struct channel *channel = op_channel(op);
    const size_t bytes = current_bytes(op);
    struct outgoing outgoing;
    if (!message_open(channel, round, (size_t)channel->size * bytes, &op->route->family, &outgoing))
        return false;
    for (int at = 0; at < channel->size; at++) {
        const struct view block = block_of(blocks, op->tree->order[at]);
        view_read(&block, op->cursor.done, bytes, outgoing.bytes + (size_t)at * bytes);
    }
    message_post(channel, &outgoing, channel->signature);
    if (op->kind == SCATTER && !op->in_place) {
        const struct view own = block_of(blocks, channel->rank);
        view_copy(&op->recv.first, &own, op->cursor.done, bytes);
    }
    return true;
}

/* A scatter passes on the subtree's part of the parent's bundle, an allgather all of it. */
static bool spread_down(struct op *op)
{
    struct channel *channel = op_channel(op);
    const struct route *route = op->route;
    const bool scatters = op->kind == SCATTER;
    const uint64_t round = op->cursor.in.round + 1;
    if (route->parent == NOBODY)
        return send_from_root(op, round, scatters ? &op->send : &op->recv);
    const struct slot *slot = message_peek(channel, route->parent, round, channel->signature, 0);
    if (!slot)
        return false;
    const size_t bytes = current_bytes(op);
    const size_t blocks = scatters ? subtree_size(route) : (size_t)channel->size;
    const size_t skipped = scatters ? (size_t)(route->start[0] - route->parent_start) : 0;
    const char *bundle = channel_bytes(channel, slot) + skipped * bytes;
    if (route_has_children(route) && !send_bytes(op, round, &route->family, bundle, blocks * bytes))
        return false;
    if (scatters)
        view_write(&op->recv.first, op->cursor.done, bytes,
                   bundle + (size_t)(route->start[route->family.self] - route->start[0]) * bytes);
    else
        unbundle(op, bundle, 0, channel->size);
    message_release(channel, route->parent, slot, blocks * bytes);
    channel_consumed(channel, round);
    return true;
}

static bool bundle_step(struct op *op)
{
    do {
        if (op->kind != SCATTER && op->cursor.phase == 0 && !gather_up(op))
            return false;
        op->cursor.phase = 1;
        if (op->kind != GATHER && !spread_down(op))
            return false;
    } while (!finish_piece(op));
    return true;
}

/* Short blocks ride the tree together. In an allgather the misses on all ranks' slots overlap. */
static struct sizes preferred(const struct op *op)
{
    const struct team *team = op->team;
    if (team->always_tree)
        return ALWAYS;
    return team->tree.flat || (op->kind == ALLGATHER && !team->crowded)
               ? NEVER
               : (struct sizes){ 0,
                                 min_size(3 * CACHE_LINE, 32 * KIB / (size_t)team->channel.size) };
}

static void plan(struct op *op)
{
    op->route = tree_route(op->tree, op->root);
    op->piece = op_channel(op)->chunk / (size_t)op_channel(op)->size;
}

const struct algorithm blocks_tree = {
    .name = "tree",
    .collectives = BIT(GATHER) | BIT(SCATTER) | BIT(ALLGATHER),
    .chosen_for = "short blocks among more than SHMCOLL_RADIX ranks; in an allgather, only if they "
                  "outnumber CPUs",
    .preferred = preferred,
    .plan = plan,
    .step = bundle_step,
};
