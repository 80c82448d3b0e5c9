/*
 * Long reductions and scans among any number of ranks, a piece at a time. In each phase a rank
 * posts one message, from which each of its readers takes the part that it needs.
 *
 * 1. To its squad, its operand. Each member folds one slice.
 * 2. To the owners of its slice's shares, that slice. Each owner folds its share over the squads,
 *    which ends a reduce_scatter.
 * 3. To the holders of its share, the result; in a scan, what comes before each squad.
 * 4. To its squad, its slice of the result; in a scan, of each member's.
 *
 * So only a slice's worth of bytes crosses between caches, once in each direction.
 */
#include "coll/fold.h"
#include "coll/squads.h"

enum phase { OPERANDS, PARTIALS, SHARES, SLICES, PHASES };
enum { SLICE_ROOM = 1, SHARE_ROOM = 3 }; /* in chunks; a scan keeps one for each member or squad */

struct two_level {
    struct squads squads;
    int position, member, members;
    struct peers squad, owners, holders; /* of our slice's shares, and of our share */
    int first_share, root_squad;
    size_t longest; /* of a reduce_scatter's blocks, or the vector's length */
    bool posted;
};
static_assert(sizeof(struct two_level) <= ALGORITHM_STATE_BYTES, "it must fit team->state");

static struct two_level *state_of(const struct op *op)
{
    return op->team->state;
}

static char *room(const struct op *op, size_t index)
{
    return scratch_part(op, 1) + index * op_channel(op)->chunk;
}

static size_t piece_bytes(const struct op *op)
{
    return min_size(op->piece, state_of(op)->longest - op->cursor.done);
}

/* A reduce_scatter's piece is a share of each block, all padded to the same length. */
static size_t share_offset(const struct op *op, int share)
{
    const size_t unit = op->reducer.unit;
    if (is_reduce_scatter(op->kind))
        return (size_t)share * piece_bytes(op);
    return piece_bytes(op) / unit * (size_t)share / (size_t)op->tree->size * unit;
}

static struct span shares_span(const struct op *op, int first, int end)
{
    return (struct span){ share_offset(op, first),
                          share_offset(op, end) - share_offset(op, first) };
}

static struct span slice_of(const struct op *op, int squad, int member)
{
    const struct squads *squads = &state_of(op)->squads;
    return shares_span(op, slice_start(squads, squad, member),
                       slice_start(squads, squad, member + 1));
}

static struct span own_slice(const struct op *op)
{
    return slice_of(op, state_of(op)->squads.own, state_of(op)->member);
}

static struct span share_of(const struct op *op, int share)
{
    return shares_span(op, share, share + 1);
}

static uint64_t round_now(const struct op *op)
{
    return op->cursor.in.round + op->cursor.phase;
}

static bool post(struct op *op, const struct peers *readers, const char *bytes, size_t count)
{
    struct two_level *state = state_of(op);
    if (!state->posted && count_others(op_channel(op), readers) &&
        !send_bytes(op, round_now(op), readers, bytes, count))
        return false;
    return state->posted = true;
}

/* Finds the phase's messages, with `own` standing for ours. */
static bool collect(struct op *op, const struct peers *peers, const char *own,
                    const struct slot **slots, const char **inputs)
{
    if (!all_arrived(op, round_now(op), peers, 0, slots))
        return false;
    for (unsigned i = 0; i < peers->count; i++)
        inputs[i] = i == peers->self ? own : channel_bytes(op_channel(op), slots[i]);
    return true;
}

/* NOLINTBEGIN(clang-analyzer-core.*): it cannot tell that collect fills an input for each rank */
static void fold_some(struct op *op, char *out, const char *const *inputs, unsigned count,
                      size_t bytes, bool final)
{
    if (count > 1)
        fold_inputs(op, out, inputs, count, bytes, final);
    else if (out != inputs[0])
        copy_bytes(out, inputs[0], bytes);
}

/* Leaves the prefix up to and including each input, `pitch` apart. */
static void fold_prefixes(struct op *op, char *out, size_t pitch, const char *const *inputs,
                          unsigned count, size_t bytes)
{
    for (unsigned i = 0; i < count; i++)
        fold_some(op, out + i * pitch,
                  i ? (const char *[]){ out + (i - 1) * pitch, inputs[i] } : inputs, i ? 2 : 1,
                  bytes, false);
}

