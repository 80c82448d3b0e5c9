/* With a fixed root a writer runs many calls ahead, so both ends can overlap their misses. */
#include "shm/channel.h"

enum { MOST_BYTES = 1024 }; /* larger messages hide the latency themselves */

static uint64_t calls_later(uint64_t key, uint64_t calls)
{
    return key + (calls << ROUND_BITS);
}

void channel_write_ahead(struct channel *channel, const struct letter *letter)
{
    const uint64_t key = calls_later(letter->key, LOOKAHEAD);
    const struct sent *sent = &channel->sent[slot_index(key)];
    if (sent->readers.count == 1 &&
        !key_before(sent->key, channel->peers[sent->readers.rank[0]].consumed))
        return; /* its reader may still need the line */
    const char *slot = (const char *)channel_slot(channel, channel->board, key);
    const size_t reach = sizeof(struct slot) + (letter->carriage == IN_SLOT ? letter->length : 0);
    for (size_t at = 0; at < reach; at += CACHE_LINE)
        __builtin_prefetch(slot + at, 1);
}

static void prefetch(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const char *)start + at);
}

void channel_read_ahead(const struct channel *channel, int peer, const struct slot *slot,
                        size_t bytes)
{
    struct board *board = channel->peers[peer].board;
    const uint64_t key = load_relaxed(&slot->key), soon = calls_later(key, LOOKAHEAD / 3);
    const bool in_slot = (slot->signature & CARRIAGE_BITS) == IN_SLOT;
    if (bytes > MOST_BYTES)
        return;
    prefetch(channel_slot(channel, board, calls_later(key, LOOKAHEAD)),
             sizeof *slot + (in_slot ? bytes : 0));
    /* With two ranks that message is for us, so it stays until we have consumed it. */
    const struct slot *next = channel_slot(channel, board, soon);
    if (!in_slot && channel->size == 2 && load_acquire(&next->key) == soon &&
        next->signature == slot->signature)
        prefetch(channel_bytes(channel, next), bytes);
}
