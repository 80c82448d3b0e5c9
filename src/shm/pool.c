#include "shm/pool.h"

bool buffer_claim(struct claim *claim, struct buffer *buffer, uint64_t state, unsigned readers,
                  board_id claimant)
{
    const uint64_t stamp = state + CLAIM + readers;
    /* Keeps our writes after the reads of those who let go in buffer_release. */
    if (state & READERS ||
        !atomic_compare_exchange_strong_explicit(&buffer->state, &state, stamp,
                                                 memory_order_acquire, memory_order_relaxed))
        return false;
    store_relaxed(&buffer->claimant, claimant);
    store_release(&buffer->claimant_stamp, stamp); /* so pool_recover never blames an earlier one */
    *claim = (struct claim){ buffer, stamp, 0 };
    return true;
}

void claim_abandon(struct claim claim)
{
    const uint64_t state = load_relaxed(&claim.buffer->state);
    if (claim_is_unread(claim, state))
        store_release(&claim.buffer->state, state & ~(uint64_t)READERS);
}

void pool_recover(const struct segment *segment, board_id gone)
{
    for (size_t index = 0; index < segment->geometry.buffers; index++) {
        struct buffer *buffer = pool_buffer(segment, index);
        const struct claim claim = { buffer, load_acquire(&buffer->claimant_stamp), 0 };
        if (load_relaxed(&buffer->claimant) == gone)
            claim_abandon(claim);
    }
}
