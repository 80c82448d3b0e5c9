#include "coll/slices.h"

/* One message holds a piece for every other rank, `stride` apart. We never stage our own. */
static bool send_slices(struct op *op, uint64_t round, size_t start, size_t stride)
{
    struct channel *channel = op_channel(op);
    const struct stage *stage = &op->team->stage;
    const unsigned others = stage->peers.count - 1u;
    if (others == 1) {
        const struct view *slice = &stage->slices[!stage->peers.self];
        return send_piece(op, round, &stage->peers, slice, min_size(start, slice->bytes),
                          piece_at(slice, start, stride), channel->signature,
                          !op->in_place || op->algorithm->flags & KEEPS_INPUT);
    }
    struct outgoing outgoing;
    if (!message_open(channel, round, others * stride, &stage->peers, &outgoing))
        return false;
    for (unsigned i = 0; i < others; i++) {
        const struct view *slice = &stage->slices[i + (i >= stage->peers.self)];
        read_piece(op, slice, start, piece_at(slice, start, stride), outgoing.bytes + i * stride);
    }
    message_post(channel, &outgoing, channel->signature);
    return true;
}

static bool fold_own_slice(struct op *op, uint64_t round, size_t start, size_t stride,
                           const struct view *result, bool staged, bool final)
{
    const struct stage *stage = &op->team->stage;
    const struct peers *peers = &stage->peers;
    const struct slot *slots[MAX_RADIX];
    if (!all_arrived(op, round, peers, (peers->count - 1u) * stride, slots))
        return false;
    const struct view *own = &stage->slices[peers->self];
    const size_t bytes = piece_at(own, start, stride);
    const char *inputs[MAX_RADIX];
    /* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): all_arrived has filled these slots */
    for (unsigned i = 0; i < peers->count; i++)
        inputs[i] = i == peers->self ? packed_piece(op, own, start, bytes)
                                     : channel_bytes(op_channel(op), slots[i]) +
                                           (peers->self - (unsigned)(i < peers->self)) * stride;
    /* NOLINTEND(clang-analyzer-core.CallAndMessage) */
    char *out = staged ? scratch_part(op, 1) : displace(result->base, (ptrdiff_t)start);
    fold_inputs(op, out, inputs, peers->count, bytes, final);
    release_all(op, round, peers, slots, bytes);
    if (staged)
        view_write(result, start, bytes, out);
    return true;
}

static size_t piece_limit(const struct op *op, size_t longest)
{
    const size_t others = op->team->stage.peers.count - 1u, chunk = op_channel(op)->chunk;
    if (longest * others <= chunk)
        return longest;
    const size_t lines = even_piece(longest, chunk / others / CACHE_LINE * CACHE_LINE);
    return lines / op->reducer.unit * op->reducer.unit;
}

bool fold_slices(struct op *op, uint64_t first_round, const struct view *result, bool staged,
                 bool final)
{
    struct position *in = &op->cursor.in, *out = &op->cursor.out;
    const size_t longest = longest_slice(&op->team->stage), piece = piece_limit(op, longest);
    do {
        /* One message ahead, so that the next is on its way while we fold. */
        while ((out->round == 0 || out->done < longest) && out->round <= in->round + 1 &&
               send_slices(op, first_round + out->round, out->done,
                           min_size(piece, longest - out->done))) {
            out->done += piece;
            out->round++;
        }
        if (out->round == in->round ||
            !fold_own_slice(op, first_round + in->round, in->done,
                            min_size(piece, longest - in->done), result, staged, final))
            return false;
        in->done += piece;
        in->round++;
    } while (in->done < longest);
    *in = *out = (struct position){};
    return true;
}
