/*
 * Large reductions, a piece at a time, with every rank doing an equal share.
 *
 * 1. In each stage a few ranks cut their common range into slices and fold one each. Neighbours
 *    in the tree's order meet first, so most bytes stay within a cache and operands keep order.
 * 2. The stages then run backwards to share the folded slices: with all, or towards the root.
 *
 * The stages' radixes multiply to the `core`, the largest such number within the team's size.
 * The few ranks beyond it pair up with a neighbour in stage 0, which takes their whole range.
 */
#include "coll/slices.h"

enum { STAGE_ROUNDS = 35 }; /* odd, and more than any stage needs */

enum { MAX_STAGES = 12 };

struct butterfly {
    int stages, paired, radix[MAX_STAGES];
    struct span range[MAX_STAGES + 1]; /* what this rank holds of the piece as a stage begins */
    const char *source;
    bool takes_part; /* in the present phase */
    int collector;
};
static_assert(sizeof(struct butterfly) <= ALGORITHM_STATE_BYTES, "it must fit team->state");

static struct butterfly *state_of(const struct op *op)
{
    return op->team->state;
}

/* This rank's place in one stage. */
struct seat {
    bool takes_part;
    int collector; /* the index of the rank that is on the way to the root, or NOBODY */
};

static bool factorise(struct butterfly *butterfly, int core, int radix)
{
    butterfly->stages = 1;
    while (core > 1) {
        int factor = radix;
        while (core % factor)
            factor--;
        if (factor == 1)
            return false;
        butterfly->radix[butterfly->stages++] = factor;
        core /= factor;
    }
    return true;
}

static void plan_stages(struct butterfly *butterfly, const struct tree *tree)
{
    int core = tree->size;
    while (!factorise(butterfly, core, tree->radix))
        core--;
    butterfly->paired = 2 * (tree->size - core);
}

static int core_index(const struct butterfly *butterfly, int position)
{
    return position < butterfly->paired ? position / 2 : position - butterfly->paired / 2;
}

static struct seat seat_in_pair(const struct op *op, bool sharing)
{
    const struct tree *tree = op->tree;
    const int position = tree->position[tree->rank], root = tree->position[op->root];
    struct peers *peers = &op->team->stage.peers;
    if (position >= state_of(op)->paired)
        return (struct seat){ false, NOBODY };
    *peers = (struct peers){ 2,
                             position & 1,
                             { tree->order[position & ~1], tree->order[position | 1] } };
    if (op->kind != REDUCE)
        return (struct seat){ true, NOBODY };
    return (struct seat){ !sharing || position / 2 == root / 2, root & 1 };
}

/* Fills in team->stage.peers. */
static struct seat take_seat(const struct op *op, int stage, bool sharing)
{
    if (stage == 0)
        return seat_in_pair(op, sharing);
    const struct butterfly *butterfly = state_of(op);
    const struct tree *tree = op->tree;
    const int position = tree->position[tree->rank], radix = butterfly->radix[stage];
    const int index = core_index(butterfly, position);
    const int root = core_index(butterfly, tree->position[op->root]);
    int stride = 1;
    for (int earlier = 1; earlier < stage; earlier++)
        stride *= butterfly->radix[earlier];

    struct peers *peers = &op->team->stage.peers;
    peers->count = (uint16_t)radix;
    peers->self = (uint16_t)(index / stride % radix);
    for (int i = 0; i < radix; i++) {
        const int other = index + (i - peers->self) * stride, pairs = butterfly->paired / 2;
        peers->rank[i] = tree->order[other < pairs ? 2 * other : other + pairs];
    }
    const bool in_core = position >= butterfly->paired || position % 2 == 0;
    if (op->kind != REDUCE)
        return (struct seat){ in_core, NOBODY };
    const bool still_holds = index / stride / radix == root / stride / radix;
    return (struct seat){ in_core && (!sharing || still_holds), root / stride % radix };
}

/* Cuts the stage's range of the piece at `base`, and returns where our slice begins. */
static size_t cut_slices(const struct op *op, int stage, const char *base)
{
    const struct span range = state_of(op)->range[stage];
    struct stage *current = &op->team->stage;
    const size_t parts = current->peers.count, unit = op->reducer.unit;
    const size_t even = round_up((range.bytes + parts - 1) / parts, CACHE_LINE);
    const size_t share = stage == 0 ? range.bytes : round_up(even, unit);
    for (size_t i = 0; i < parts; i++) {
        const size_t start = min_size(i * share, range.bytes);
        current->slices[i] = plain_view(displace(base, (ptrdiff_t)(range.start + start)),
                                        min_size(share, range.bytes - start));
    }
    return range.start + min_size(current->peers.self * share, range.bytes);
}

