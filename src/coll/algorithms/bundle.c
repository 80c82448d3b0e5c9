/*
 * Scatter and alltoall in one hop. A sender posts one message with a piece of every block, and each
 * rank picks out its own. In a scatterv the message begins with a table, and holds only the short
 * blocks; the long ones follow straight.
 */
#include "coll/algorithms/pairwise.h"

struct entry {
    uint64_t start, bytes;
};

static size_t pitch_of(const struct op *op)
{
    return op_channel(op)->chunk / (size_t)op_channel(op)->size;
}

static size_t piece_at(const struct op *op, size_t done)
{
    return min_size(op->piece, op->bytes - done);
}

static bool has_more(const struct op *op, const struct position *at)
{
    return at->round == 0 || at->done < op->bytes;
}

static bool post_pieces(struct op *op)
{
    struct channel *channel = op_channel(op);
    struct position *out = &op->cursor.out;
    const size_t bytes = piece_at(op, out->done);
    struct outgoing outgoing;
    if (!has_more(op, out) ||
        !message_open(channel, out->round, (size_t)channel->size * bytes, &everyone, &outgoing))
        return false;
    for (int rank = 0; rank < channel->size; rank++) {
        const struct view block = block_of(&op->send, rank), own = block_of(&op->recv, rank);
        if (rank != channel->rank)
            view_read(&block, out->done, bytes, outgoing.bytes + (size_t)rank * bytes);
        else if (!op->in_place)
            view_copy(&own, &block, out->done, bytes);
    }
    message_post(channel, &outgoing, channel->signature);
    *out = (struct position){ out->done + bytes, out->round + 1, 0 };
    return true;
}

static bool pick_piece(struct op *op, int peer)
{
    struct channel *channel = op_channel(op);
    const struct position *in = &op->cursor.in;
    const size_t bytes = piece_at(op, in->done);
    const struct view block = block_of(&op->recv, peer);
    const struct slot *slot = message_peek(channel, peer, in->round, channel->signature, 0);
    if (!slot)
        return false;
    view_write(&block, in->done, bytes,
               channel_bytes(channel, slot) + (size_t)channel->rank * bytes);
    message_release(channel, peer, slot, 0);
    return true;
}

static bool pick_round(struct op *op)
{
    struct channel *channel = op_channel(op);
    struct position *in = &op->cursor.in;
    const bool from_all = op->kind == ALLTOALL;
    if (!has_more(op, in) || (from_all && in->round == op->cursor.out.round))
        return false;
    for (; in->turn < (from_all ? channel->size - 1 : 1); in->turn++) {
        if (from_all && in->turn + 5 < channel->size)
            message_expect(channel, (channel->rank + in->turn + 5) % channel->size, in->round);
        if (!pick_piece(op, from_all ? (channel->rank + in->turn + 1) % channel->size : op->root))
            return false;
    }
    channel_consumed(channel, in->round);
    *in = (struct position){ in->done + piece_at(op, in->done), in->round + 1, 0 };
    return true;
}

static size_t longest_listed(const struct op *op)
{
    return pitch_of(op) - sizeof(struct entry);
}

static bool post_table(struct op *op)
{
    struct channel *channel = op_channel(op);
    size_t start = (size_t)channel->size * sizeof(struct entry), total = start;
    struct outgoing outgoing;
    for (int rank = 0; rank < channel->size; rank++)
        total += op->send.each[rank].bytes <= longest_listed(op) ? op->send.each[rank].bytes : 0;
    if (!message_open(channel, 0, total, &everyone, &outgoing))
        return false;
    for (int rank = 0; rank < channel->size; rank++) {
        const struct view *block = &op->send.each[rank];
        ((struct entry *)outgoing.bytes)[rank] = (struct entry){ start, block->bytes };
        if (block->bytes <= longest_listed(op)) {
            view_read(block, 0, block->bytes, outgoing.bytes + start);
            start += block->bytes;
        }
    }
    message_post(channel, &outgoing, channel->signature);
    return true;
}

static bool pick_from_table(struct op *op)
{
    struct channel *channel = op_channel(op);
    struct view *own = &op->recv.first;
    const struct slot *slot = message_peek(channel, op->root, 0, channel->signature, 0);
    if (!slot)
        return false;
    const char *bytes = channel_bytes(channel, slot);
    const struct entry entry = ((const struct entry *)bytes)[channel->rank];
    if (entry.bytes < own->bytes && channel->forgiving) {
        say_shorter_once(op->kind, channel->rank, entry.bytes, own->bytes);
        own->bytes = entry.bytes;
    }
    if (entry.bytes != own->bytes)
        channel_mismatch(channel, op->root, signature_resized(channel->signature, entry.bytes),
                         block_signature(op, own));
    else if (entry.bytes <= longest_listed(op))
        view_write(own, 0, entry.bytes, bytes + entry.start);
    message_release(channel, op->root, slot, 0);
    channel_consumed(channel, 0);
    return !channel->fault;
}

static bool bundle_step(struct op *op)
{
    const bool sends = op->kind == ALLTOALL || op_channel(op)->rank == op->root;
    const bool receives = op->kind == ALLTOALL || !sends;
    if (op->kind == SCATTERV) {
        if (op->cursor.phase == 0 && !(sends ? post_table(op) : pick_from_table(op)))
            return false;
        op->cursor.phase = 1;
        return fan_long_blocks(op, longest_listed(op) + 1, nullptr);
    }
    for (bool moved = true; moved;) {
        moved = sends && post_pieces(op);
        moved |= receives && pick_round(op);
    }
    return !has_more(op, receives ? &op->cursor.in : &op->cursor.out);
}

static struct sizes preferred(const struct op *op)
{
    const struct team *team = op->team;
    if (op->kind == ALLTOALL)
        return team->crowded && team->channel.size > 4 ? (struct sizes){ 0, 2 * pitch_of(op) }
                                                       : NEVER;
    const size_t ranks = (size_t)team->channel.size;
    return ranks > 8 ? (struct sizes){ 0, min_size(4 * KIB,
                                                   team->crowded ? SIZE_MAX : 256 * KIB / ranks) }
                     : NEVER;
}

static bool applies(const struct op *op)
{
    return pitch_of(op) > sizeof(struct entry);
}

static void plan(struct op *op)
{
    op->piece = even_piece(op->bytes, pitch_of(op));
}

const struct algorithm blocks_bundle = {
    .name = "bundle",
    .collectives = BIT(SCATTER) | BIT(SCATTERV) | BIT(ALLTOALL),
    .flags = MEETS_ALL | SENDS_TO_EACH,
    .chosen_for =
        "short blocks: in a scatter among more than 8 ranks, or where ranks outnumber CPUs",
    .preferred = preferred,
    .applies = applies,
    .plan = plan,
    .step = bundle_step,
};
