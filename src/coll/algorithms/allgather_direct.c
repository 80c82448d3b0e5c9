/* Every rank posts its block once, a chunk a round, and reads all the others'. */
#include "coll/moves.h"

enum { LEAD = 2 };

/* What a block sends in a round. An empty block still has round 0. */
INLINE bool piece_in(const struct op *op, const struct view *block, uint64_t round,
                     struct span *piece)
{
    const size_t bytes = even_piece(block->bytes, piece_among_all(op->team));
    *piece = (struct span){ round * bytes, min_size(block->bytes - round * bytes, bytes) };
    return round == 0 || piece->start < block->bytes;
}

/* Our own place is filled while the piece is still in the cache. */
INLINE bool send_next(struct op *op, const struct view *own, const struct view *place)
{
    struct position *out = &op->cursor.out;
    struct span piece;
    if (op->cursor.sent_all ||
        (!op->cursor.received_all && out->round >= op->cursor.in.round + LEAD) ||
        !piece_in(op, own, out->round, &piece) ||
        !send_piece(op, out->round, &everyone, own, piece.start, piece.bytes,
                    block_signature(op, own), true))
        return false;
    if (!op->in_place)
        view_copy(place, own, piece.start, piece.bytes);
    out->round++;
    op->cursor.sent_all = piece.start + piece.bytes == own->bytes;
    return true;
}

INLINE int rank_after(const struct channel *channel, int distance)
{
    const int rank = channel->rank + distance;
    return rank < channel->size ? rank : rank - channel->size;
}

/* Reads one round, adding up in cursor.in.done what later rounds will bring. */
INLINE bool receive_round(struct op *op)
{
    struct channel *channel = op_channel(op);
    struct position *in = &op->cursor.in;
    if (op->cursor.received_all)
        return false;
    for (; in->turn + 1 < channel->size; in->turn++) {
        const int peer = rank_after(channel, in->turn + 1);
        const struct view block = block_of(&op->recv, peer);
        if (in->turn + 5 < channel->size)
            message_expect(channel, rank_after(channel, in->turn + 5), in->round);
        struct span piece;
        if (!piece_in(op, &block, in->round, &piece))
            continue;
        if (!receive_piece(op, in->round, peer, &block, piece.start, piece.bytes,
                           block_signature(op, &block)))
            return false;
        in->done += block.bytes - piece.start - piece.bytes;
    }
    channel_consumed(channel, in->round);
    op->cursor.received_all = in->done == 0;
    *in = (struct position){ 0, in->round + 1, 0 };
    return true;
}

static bool allgather_step(struct op *op)
{
    const struct view place = block_of(&op->recv, op_channel(op)->rank);
    const struct view *own = op->in_place ? &place : &op->send.first;
    for (bool moved = true; moved;) {
        moved = send_next(op, own, &place);
        moved |= receive_round(op);
    }
    return op->cursor.received_all && op->cursor.sent_all;
}

const struct algorithm allgather_direct = {
    .name = "direct",
    .collectives = BIT(ALLGATHER) | BIT(ALLGATHERV),
    .flags = TAKES_SHORTER | MEETS_ALL,
    .chosen_for = "all other calls",
    .step = allgather_step,
};
