/*
 * Blocks that go straight from their owner to their one reader: gather, scatter and alltoall, in
 * all forms. A rank meets its partners in turns. In an alltoall both ends of a pair have the same
 * turn, and every rank has a different partner in it.
 */
#include "coll/moves.h"

enum {
    DENSE_EVERY = 1024, /* calls; see channel_scrub */
    LEAD = 2            /* pieces sent ahead of those received, so that buffers come back warm */
};

/* Odd, so that successive turns use different slots. */
#define TURN_ROUNDS (((uint64_t)1 << 30) + 3)

/* What this rank does in the call. */
struct role {
    bool all_to_all, is_root, skips_empty;
    int send_end, recv_end;
};

INLINE int partner(const struct op *op, struct role role, int turn)
{
    const struct channel *channel = op_channel(op);
    if (!role.all_to_all)
        return role.is_root ? turn : op->root;
    return turn >= channel->rank ? turn - channel->rank : turn - channel->rank + channel->size;
}

/* The piece of a block that a position has reached. */
struct transfer {
    int peer;
    struct view block;
    size_t bytes;
    uint64_t round;
};

/* Moves past turns with nothing to transfer. False if no turn is left. */
INLINE bool next_transfer(const struct op *op, struct role role, const struct blocks *blocks,
                          struct position *at, int end, struct transfer *transfer)
{
    const struct channel *channel = op_channel(op);
    for (; at->turn < end; at->turn++) {
        transfer->peer = partner(op, role, at->turn);
        if (transfer->peer == channel->rank)
            continue;
        transfer->block = block_of(blocks, transfer->peer);
        if (role.skips_empty && transfer->block.bytes == 0)
            continue;
        const size_t piece = role.all_to_all ? even_piece(transfer->block.bytes, channel->chunk)
                                             : pipeline_piece(op->team, transfer->block.bytes);
        transfer->bytes = min_size(transfer->block.bytes - at->done, piece);
        transfer->round = (uint64_t)at->turn * TURN_ROUNDS + at->round;
        return true;
    }
    return false;
}

INLINE void advance(struct position *at, const struct transfer *transfer)
{
    at->done += transfer->bytes;
    at->round++;
    if (at->done == transfer->block.bytes)
        *at = (struct position){ 0, 0, at->turn + 1 };
}

INLINE bool send_next(struct op *op, struct role role)
{
    struct position *out = &op->cursor.out, *in = &op->cursor.in;
    struct transfer next;
    struct peers reader;
    if (!next_transfer(op, role, &op->send, out, role.send_end, &next) ||
        (role.all_to_all && out->turn == in->turn && out->round >= in->round + LEAD) ||
        !send_piece(op, next.round, one_peer(&reader, next.peer), &next.block, out->done,
                    next.bytes, block_signature(op, &next.block),
                    !(role.all_to_all && op->in_place)))
        return false;
    advance(out, &next);
    return true;
}

INLINE bool receive_next(struct op *op, struct role role)
{
    struct position *out = &op->cursor.out, *in = &op->cursor.in;
    struct transfer next;
    if (!next_transfer(op, role, &op->recv, in, role.recv_end, &next))
        return false;
    const bool overwrites_unsent =
        role.all_to_all && op->in_place &&
        (out->turn < in->turn || (out->turn == in->turn && out->round <= in->round));
    if (in->turn + 4 < role.recv_end)
        channel_expect(op_channel(op), partner(op, role, in->turn + 4),
                       (uint64_t)(in->turn + 4) * TURN_ROUNDS);
    if (overwrites_unsent || !receive_piece(op, next.round, next.peer, &next.block, in->done,
                                            next.bytes, block_signature(op, &next.block)))
        return false;
    channel_consumed(op_channel(op), next.round);
    advance(in, &next);
    return true;
}

INLINE bool copy_own(struct op *op, struct role role)
{
    if (op->in_place || !(role.all_to_all || role.is_root))
        return false;
    const struct view from = block_of(&op->send, op_channel(op)->rank);
    const struct view to = block_of(&op->recv, op_channel(op)->rank);
    return copy_own_chunk(op, &to, &from);
}

/* Our own block is copied while there is nothing else to do. */
INLINE bool exchange(struct op *op, struct role role)
{
    struct cursor *cursor = &op->cursor;
    for (bool moved = true; moved;) {
        const int receiving_in = cursor->in.turn;
        moved = role.send_end && send_next(op, role);
        moved |= role.recv_end && receive_next(op, role);
        moved = moved || copy_own(op, role) || cursor->in.turn != receiving_in;
    }
    return cursor->out.turn >= role.send_end && cursor->in.turn >= role.recv_end;
}

static bool alltoall_step(struct op *op)
{
    const struct channel *channel = op_channel(op);
    const bool skips_empty = op->kind != ALLTOALL && channel->calls % DENSE_EVERY;
    return exchange(op, (struct role){ true, false, skips_empty, channel->size, channel->size });
}

/* A rank's one turn with the root is numbered by the rank. */
INLINE bool meet_root(struct op *op, bool sends)
{
    const int rank = op_channel(op)->rank;
    struct position *at = sends ? &op->cursor.out : &op->cursor.in;
    const struct role role = { false, false, false, rank + 1, rank + 1 };
    at->turn = rank;
    while (sends ? send_next(op, role) : receive_next(op, role))
        if (at->turn > rank)
            return true;
    return false;
}

static bool gather_step(struct op *op)
{
    const struct channel *channel = op_channel(op);
    return channel->rank == op->root
               ? exchange(op, (struct role){ false, true, false, 0, channel->size })
               : meet_root(op, true);
}

static bool scatter_step(struct op *op)
{
    const struct channel *channel = op_channel(op);
    return channel->rank == op->root
               ? exchange(op, (struct role){ false, true, false, channel->size, 0 })
               : meet_root(op, false);
}

const struct algorithm gather_direct = {
    .name = "direct",
    .collectives = BIT(GATHER) | BIT(GATHERV),
    .flags = TAKES_SHORTER,
    .chosen_for = "all other calls",
    .step = gather_step,
};

const struct algorithm scatter_direct = {
    .name = "direct",
    .collectives = BIT(SCATTER) | BIT(SCATTERV),
    .flags = TAKES_SHORTER,
    .chosen_for = "all other calls",
    .step = scatter_step,
};

const struct algorithm alltoall_pairwise = {
    .name = "pairwise",
    .collectives = BIT(ALLTOALL) | BIT(ALLTOALLV) | BIT(ALLTOALLW),
    .flags = TAKES_SHORTER | MEETS_ALL,
    .chosen_for = "all other calls",
    .step = alltoall_step,
};
