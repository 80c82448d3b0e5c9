/*
 * Blocks that go straight from their owner to their one reader: gather, scatter and alltoall, in
 * all forms. A rank meets its partners in turns. In an alltoall both ends of a pair have the same
 * turn, and every rank has a different partner in it.
 */
#include "coll/algorithms/pairwise.h"

enum { LEAD = 2 }; /* pieces sent ahead of those received, so that buffers come back warm */
constexpr size_t SHORT_BLOCK = 2 * KIB;

/* What this rank does in the call. */
struct role {
    bool all_to_all, is_root;
    size_t least;
    int send_end, recv_end;
    const bool *moved;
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
        if (transfer->block.bytes < role.least || (role.moved && role.moved[transfer->peer]))
            continue;
        const size_t piece = role.all_to_all || channel->size > FEW_RANKS
                                 ? even_piece(transfer->block.bytes, piece_among_all(op->team))
                                 : pipeline_piece(op->team, transfer->block.bytes);
        transfer->bytes = min_size(transfer->block.bytes - at->done, piece);
        transfer->round = first_round_of(at->turn) + at->round;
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
    op->cursor.last_was_short = next.block.bytes <= SHORT_BLOCK || op->team->crowded;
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
        message_expect(op_channel(op), partner(op, role, in->turn + 4),
                       first_round_of(in->turn + 4));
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
        const int sending_in = cursor->out.turn;
        moved = role.send_end && send_next(op, role);
        /* Short blocks all go out first, so that the misses on those coming in overlap. */
        if (moved && cursor->out.turn != sending_in && cursor->out.turn < role.send_end &&
            cursor->out.turn - cursor->in.turn < RING - 1 && cursor->last_was_short)
            continue;
        moved |= role.recv_end && receive_next(op, role);
        moved = moved || copy_own(op, role) || cursor->in.turn != receiving_in;
    }
    return cursor->out.turn >= role.send_end && cursor->in.turn >= role.recv_end;
}

bool exchange_long_blocks(struct op *op, size_t least)
{
    const int size = op_channel(op)->size;
    return exchange(op, (struct role){ true, false, least, size, size, nullptr });
}

static bool alltoall_step(struct op *op)
{
    return exchange_long_blocks(op, op->kind != ALLTOALL && op_channel(op)->calls % DENSE_EVERY);
}

/* A rank's one turn with the root is numbered by the rank. */
INLINE bool meet_root(struct op *op, bool sends)
{
    const int rank = op_channel(op)->rank;
    struct position *at = sends ? &op->cursor.out : &op->cursor.in;
    const struct role role = { false, false, 0, rank + 1, rank + 1, nullptr };
    at->turn = rank;
    while (sends ? send_next(op, role) : receive_next(op, role))
        if (at->turn > rank)
            return true;
    return false;
}

INLINE bool fan(struct op *op, bool gathers, size_t least, const bool *moved)
{
    const int size = op_channel(op)->size;
    if (op_channel(op)->rank == op->root)
        return exchange(
            op, (struct role){ false, true, least, gathers ? 0 : size, gathers ? size : 0, moved });
    return (gathers ? op->send.first : op->recv.first).bytes < least || meet_root(op, gathers);
}

bool fan_long_blocks(struct op *op, size_t least, const bool *moved)
{
    return fan(op, is_gather(op->kind), least, moved);
}

static bool gather_step(struct op *op)
{
    return fan(op, true, 0, nullptr);
}

static bool scatter_step(struct op *op)
{
    return fan(op, false, 0, nullptr);
}

const struct algorithm gather_direct = {
    .name = "direct",
    .collectives = BIT(GATHER) | BIT(GATHERV),
    .flags = SENDS_TO_EACH | TAKES_SHORTER,
    .chosen_for = "all other calls",
    .step = gather_step,
};

const struct algorithm scatter_direct = {
    .name = "direct",
    .collectives = BIT(SCATTER) | BIT(SCATTERV),
    .flags = SENDS_TO_EACH | TAKES_SHORTER,
    .chosen_for = "all other calls",
    .step = scatter_step,
};

const struct algorithm alltoall_pairwise = {
    .name = "pairwise",
    .collectives = BIT(ALLTOALL) | BIT(ALLTOALLV) | BIT(ALLTOALLW),
    .flags = SENDS_TO_EACH | TAKES_SHORTER | MEETS_ALL,
    .chosen_for = "all other calls",
    .step = alltoall_step,
};
