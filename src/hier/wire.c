#include "hier/wire.h"
#include "hier/staging.h"

#include <stdlib.h>

enum { MOST_POSTED = 64, CALLS_A_MARK = 128, KEPT_ACTIONS = 64 };
constexpr size_t MOST_STAGED = 8 * MIB;
constexpr size_t BLOCK_PIECE = 4 * MIB;

/* Short messages end with the call's signature. An odd length cannot pass for a longer payload. */
enum { SIGNED_UP_TO = 1024, TRAILER = sizeof(uint64_t) + 1 };

struct action {
    enum { TRANSFER, MARK, AWAIT, FOLD } kind;
    enum direction direction;
    bool paired, unchecked, copied, final;
    int rank;
    struct view view; /* or a fold's result */
    size_t start, bytes;
    const char *inputs[2];
    char *staged;
    ticket posted;
};

static void append(struct wire *wire, struct action action)
{
    if (wire->count == wire->capacity) {
        const size_t capacity = max_size(16, 2 * wire->capacity);
        struct action *actions = reallocarray(wire->actions, capacity, sizeof *actions);
        if (!actions) {
            wire->status = out_of_memory();
            return;
        }
        wire->actions = actions;
        wire->capacity = capacity;
    }
    wire->actions[wire->count++] = action;
}

/*
 * Now and then an empty message follows each real one, and ends only once it has been matched. The
 * sender waits for that a whole period later, so it is never held up by a receiver that keeps up.
 */
void wire_begin_call(struct wire *wire, const struct op *op, uint64_t signature, bool one_way)
{
    wire->op = op;
    wire->signature = signature;
    wire->marks_sends = one_way && ++wire->calls % CALLS_A_MARK == 0;
    wire->old_marks = wire->marks_sends ? wire->mark_count : 0;
}

static void transfer(struct wire *wire, struct action action)
{
    append(wire, action);
    if (wire->marks_sends)
        append(wire, (struct action){ .kind = action.direction == SEND ? MARK : TRANSFER,
                                      .direction = action.direction,
                                      .paired = true,
                                      .unchecked = true,
                                      .rank = action.rank });
}

static void transfer_bytes(struct wire *wire, enum direction direction, int rank, const char *bytes,
                           size_t count, bool unchecked)
{
    size_t start = 0;
    do {
        const size_t part = min_size(count - start, LONGEST_MESSAGE);
        transfer(wire, (struct action){
                           .direction = direction,
                           .unchecked = unchecked,
                           .rank = rank,
                           .view = { displace((char *)bytes, (ptrdiff_t)start), part, nullptr },
                           .bytes = part });
        start += part;
    } while (start < count);
}

void wire_send(struct wire *wire, int rank, const char *bytes, size_t count)
{
    transfer_bytes(wire, SEND, rank, bytes, count, false);
}

void wire_receive(struct wire *wire, int rank, char *bytes, size_t count)
{
    transfer_bytes(wire, RECEIVE, rank, bytes, count, false);
}

void wire_send_unchecked(struct wire *wire, int rank, const char *bytes, size_t count)
{
    transfer_bytes(wire, SEND, rank, bytes, count, true);
}

void wire_receive_up_to(struct wire *wire, int rank, char *bytes, size_t count)
{
    transfer_bytes(wire, RECEIVE, rank, bytes, count, true);
}

void wire_pair_last(struct wire *wire)
{
    if (!wire->status)
        wire->actions[wire->count - 1 - wire->marks_sends].paired = true;
}

void wire_swap_blocks(struct wire *wire, int rank, struct view out, struct view in)
{
    for (size_t start = 0; start < max_size(out.bytes, in.bytes); start += BLOCK_PIECE) {
        struct action piece = { .rank = rank, .start = start };
        for (int sends = 1; sends >= 0; sends--) {
            piece.view = sends ? out : in;
            if (start >= piece.view.bytes)
                continue;
            piece.direction = sends ? SEND : RECEIVE;
            piece.bytes = min_size(piece.view.bytes - start, BLOCK_PIECE);
            piece.copied = sends && in.bytes && in.base == out.base;
            transfer(wire, piece);
            piece.paired = true;
        }
    }
}

void wire_await(struct wire *wire)
{
    append(wire, (struct action){ .kind = AWAIT });
}

void wire_fold(struct wire *wire, char *out, const char *left, const char *right, size_t bytes,
               bool final)
{
    append(wire, (struct action){ .kind = FOLD,
                                  .final = final,
                                  .view = { out, bytes, nullptr },
                                  .bytes = bytes,
                                  .inputs = { left, right } });
}

static bool is_signed(const struct action *action)
{
    return !action->unchecked && action->bytes <= SIGNED_UP_TO;
}

static size_t length_on_wire(const struct action *action)
{
    return action->bytes + (is_signed(action) ? TRAILER : 0);
}

static shmcoll_status post(struct wire *wire, struct action *action, enum direction direction,
                           char *bytes)
{
    const struct node_map *map = wire->map;
    const int node = map->node_of[direction == RECEIVE ? wire->rank : action->rank];
    const struct message message = {
        direction, wire->transport->is_common ? map->world_rank[action->rank] : action->rank,
        2 * wire->contexts[node] + wire->on_side, bytes, length_on_wire(action)
    };
    return wire->transport->post(wire->transport, &message, &action->posted);
}

