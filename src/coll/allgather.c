/* Every rank posts its block once, a chunk a round, and reads all the others'. */
#include "coll/moves.h"

enum { LEAD = 2 };

static const struct peers everyone = { EVERYONE, NOT_LISTED, { 0 } };

INLINE bool has_round(const struct view *block, const struct position *at)
{
    return at->round == 0 || at->done < block->bytes;
}

INLINE bool send_next(struct op *op, const struct view *own)
{
    struct position *out = &op->cursor.out;
    const size_t chunk = op_channel(op)->chunk;
    if (!has_round(own, out) ||
        (op->cursor.phase == 0 && out->round >= op->cursor.in.round + LEAD) ||
        !send_piece(op, out->round, &everyone, own, out->done,
                    min_size(own->bytes - out->done, chunk), block_signature(op, own), true))
        return false;
    *out = (struct position){ out->done + chunk, out->round + 1, 0 };
    return true;
}

INLINE int rank_after(const struct channel *channel, int distance)
{
    const int rank = channel->rank + distance;
    return rank < channel->size ? rank : rank - channel->size;
}

/* Reads one round. cursor.done tracks the longest block; phase 1 means that none has more. */
INLINE bool receive_round(struct op *op)
{
    struct channel *channel = op_channel(op);
    struct position *in = &op->cursor.in;
    if (op->cursor.phase)
        return false;
    for (; in->turn + 1 < channel->size; in->turn++) {
        const int peer = rank_after(channel, in->turn + 1);
        const struct view block = block_of(&op->recv, peer);
        if (in->turn + 5 < channel->size)
            channel_expect(channel, rank_after(channel, in->turn + 5), in->round);
        if (has_round(&block, in) &&
            !receive_piece(op, in->round, peer, &block, in->done,
                           min_size(block.bytes - in->done, channel->chunk),
                           block_signature(op, &block)))
            return false;
        op->cursor.done = max_size(op->cursor.done, block.bytes);
    }
    channel_consumed(channel, in->round);
    *in = (struct position){ in->done + channel->chunk, in->round + 1, 0 };
    op->cursor.phase = in->done >= op->cursor.done;
    return true;
}

bool allgather_step(struct op *op)
{
    const struct view place = block_of(&op->recv, op_channel(op)->rank);
    const struct view *own = op->in_place ? &place : &op->send.first;
    for (bool moved = true; moved;) {
        moved = send_next(op, own);
        if (moved && !op->in_place)
            copy_own_chunk(op, &place, own); /* while it is still in the cache */
        moved |= receive_round(op);
    }
    return op->cursor.phase && !has_round(own, &op->cursor.out);
}
