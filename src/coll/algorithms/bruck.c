/*
 * Bruck's alltoall in two rounds, with the square root of the ranks as its radix. Cell i is the
 * block for the rank i places on. It first goes i % radix places, and then the rest of the way.
 *
 * In v forms a cell begins with its length. A long block's cell is empty, and it follows straight.
 */
#include "coll/algorithms/pairwise.h"

typedef uint16_t cell_length;
enum { TOO_LONG = UINT16_MAX, LONGEST_CELL = 256, MOST_RADIX = 32 };
enum phase { FIRST_HOP, SECOND_HOP, LONG_BLOCKS };
static_assert(MOST_RADIX * MOST_RADIX >= SHMCOLL_MAX_RANKS &&
                  2 * MOST_RADIX <= PAIRWISE_FIRST_ROUND,
              "both hops fit the rounds before the long blocks'");

struct bruck {
    int radix;
    size_t header, longest, pitch; /* of a cell; the last in the scratch */
};

/* The cells of one message. */
struct cells {
    int first, end, stride;
};

static const struct bruck *state_of(const struct op *op)
{
    return op->team->state;
}

static int radix_for(int size)
{
    int radix = 1;
    while (radix * radix < size)
        radix++;
    return radix;
}

static size_t longest_cell(const struct team *team)
{
    return team->channel.chunk / (size_t)radix_for(team->channel.size) - sizeof(cell_length);
}

static int rank_at(const struct op *op, int distance)
{
    const struct channel *channel = op_channel(op);
    const int rank = channel->rank + distance;
    return rank < 0 ? rank + channel->size : rank < channel->size ? rank : rank - channel->size;
}

static struct cells cells_of(const struct op *op, int digit)
{
    const int radix = state_of(op)->radix, size = op_channel(op)->size;
    if (op->cursor.phase == FIRST_HOP)
        return (struct cells){ digit, size, radix };
    return (struct cells){ digit * radix,
                           (int)min_size((size_t)(digit + 1) * (size_t)radix, (size_t)size), 1 };
}

static char *scratch_cell(const struct op *op, int cell)
{
    return op->team->scratch + (size_t)cell * state_of(op)->pitch;
}

static size_t length_in(const struct op *op, const char *cell)
{
    cell_length length;
    if (!state_of(op)->header)
        return op->bytes;
    memcpy(&length, cell, sizeof length);
    return length;
}

static size_t cell_bytes(const struct op *op, size_t length)
{
    return state_of(op)->header + (length == TOO_LONG ? 0 : length);
}

static size_t own_length(const struct op *op, int cell)
{
    const size_t bytes = block_of(&op->send, rank_at(op, cell)).bytes;
    return bytes <= state_of(op)->longest ? bytes : TOO_LONG;
}

static size_t pack_own(const struct op *op, int cell, char *to)
{
    const struct view block = block_of(&op->send, rank_at(op, cell));
    const size_t length = own_length(op, cell), header = state_of(op)->header;
    if (header)
        memcpy(to, &(cell_length){ (cell_length)length }, sizeof(cell_length));
    view_read(&block, 0, cell_bytes(op, length) - header, to + header);
    return cell_bytes(op, length);
}

static size_t copy_cell(const struct op *op, char *to, const char *from)
{
    const size_t bytes = cell_bytes(op, length_in(op, from));
    copy_bytes(to, from, bytes);
    return bytes;
}

static size_t deliver_cell(const struct op *op, int cell, const char *from)
{
    struct channel *channel = op_channel(op);
    const int sender = rank_at(op, -cell);
    const struct view block = block_of(&op->recv, sender);
    const size_t length = length_in(op, from), longest = state_of(op)->longest;
    const size_t sent = length == TOO_LONG ? max_size(block.bytes, longest + 1) : length;
    const bool is_shorter = sent < block.bytes && channel->forgiving &&
                            (block.bytes <= longest || !is_irregular(op->kind));
    if (sent != block.bytes && !is_shorter)
        channel_mismatch(channel, sender, signature_resized(channel->signature, sent),
                         block_signature(op, &block));
    else if (length != TOO_LONG)
        view_write(&block, 0, length, from + state_of(op)->header);
    return cell_bytes(op, length);
}

static uint64_t round_of(const struct op *op, int digit)
{
    return op->cursor.phase * (uint64_t)(state_of(op)->radix - 1) + (uint64_t)digit - 1;
}

