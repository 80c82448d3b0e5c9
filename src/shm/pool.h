/* The buffers that a rank's communicators share, for messages that do not fit a slot. */
#pragma once

#include "shm/board.h"

enum { CLAIM = 1 << 16, READERS = CLAIM - 1 };

/* Room for one chunk. */
struct buffer {
    /* Claims so far * CLAIM + readers left. Any rank may claim it by CAS while it has no reader. */
    alignas(LINE_PAIR) _Atomic uint64_t state;
    /* The board whose owner made a claim, published by that claim's stamp. */
    _Atomic uint64_t claimant, claimant_stamp;
    alignas(LINE_PAIR) char bytes[];
};

struct claim {
    struct buffer *buffer;
    uint64_t stamp;
    size_t skip; /* as in the buffer_ref */
};

/* Claims a buffer that was last seen in `state`, unless it has readers or has changed since. */
bool buffer_claim(struct claim *claim, struct buffer *buffer, uint64_t state, unsigned readers,
                  board_id claimant);
/* Frees a buffer that its readers will never release. Harmless if they have. */
void claim_abandon(struct claim claim);
/* Call once no rank can read a board whose owner is gone: frees our buffers that it had claimed. */
void pool_recover(const struct segment *segment, board_id gone);

INLINE struct buffer *pool_buffer(const struct segment *segment, size_t index)
{
    return (struct buffer *)(segment_pool(segment, segment->rank) +
                             index * segment->geometry.buffer);
}

INLINE bool claim_is_unread(struct claim claim, uint64_t state)
{
    return state & READERS && state / CLAIM == claim.stamp / CLAIM;
}

/* Our reads stay before it, or the next claimant in buffer_claim would overwrite them. */
INLINE void buffer_release(struct buffer *buffer, uint64_t stamp)
{
    if ((stamp & READERS) > 1)
        atomic_fetch_sub_explicit(&buffer->state, 1, memory_order_release);
    else
        store_release(&buffer->state, stamp - 1);
}