static bool share_slices(struct op *op, uint64_t first_round, int collector)
{
    struct channel *channel = op_channel(op);
    const struct stage *stage = &op->team->stage;
    const struct peers *peers = &stage->peers;
    struct position *in = &op->cursor.in, *out = &op->cursor.out;
    const struct view *own = &stage->slices[peers->self];
    const size_t to_send = collector == peers->self ? 0 : own->bytes;
    const size_t chunk = even_piece(longest_slice(stage), channel->chunk);
    const size_t to_read =
        collector == NOBODY || collector == peers->self ? longest_slice(stage) : 0;
    struct peers one;
    const struct peers *readers =
        collector == NOBODY ? peers : one_peer(&one, peers->rank[collector]);

    for (bool moved = true; out->done < to_send || in->done < to_read;) {
        if (!moved)
            return false;
        moved = out->done < to_send && (in->done >= to_read || out->round <= in->round + 1) &&
                send_piece(op, first_round + out->round, readers, own, out->done,
                           piece_at(own, out->done, chunk), channel->signature, true);
        if (moved)
            *out = (struct position){ out->done + chunk, out->round + 1, 0 };
        for (; in->done < to_read && in->turn < peers->count; in->turn++) {
            const struct view *slice = &stage->slices[in->turn];
            const size_t bytes = in->turn == peers->self ? 0 : piece_at(slice, in->done, chunk);
            if (bytes && !receive_piece(op, first_round + in->round, peers->rank[in->turn], slice,
                                        in->done, bytes, channel->signature))
                break;
        }
        if (in->turn == peers->count) {
            channel_consumed(channel, first_round + in->round);
            *in = (struct position){ in->done + chunk, in->round + 1, 0 };
            moved = true;
        }
    }
    *in = *out = (struct position){};
    return true;
}

static void enter_phase(struct op *op, int stage, bool sharing)
{
    struct butterfly *butterfly = state_of(op);
    const struct seat seat = take_seat(op, stage, sharing);
    butterfly->takes_part = seat.takes_part;
    butterfly->collector = seat.collector;
    if (sharing) {
        if (seat.takes_part)
            cut_slices(op, stage, current_result(op));
        return;
    }
    if (stage == 0) {
        butterfly->range[0] = (struct span){ 0, current_bytes(op) };
        butterfly->source = current_operand(op);
    }
    butterfly->range[stage + 1] = butterfly->range[stage];
    if (seat.takes_part) {
        const struct stage *current = &op->team->stage;
        const size_t start = cut_slices(op, stage, butterfly->source);
        butterfly->range[stage + 1] =
            (struct span){ start, current->slices[current->peers.self].bytes };
        butterfly->source = current_result(op);
    }
}

static bool run_phase(struct op *op, int stage, bool sharing)
{
    const struct butterfly *butterfly = state_of(op);
    const uint64_t phases = op->cursor.done / op->piece * 2 * (uint64_t)butterfly->stages;
    const uint64_t first_round = (phases + op->cursor.phase / 2) * STAGE_ROUNDS;
    if (sharing)
        return share_slices(op, first_round, butterfly->collector);
    const struct span own = butterfly->range[stage + 1];
    const struct view result =
        plain_view(displace(current_result(op), (ptrdiff_t)own.start), own.bytes);
    return fold_slices(op, first_round, &result, false, stage == butterfly->stages - 1);
}

/* cursor.phase is twice the phase, plus one once that has been entered. */
static bool butterfly_step(struct op *op)
{
    struct butterfly *butterfly = state_of(op);
    struct cursor *cursor = &op->cursor;
    do {
        for (; (int)cursor->phase < 4 * butterfly->stages; cursor->phase++) {
            const int phase = (int)cursor->phase / 2;
            const bool sharing = phase >= butterfly->stages;
            const int stage = sharing ? 2 * butterfly->stages - 1 - phase : phase;
            if (cursor->phase % 2 == 0)
                enter_phase(op, stage, sharing);
            else if (butterfly->takes_part && !run_phase(op, stage, sharing))
                return false;
        }
    } while (!finish_piece(op));
    return true;
}

/* The root of a few ranks folds as fast as they supply it. A crowd pays for each stage in turns. */
static struct sizes preferred(const struct op *op)
{
    const struct team *team = op->team;
    if (op->kind != REDUCE)
        return (struct sizes){ team->slice_from, SIZE_MAX };
    if (team->channel.size <= 3 || team->always_tree)
        return NEVER;
    return (struct sizes){
        max_size(team->slice_from, team->crowded * (4 * team->channel.chunk + 1)), SIZE_MAX
    };
}

static void plan(struct op *op)
{
    const struct team *team = op->team;
    op->staged_result =
        is_reduce_scatter(op->kind) || (op->kind == REDUCE && op->root != team->channel.rank);
    plan_reduction(op, team->tree.flat, SLICED_CHUNKS * team->channel.chunk);
    plan_stages(state_of(op), op->tree);
}

const struct algorithm rabenseifner = {
    .name = "rabenseifner",
    .collectives = BIT(REDUCE) | BIT(ALLREDUCE) | BIT(REDUCE_SCATTER) | BIT(REDUCE_SCATTER_BLOCK),
    .flags = KEEPS_INPUT,
    .chosen_for = "vectors from SHMCOLL_SLICE_FROM",
    .preferred = preferred,
    .applies = operands_can_be_sliced,
    .plan = plan,
    .step = butterfly_step,
};
