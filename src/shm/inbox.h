/*
 * Where other ranks leave a rank's point-to-point envelopes, on one communicator. Any rank takes a
 * number, fills that envelope and seals it; the owner opens them in order. One ring serves all
 * senders, so memory does not grow with their number. The counts go on across a board's reuse.
 */
#pragma once

#include "base/basics.h"

enum { ENVELOPES = 32, ENVELOPE_PAYLOAD = 88 };

enum envelope_kind {
    WHOLE,  /* a message and all of its bytes */
    OFFER,  /* a message whose bytes stay with its sender for now */
    ACCEPT, /* the answer, once a receive has matched it */
    PIECE   /* the next bytes of an accepted message */
};

struct envelope {
    /* Its number plus one. Stored with release after the rest; the owner loads it with acquire. */
    alignas(LINE_PAIR) _Atomic uint64_t seal;
    uint8_t kind;
    uint16_t source;
    int tag;
    uint64_t bytes; /* those of a WHOLE or a PIECE that do not fit here lie in a pool buffer */
    uint64_t send, receive; /* each end's own name for its request */
    char payload[ENVELOPE_PAYLOAD];
};

struct inbox {
    alignas(LINE_PAIR) _Atomic uint64_t taken; /* any rank takes one by CAS */
    _Atomic uint32_t slept_on;                 /* a futex, for the owner's waiting threads */
    _Atomic bool backlogged;                   /* the owner wants offers, not whole messages */
    /* Stored with release, so that a sender's next number overwrites nothing that we still read. */
    alignas(LINE_PAIR) _Atomic uint64_t opened;
    _Atomic bool has_outgoing; /* so ringing the owner's doorbell may help */
    struct envelope envelopes[ENVELOPES];
};

/* False if it is full. `opened` is the sender's lower bound on inbox->opened. */
INLINE bool inbox_take_number(struct inbox *inbox, uint64_t *opened, uint64_t *number)
{
    *number = load_relaxed(&inbox->taken);
    do {
        if (*number >= *opened + ENVELOPES &&
            *number >= (*opened = load_acquire(&inbox->opened)) + ENVELOPES)
            return false;
    } while (!atomic_compare_exchange_weak(&inbox->taken, number, *number + 1));
    return true;
}

INLINE struct envelope *inbox_envelope(struct inbox *inbox, uint64_t number)
{
    /* Indexed plainly, GCC 16 takes a write to it for an overflow of `taken`. */
    return (struct envelope *)displace(inbox->envelopes,
                                       (ptrdiff_t)(number % ENVELOPES * sizeof(struct envelope)));
}

/* The oldest envelope, or null if it is not sealed yet. */
INLINE const struct envelope *inbox_peek(struct inbox *inbox)
{
    const uint64_t number = load_relaxed(&inbox->opened);
    const struct envelope *envelope = inbox_envelope(inbox, number);
    return load_acquire(&envelope->seal) == number + 1 ? envelope : nullptr;
}

INLINE void inbox_discard_oldest(struct inbox *inbox)
{
    store_release(&inbox->opened, load_relaxed(&inbox->opened) + 1);
}

INLINE bool inbox_is_empty(const struct inbox *inbox)
{
    return load_relaxed(&inbox->opened) == load_relaxed(&inbox->taken);
}

/* Once no rank can write to it. */
INLINE void inbox_reset(struct inbox *inbox)
{
    store_relaxed(&inbox->opened, load_relaxed(&inbox->taken));
    store_relaxed(&inbox->backlogged, false);
    store_relaxed(&inbox->has_outgoing, false);
}