static struct view block_at(const struct op *op, int position)
{
    struct view block = block_of(&op->send, op->tree->order[position]);
    if (op->operand.shape && op->operand.shape->narrow)
        block = (struct view){ block.base, 2 * block.bytes, op->operand.shape };
    return block;
}

static size_t bytes_left_in(const struct op *op, size_t total)
{
    return total > op->cursor.done ? min_size(total - op->cursor.done, op->piece) : 0;
}

/* Packs a reduce_scatter's shares into the message, but our own slice into the operand's room. */
static bool post_blocks(struct op *op)
{
    struct two_level *state = state_of(op);
    struct outgoing outgoing;
    if (!message_open(op_channel(op), round_now(op), share_offset(op, op->tree->size),
                      &state->squad, &outgoing))
        return false;
    for (int share = 0; share < op->tree->size; share++) {
        const struct view block = block_at(op, share);
        const bool is_ours =
            share >= state->first_share && share < state->first_share + state->owners.count;
        char *to = (is_ours ? scratch_part(op, 0) : outgoing.bytes) + share_offset(op, share);
        const size_t bytes = bytes_left_in(op, block.bytes);
        view_read(&block, op->cursor.done, bytes, to);
        if (bytes < piece_bytes(op))
            memset(to + bytes, 0, piece_bytes(op) - bytes);
    }
    message_post(op_channel(op), &outgoing, op_channel(op)->signature);
    return true;
}

static bool fold_slice(struct op *op)
{
    struct two_level *state = state_of(op);
    const struct span slice = own_slice(op);
    const bool scatters = is_reduce_scatter(op->kind);
    const struct slot *slots[MAX_PEERS];
    const char *inputs[MAX_PEERS];
    if (!state->posted &&
        !(scatters ? post_blocks(op) : send_operand(op, round_now(op), &state->squad)))
        return false;
    state->posted = true;
    if (!collect(op, &state->squad, scratch_part(op, 0), slots, inputs))
        return false;
    for (int i = 0; i < state->members; i++)
        inputs[i] =
            i != state->member ? inputs[i] + slice.start
            : scatters ? scratch_part(op, 0) + slice.start
                       : packed_piece(op, &op->operand, op->cursor.done + slice.start, slice.bytes);
    if (is_scan(op->kind))
        fold_prefixes(op, room(op, SLICE_ROOM), slice.bytes, inputs, state->squad.count,
                      slice.bytes);
    else
        fold_some(op, room(op, SLICE_ROOM), inputs, state->squad.count, slice.bytes,
                  state->squads.count == 1);
    release_all(op, round_now(op), &state->squad, slots, slice.bytes);
    return true;
}

static bool fold_share(struct op *op)
{
    struct two_level *state = state_of(op);
    const struct span slice = own_slice(op), share = share_of(op, state->position);
    const char *partial =
        room(op, SLICE_ROOM) + is_scan(op->kind) * (size_t)(state->members - 1) * slice.bytes;
    const struct slot *slots[MAX_PEERS];
    const char *inputs[MAX_PEERS];
    if (!post(op, &state->owners, partial, slice.bytes) ||
        !collect(op, &state->holders, partial, slots, inputs))
        return false;
    for (int squad = 0; squad < state->squads.count; squad++)
        inputs[squad] +=
            share.start -
            slice_of(op, squad, holder_of_share(&state->squads, squad, state->position)).start;
    if (is_scan(op->kind))
        fold_prefixes(op, room(op, SHARE_ROOM), share.bytes, inputs, state->holders.count - 1u,
                      share.bytes);
    else
        fold_some(op, room(op, SHARE_ROOM), inputs, state->holders.count, share.bytes, true);
    release_all(op, round_now(op), &state->holders, slots, share.bytes);
    if (is_reduce_scatter(op->kind))
        view_write(&op->recv.first, op->cursor.done, bytes_left_in(op, op->recv.first.bytes),
                   room(op, SHARE_ROOM));
    return true;
}

