/* Chooses the buffer for a message that does not fit its slot. */
#include "shm/channel.h"

enum { CLAIM = 1 << 16, READERS = CLAIM - 1 };

static bool take(struct claim *claim, struct buffer *buffer, uint64_t state, unsigned readers)
{
    const uint64_t stamp = state + CLAIM + readers;
    if (state & READERS ||
        !atomic_compare_exchange_strong_explicit(&buffer->state, &state, stamp,
                                                 memory_order_acquire, memory_order_relaxed))
        return false;
    *claim = (struct claim){ buffer, stamp };
    return true;
}

static bool is_unread(struct claim claim, uint64_t state)
{
    return state & READERS && state / CLAIM == claim.stamp / CLAIM;
}

void claim_abandon(struct claim claim)
{
    const uint64_t state = load_relaxed(&claim.buffer->state);
    if (is_unread(claim, state))
        store_release(&claim.buffer->state, state & ~(uint64_t)READERS);
}

/* The stack only hints: a buffer's home rank may have taken it back. */
static bool take_warm(struct supply *supply, struct claim *claim, unsigned readers)
{
    while (supply->warm_count) {
        const struct claim warm = supply->warm[supply->warm_top-- % WINDOW];
        supply->warm_count--;
        if (take(claim, warm.buffer, warm.stamp, readers))
            return true;
    }
    return false;
}

static bool take_from_pool(struct channel *channel, struct claim *claim, unsigned readers)
{
    const struct geometry *geometry = &channel->segment->geometry;
    char *pool = segment_region(channel->segment, channel->segment->rank);
    for (unsigned tried = 0; tried < geometry->buffers; tried++) {
        const size_t index = channel->supply.pool_next++ % geometry->buffers;
        struct buffer *buffer = (struct buffer *)(pool + index * geometry->buffer);
        if (take(claim, buffer, load_relaxed(&buffer->state), readers))
            return true;
    }
    return false;
}

/* Other communicators can exhaust the pool, but only our own readers can hold up the spare. */
static bool take_spare(struct channel *channel, struct claim *claim, unsigned readers)
{
    struct buffer *spare = board_spare(channel->segment, channel->board);
    for (struct sent *sent = channel->sent; sent < channel->sent + RING; sent++)
        if (sent->claim.buffer == spare && !channel_was_read(channel, sent))
            return false;
    *claim = (struct claim){ spare, (load_relaxed(&spare->state) | READERS) + 1 + readers };
    store_relaxed(&spare->state, claim->stamp);
    return true;
}

static bool take_own(struct channel *channel, struct letter *letter, unsigned readers)
{
    struct supply *supply = &channel->supply;
    const unsigned turn = supply->own_next % WINDOW;
    const struct claim last = supply->own[turn];
    const uint64_t state = last.buffer ? load_relaxed(&last.buffer->state) : 0;
    if (is_unread(last, state)) {
        const struct sent *sent = &channel->sent[supply->own_slot[turn]];
        if (sent->claim.buffer == last.buffer && !channel_was_read(channel, sent))
            return false; /* a whole window ahead of the reader */
        claim_abandon(last);
    }
    if (!(last.buffer && take(&letter->claim, last.buffer, state, readers)) &&
        !take_from_pool(channel, &letter->claim, readers)) {
        letter->carriage = SHARED_OUT; /* the spare must never change hands */
        return take_spare(channel, &letter->claim, readers);
    }
    supply->own[turn] = letter->claim;
    supply->own_slot[turn] = (uint8_t)slot_index(letter->key);
    __builtin_prefetch(supply->own[++supply->own_next % WINDOW].buffer, 1);
    return true;
}

bool channel_claim(struct channel *channel, struct letter *letter, unsigned readers)
{
    letter->carriage = readers == 1 ? HANDED_OVER : SHARED_OUT;
    if (!take_warm(&channel->supply, &letter->claim, readers) &&
        !take_own(channel, letter, readers))
        return false;
    letter->bytes = letter->claim.buffer->bytes;
    return true;
}