static shmcoll_status start_transfer(struct wire *wire, struct action *action)
{
    if (!is_signed(action) && !action->view.shape && !action->copied)
        return post(wire, action, action->direction,
                    displace(action->view.base, (ptrdiff_t)action->start));
    if (!(action->staged = staging_take(length_on_wire(action))))
        return out_of_memory();
    wire->staged_bytes += action->bytes;
    if (action->direction == SEND) {
        view_read(&action->view, action->start, action->bytes, action->staged);
        if (is_signed(action)) {
            memcpy(action->staged + action->bytes, &wire->signature, sizeof wire->signature);
            action->staged[action->bytes + TRAILER - 1] = 0;
        }
    }
    return post(wire, action, action->direction, action->staged);
}

static shmcoll_status start_mark(struct wire *wire, struct action *action)
{
    ticket *marks = reallocarray(wire->marks, wire->mark_count + 1, sizeof *marks);
    if (!marks)
        return out_of_memory();
    wire->marks = marks;
    TRY(post(wire, action, SEND_UNTIL_MATCHED, nullptr));
    marks[wire->mark_count++] = action->posted;
    return SHMCOLL_SUCCESS;
}

static shmcoll_status start(struct wire *wire, struct action *action)
{
    if (action->kind == FOLD)
        reducer_fold(&wire->op->reducer, action->view.base, action->inputs, 2, action->bytes,
                     action->final ? (unsigned)wire->map->size : 1, wire->user_scratch);
    return action->kind == TRANSFER ? start_transfer(wire, action)
           : action->kind == MARK   ? start_mark(wire, action)
                                    : SHMCOLL_SUCCESS;
}

static bool may_start(const struct wire *wire, const struct action *action)
{
    if (wire->posted == wire->retired || action->paired)
        return true;
    return action->kind == TRANSFER && wire->posted - wire->retired < MOST_POSTED &&
           wire->staged_bytes < MOST_STAGED;
}

static shmcoll_status check_received(const struct wire *wire, const struct action *action,
                                     size_t count)
{
    uint64_t theirs = wire->signature;
    const bool has_trailer = is_signed(action) && count >= TRAILER;
    if (has_trailer)
        memcpy(&theirs, action->staged + count - TRAILER, sizeof theirs);
    if (theirs != wire->signature)
        return fail(SHMCOLL_ERR_MISMATCH, "rank %d called %s while rank %d called %s", action->rank,
                    signature_describe(theirs).text, wire->rank,
                    signature_describe(wire->signature).text);
    if (!action->unchecked && count != length_on_wire(action))
        return fail(SHMCOLL_ERR_MISMATCH,
                    "in %s, rank %d expects %zu bytes from another node, which sent %zu",
                    signature_describe(wire->signature).text, wire->rank, action->bytes,
                    count - (has_trailer ? TRAILER : 0));
    return SHMCOLL_SUCCESS;
}

static void unstage(struct wire *wire, struct action *action)
{
    wire->staged_bytes -= action->staged ? action->bytes : 0;
    staging_give_back(action->staged);
    action->staged = nullptr;
}

static shmcoll_status retire(struct wire *wire, struct action *action, bool *done)
{
    const bool receives = action->direction == RECEIVE;
    size_t count = 0;
    *done = true;
    if (action->kind != TRANSFER)
        return SHMCOLL_SUCCESS;
    shmcoll_status status =
        wire->transport->test(wire->transport, &action->posted, done, receives ? &count : nullptr);
    if (status == SHMCOLL_ERR_MISMATCH)
        set_error("in %s, rank %d expects %zu bytes from rank %d on another node, which sent more",
                  signature_describe(wire->signature).text, wire->rank, action->bytes,
                  action->rank);
    if (!status && *done && receives && !(status = check_received(wire, action, count)) &&
        action->staged)
        view_write(&action->view, action->start, action->bytes, action->staged);
    if (*done)
        unstage(wire, action);
    return status;
}

/* Before any new one is made. */
static bool retire_old_marks(struct wire *wire)
{
    for (bool done = true; wire->old_marks && done && !wire->status;) {
        wire->status = wire->transport->test(wire->transport, &wire->marks[wire->old_marks - 1],
                                             &done, nullptr);
        wire->mark_count = wire->old_marks -= done;
    }
    return !wire->old_marks;
}

bool wire_advance(struct wire *wire)
{
    /* An empty list never waits, so that a step across still comes before any beside. */
    if (unlikely(wire->old_marks) && wire->count && !retire_old_marks(wire))
        return false;
    for (bool done = true; done && !wire->status && wire->retired < wire->count;) {
        if (wire->posted < wire->count && may_start(wire, &wire->actions[wire->posted])) {
            wire->status = start(wire, &wire->actions[wire->posted]);
            wire->posted += !wire->status;
        } else {
            wire->status = retire(wire, &wire->actions[wire->retired], &done);
            wire->retired += done;
            wire->moves += done;
        }
    }
    if (wire->status || wire->retired < wire->count)
        return false;
    wire->count = wire->posted = wire->retired = 0;
    if (wire->capacity > KEPT_ACTIONS) {
        free(wire->actions);
        wire->actions = nullptr;
        wire->capacity = 0;
    }
    return true;
}

int wire_awaited(const struct wire *wire)
{
    return wire->retired < wire->posted ? wire->actions[wire->retired].rank : NOBODY;
}

void wire_abandon(struct wire *wire)
{
    for (size_t i = wire->retired; i < wire->count; i++) {
        if (i < wire->posted && wire->actions[i].kind == TRANSFER)
            wire->transport->drop(wire->transport, &wire->actions[i].posted, true);
        unstage(wire, &wire->actions[i]);
    }
    wire->count = wire->posted = wire->retired = 0;
}

void wire_destroy(struct wire *wire)
{
    while (wire->mark_count)
        wire->transport->drop(wire->transport, &wire->marks[--wire->mark_count], false);
    free(wire->marks);
    free(wire->actions);
}