/* Turns the members' prefixes within the squad into their results, last member first. */
static void add_earlier_squads(struct op *op, const char *before, struct span part)
{
    const struct two_level *state = state_of(op);
    const size_t pitch = own_slice(op).bytes;
    const bool exclusive = op->kind == EXSCAN;
    for (int member = state->members - 1; member >= 0; member--) {
        char *own = room(op, SLICE_ROOM) + (size_t)member * pitch + part.start;
        const char *inputs[] = { before, own - (exclusive ? pitch : 0) };
        const unsigned count = (before != nullptr) + (!exclusive || member > 0);
        if (count)
            fold_some(op, own, inputs + !before, count, part.bytes, false);
    }
}

static bool gather_slice(struct op *op)
{
    struct two_level *state = state_of(op);
    const int own_squad = state->squads.own;
    const size_t start = own_slice(op).start;
    const size_t copies = is_scan(op->kind) ? state->holders.count - 1u : 1;
    const struct slot *slots[MAX_PEERS];
    const char *inputs[MAX_PEERS];
    struct peers one;
    const struct peers *readers = &state->holders;
    if (op->kind == REDUCE) {
        readers = one_peer(&one, state->holders.rank[state->root_squad]);
        one.self = one.rank[0] == op_channel(op)->rank ? 0 : NOT_LISTED;
    }
    if (!post(op, readers, room(op, SHARE_ROOM), copies * share_of(op, state->position).bytes))
        return false;
    if (op->kind == REDUCE && own_squad != state->root_squad)
        return true;
    if (!collect(op, &state->owners, room(op, SHARE_ROOM), slots, inputs))
        return false;
    for (int i = 0; i < state->owners.count; i++) {
        struct span part = share_of(op, state->first_share + i);
        part.start -= start;
        if (is_scan(op->kind))
            add_earlier_squads(
                op, own_squad ? inputs[i] + (size_t)(own_squad - 1) * part.bytes : nullptr, part);
        else
            copy_bytes(room(op, SLICE_ROOM) + part.start, inputs[i], part.bytes);
    }
    release_all(op, round_now(op), &state->owners, slots, 0);
    return true;
}

static bool gather_result(struct op *op)
{
    struct two_level *state = state_of(op);
    const bool scans = is_scan(op->kind), is_root = op_channel(op)->rank == op->root;
    const struct slot *slots[MAX_PEERS];
    const char *inputs[MAX_PEERS];
    struct peers root;
    if (op->kind == REDUCE && !is_root)
        return state->squads.own != state->root_squad ||
               post(op, one_peer(&root, op->root), room(op, SLICE_ROOM), own_slice(op).bytes);
    if ((op->kind != REDUCE && !post(op, &state->squad, room(op, SLICE_ROOM),
                                     (scans ? (size_t)state->members : 1) * own_slice(op).bytes)) ||
        !collect(op, &state->squad, room(op, SLICE_ROOM), slots, inputs))
        return false;
    for (int i = 0; i < state->members && op->recv.first.bytes; i++) {
        const struct span slice = slice_of(op, state->squads.own, i);
        view_write(&op->recv.first, op->cursor.done + slice.start, slice.bytes,
                   inputs[i] + (scans ? (size_t)state->member * slice.bytes : 0));
    }
    release_all(op, round_now(op), &state->squad, slots, 0);
    return true;
}

static bool two_level_step(struct op *op)
{
    static bool (*const phases[PHASES])(struct op *) = { fold_slice, fold_share, gather_slice,
                                                         gather_result };
    struct two_level *state = state_of(op);
    struct cursor *cursor = &op->cursor;
    do {
        for (; cursor->phase < (is_reduce_scatter(op->kind) ? SHARES : PHASES); cursor->phase++) {
            if (!phases[cursor->phase](op))
                return false;
            state->posted = false;
        }
        cursor->done += piece_bytes(op);
        cursor->in.round += PHASES + 1;
        cursor->phase = 0;
    } while (cursor->done < state->longest);
    return true;
}

