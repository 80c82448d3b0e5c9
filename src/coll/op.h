/*
 * A collective call: a fixed plan and a small cursor. Its step function does all the work that is
 * ready and returns whether the call is done. It never waits or allocates, so the blocking,
 * nonblocking, persistent and simulated drivers all run the same code. Errors break the channel.
 */
#pragma once

#include "coll/team.h"
#include "data/reducer.h"

/* How far one direction of a transfer has come. */
struct position {
    size_t done;
    uint64_t round;
    int turn;
};

struct cursor {
    struct position in, out;
    size_t copied; /* of this rank's own block */
    size_t done;   /* of the whole, where an algorithm repeats in pieces */
    unsigned phase;
    bool sent_all, received_all, last_was_short;
    bool lent; /* others are reading the caller's buffer */
};

struct op {
    struct team *team;
    enum collective kind;
    int root; /* 0 where there is none */
    bool in_place;
    /* What every rank knows of the size: a block, a reduction's whole vector, or 0 in v forms. */
    size_t bytes;
    struct blocks send, recv; /* a side with one block uses `first` */

    /* Reductions only. `send` then holds reduce_scatter's blocks, which make up the operand. */
    struct view operand;
    size_t result_start; /* where recv.first lies in the whole result */
    struct reducer reducer;
    unsigned operands; /* for the signature, where ranks must agree on them; or 0 */

    /* Set by op_begin. */
    const struct algorithm *algorithm;
    bool (*step)(struct op *op);
    struct network *network; /* only for a call across nodes */
    struct tree *tree;
    const struct route *route;
    size_t piece;       /* bytes of a block in one message */
    bool staged_result; /* results are built in scratch, not in the caller's buffer */
    struct cursor cursor;
};

bool op_await_borrowers(struct op *op);

INLINE bool op_step(struct op *op)
{
    if (!op->step(op))
        return false;
    if (unlikely(op->cursor.lent) && !op_await_borrowers(op))
        return false;
    messages_end_call(&op->team->channel);
    return true;
}

/* For a communicator of one. */
bool alone_step(struct op *op);
/* For a call whose plan has broken the channel. */
bool failed_step(struct op *op);
/* Whether a mismatch was only a sender with less to send, in which case the call can go on. */
COLD bool op_accept_shorter(struct op *op);
COLD void say_shorter_once(enum collective kind, int rank, size_t sent, size_t expected);

/* Visits the shapes of the caller's buffers, some of which may be null. */
void op_visit_shapes(const struct op *op, void (*visit)(const struct shape *));

INLINE bool op_may_have_shapes(const struct op *op, enum collective kind)
{
    return is_irregular(kind) || unlikely(op->send.first.shape || op->recv.first.shape);
}

INLINE bool op_has_failed(struct op *op)
{
    return unlikely(op->team->channel.fault) && !op_accept_shorter(op);
}
