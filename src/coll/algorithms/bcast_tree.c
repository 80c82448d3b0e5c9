#include "coll/moves.h"

static bool relay(struct op *op, uint64_t round, size_t start, size_t bytes)
{
    struct channel *channel = op_channel(op);
    const struct route *route = op->route;
    const struct slot *slot =
        message_peek(channel, route->parent, round, channel->signature, bytes);
    if (!slot)
        return false;
    const char *arrived = channel_bytes(channel, slot);
    if (route_has_children(route) && !send_bytes(op, round, &route->family, arrived, bytes))
        return false;
    deliver_piece(op, &op->recv.first, start, bytes, arrived, errand_from(slot));
    message_release(channel, route->parent, slot, bytes);
    channel_consumed(channel, round);
    return true;
}

/* Forwards each piece from the parent to the children as soon as it arrives. */
static bool bcast_step(struct op *op)
{
    struct position *at = &op->cursor.in;
    do {
        const size_t bytes = min_size(op->piece, op->bytes - at->done);
        if (op->route->parent == NOBODY
                ? !send_piece(op, at->round, &op->route->family, &op->recv.first, at->done, bytes,
                              op_channel(op)->signature, true)
                : !relay(op, at->round, at->done, bytes))
            return false;
        at->done += bytes;
        at->round++;
    } while (at->done < op->bytes);
    return true;
}

static void plan(struct op *op)
{
    op->route = tree_route(op->tree, op->root);
    op->piece = pipeline_piece(op->team, op->bytes);
}

const struct algorithm bcast_tree = {
    .name = "tree",
    .collectives = BIT(BCAST),
    .flags = TAKES_SHORTER,
    .chosen_for = "every call",
    .plan = plan,
    .step = bcast_step,
};
