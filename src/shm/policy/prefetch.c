/* With a fixed root a writer runs many calls ahead, so a reader can overlap its misses. */
#include "shm/policy/policy.h"

enum { MOST_BYTES = 1024 }; /* larger messages hide the latency themselves */
enum { READ_AHEAD = 3, SAFE_LEAD = 12, CHECK_LEAD_EVERY = 16 }; /* calls */
enum { PAUSES_FOR_LEAD = 16 };

static void prefetch(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const char *)start + at);
}

/* Close behind its writer, a reader takes lines before they are written, and slows both down. */
static void keep_distance(struct channel *channel, struct board *board, uint64_t key)
{
    const uint64_t later = calls_later(key, SAFE_LEAD);
    if (channel->calls - policy_of(channel)->last_post < CHECK_LEAD_EVERY ||
        channel->calls - policy_of(channel)->last_lead_check < CHECK_LEAD_EVERY ||
        !policy_of(channel)->pace.enabled)
        return;
    policy_of(channel)->last_lead_check = channel->calls;
    if (load_relaxed(&channel_slot(channel, board, later)->key) != later)
        for (int i = 0; i < PAUSES_FOR_LEAD; i++)
            cpu_relax();
}

void read_ahead(struct channel *channel, int peer, const struct slot *slot, size_t bytes)
{
    struct board *board = channel->peers[peer].board;
    const uint64_t key = load_relaxed(&slot->key), soon = calls_later(key, READ_AHEAD - 1);
    const bool in_slot = slot_mode(slot) == IN_SLOT;
    if (bytes > MOST_BYTES)
        return;
    keep_distance(channel, board, key);
    prefetch(channel_slot(channel, board, calls_later(key, READ_AHEAD)),
             sizeof *slot + (in_slot ? bytes : 0));
    /* With two ranks that message is for us, so it stays until we have consumed it. */
    const struct slot *next = channel_slot(channel, board, soon);
    if (!in_slot && slot_mode(slot) != IN_WINDOW && channel->size == 2 &&
        load_acquire(&next->key) == soon && next->signature == slot->signature)
        prefetch(channel_bytes(channel, next), bytes);
}