static bool send_cells(struct op *op, int digit)
{
    const struct cells cells = cells_of(op, digit);
    const bool are_own = op->cursor.phase == FIRST_HOP;
    struct peers reader;
    struct outgoing outgoing;
    size_t bytes = 0;
    for (int cell = cells.first; cell < cells.end; cell += cells.stride)
        bytes +=
            cell_bytes(op, are_own ? own_length(op, cell) : length_in(op, scratch_cell(op, cell)));
    if (!message_open_for(op_channel(op), round_of(op, digit), bytes, 0, FLOW_TO_EACH,
                          one_peer(&reader, rank_at(op, cells.first)), &outgoing))
        return false;
    char *to = outgoing.bytes;
    for (int cell = cells.first; cell < cells.end; cell += cells.stride)
        to += are_own ? pack_own(op, cell, to) : copy_cell(op, to, scratch_cell(op, cell));
    message_post(op_channel(op), &outgoing, op_channel(op)->signature);
    return true;
}

static bool receive_cells(struct op *op, int digit)
{
    struct channel *channel = op_channel(op);
    const struct cells cells = cells_of(op, digit);
    const int peer = rank_at(op, -cells.first);
    const struct slot *slot = message_peek(channel, peer, round_of(op, digit), channel->signature,
                                           op->bytes * (size_t)state_of(op)->radix);
    if (!slot)
        return false;
    const char *from = channel_bytes(channel, slot);
    for (int cell = cells.first; cell < cells.end; cell += cells.stride)
        from += op->cursor.phase == FIRST_HOP ? copy_cell(op, scratch_cell(op, cell), from)
                                              : deliver_cell(op, cell, from);
    message_release(channel, peer, slot, 0);
    channel_consumed(channel, round_of(op, digit));
    return true;
}

/* All posts go first, as far as slots allow. Digit 0 stays here. */
static bool hop(struct op *op)
{
    struct position *in = &op->cursor.in, *out = &op->cursor.out;
    const int radix = state_of(op)->radix, size = op_channel(op)->size;
    const int others = (op->cursor.phase == FIRST_HOP ? radix : (size + radix - 1) / radix) - 1;
    for (bool moved = true; moved && (in->turn < others || out->turn < others);) {
        const int before = in->turn + out->turn;
        while (out->turn < others && send_cells(op, out->turn + 1))
            out->turn++;
        for (int digit = in->turn + 1; digit <= others; digit++)
            message_expect(op_channel(op), rank_at(op, -cells_of(op, digit).first),
                           round_of(op, digit));
        while (in->turn < others && receive_cells(op, in->turn + 1))
            in->turn++;
        moved = in->turn + out->turn != before;
    }
    if (in->turn < others || out->turn < others)
        return false;
    *in = *out = (struct position){};
    return true;
}

static bool bruck_step(struct op *op)
{
    const int radix = state_of(op)->radix;
    if (op->cursor.phase == FIRST_HOP) {
        if (!hop(op))
            return false;
        for (int cell = radix; cell < op_channel(op)->size; cell += radix)
            pack_own(op, cell, scratch_cell(op, cell));
        for (int cell = 1; cell < radix; cell++)
            deliver_cell(op, cell, scratch_cell(op, cell));
        op->cursor.phase = SECOND_HOP;
    }
    if (op->cursor.phase == SECOND_HOP && !hop(op))
        return false;
    op->cursor.phase = LONG_BLOCKS;
    if (is_irregular(op->kind))
        return exchange_long_blocks(op, state_of(op)->longest + 1);
    const struct view from = block_of(&op->send, op_channel(op)->rank);
    const struct view to = block_of(&op->recv, op_channel(op)->rank);
    view_copy(&to, &from, 0, op->bytes);
    return true;
}

static struct sizes preferred(const struct op *op)
{
    const struct team *team = op->team;
    if (team->channel.size <= (team->crowded ? RING : FEW_RANKS))
        return NEVER;
    return (struct sizes){ 0, LONGEST_CELL };
}

static bool applies(const struct op *op)
{
    return op->bytes <= min_size(longest_cell(op->team), TOO_LONG - 1);
}

static void plan(struct op *op)
{
    struct bruck *bruck = op->team->state;
    const bool varies = is_irregular(op->kind);
    bruck->radix = radix_for(op_channel(op)->size);
    bruck->header = varies ? sizeof(cell_length) : 0;
    bruck->longest = varies ? min_size(LONGEST_CELL, longest_cell(op->team)) : op->bytes;
    bruck->pitch = bruck->header + bruck->longest;
    if (!team_reserve_scratch(op->team, (size_t)op_channel(op)->size * bruck->pitch + 1))
        op->step = failed_step;
}

const struct algorithm alltoall_bruck = {
    .name = "bruck",
    .collectives = BIT(ALLTOALL) | BIT(ALLTOALLV) | BIT(ALLTOALLW),
    .flags = SENDS_TO_EACH,
    .chosen_for = "blocks up to 256 B, among more than 16 ranks",
    .preferred = preferred,
    .applies = applies,
    .plan = plan,
    .step = bruck_step,
};