static const struct tree *tree_for(const struct op *op)
{
    return is_scan(op->kind) || !reducer_commutes(&op->reducer) ? op->team->ordered
                                                                : &op->team->tree;
}

static void add_peer(struct peers *peers, const struct tree *tree, int position)
{
    if (tree->order[position] == tree->rank)
        peers->self = peers->count;
    peers->rank[peers->count++] = tree->order[position];
}

static void find_peers(struct two_level *state, const struct tree *tree, int root)
{
    const struct squads *squads = &state->squads;
    state->position = tree->position[tree->rank];
    state->member = state->position - squads->start[squads->own];
    state->members = squad_size(squads, squads->own);
    state->first_share = slice_start(squads, squads->own, state->member);
    state->squad.count = state->owners.count = state->holders.count = 0;
    state->owners.self = state->holders.self = NOT_LISTED;
    for (int member = 0; member < state->members; member++)
        add_peer(&state->squad, tree, squads->start[squads->own] + member);
    for (int share = state->first_share;
         share < slice_start(squads, squads->own, state->member + 1); share++)
        add_peer(&state->owners, tree, share);
    for (int squad = 0; squad < squads->count; squad++) {
        add_peer(&state->holders, tree,
                 squads->start[squad] + holder_of_share(squads, squad, state->position));
        if (squads->start[squad] <= tree->position[root])
            state->root_squad = squad;
    }
}

static size_t widest_unit(const struct op *op)
{
    return max_size(op->reducer.unit, sizeof(float));
}

/* Padding must not reach a user's function, nor outweigh the blocks. */
static bool pads_little(const struct op *op)
{
    size_t longest = 0;
    for (int rank = 0; rank < op_channel(op)->size; rank++)
        longest = max_size(longest, block_of(&op->send, rank).bytes);
    return op->reducer.kernel && longest * (size_t)op_channel(op)->size <= 2 * op->bytes;
}

static bool applies(const struct op *op)
{
    const struct tree *tree = tree_for(op);
    struct squads *squads = &state_of(op)->squads;
    if (4 * widest_unit(op) * (size_t)tree->size > op_channel(op)->chunk ||
        (op->kind == REDUCE_SCATTER && !pads_little(op)))
        return false;
    squads_form(squads, tree, tree->places);
    return squads->count;
}

/* A scan's last message holds a slice for each member, and slices are not quite equal. */
static void plan(struct op *op)
{
    struct two_level *state = state_of(op);
    const size_t ranks = (size_t)op_channel(op)->size, chunk = op_channel(op)->chunk;
    const bool scatters = is_reduce_scatter(op->kind);
    op->tree = (struct tree *)tree_for(op);
    op->staged_result = true;
    plan_reduction(op, state->squads.count == 1 && !is_scan(op->kind),
                   is_scan(op->kind) ? chunk / 4 : chunk);
    find_peers(state, op->tree, op->root);
    state->posted = false;
    state->longest = scatters ? 0 : op->bytes;
    for (int share = 0; scatters && share < (op->send.each ? (int)ranks : 1); share++)
        state->longest = max_size(state->longest, block_at(op, share).bytes);
    if (scatters)
        op->piece = even_piece(state->longest, chunk / ranks) / op->reducer.unit * op->reducer.unit;
}

static struct sizes preferred(const struct op *op)
{
    const struct team *team = op->team;
    if (team->always_tree || team->channel.size <= (is_scan(op->kind) ? 3 : team->tree.radix))
        return NEVER;
    return (struct sizes){ is_reduce_scatter(op->kind) ? 0 : team->slice_from, SIZE_MAX };
}
/* NOLINTEND(clang-analyzer-core.*) */

const struct algorithm two_level = {
    .name = "two_level",
    .collectives = BIT(REDUCE) | BIT(ALLREDUCE) | BIT(REDUCE_SCATTER) | BIT(REDUCE_SCATTER_BLOCK) |
                   BIT(SCAN) | BIT(EXSCAN),
    .chosen_for = "more than SHMCOLL_RADIX ranks, from SHMCOLL_SLICE_FROM or in a reduce_scatter",
    .preferred = preferred,
    .applies = applies,
    .plan = plan,
    .step = two_level_step,
};
