/* The channel's moves with pacing, prefetching and the choice of buffers around them. */
#pragma once

#include "data/copy.h"
#include "shm/policy/policy.h"

enum { WRITE_AHEAD = 2 }; /* calls */

/* Where in a slot the line with a payload's last byte begins. */
INLINE size_t last_line(size_t payload)
{
    return (sizeof(struct slot) + payload - 1) / CACHE_LINE * CACHE_LINE;
}

/* Takes the slot for `round`. With `lent`, an offset, it points there instead of holding bytes. */
INLINE bool message_open_for(struct channel *channel, uint64_t round, size_t bytes, size_t lent,
                             enum flow flow, const struct peers *readers, struct outgoing *outgoing)
{
    if (!channel_open(channel, round, bytes, outgoing))
        return false;
    if (lent) {
        outgoing->mode = IN_WINDOW;
        outgoing->offset = lent;
    } else if (!fits_slot(channel, bytes) && !choose_buffer(channel, outgoing, readers, flow)) {
        return false;
    }
    channel_address(channel, outgoing, readers);
    return true;
}

/* The caller must fill outgoing->bytes and post it. */
INLINE bool message_open(struct channel *channel, uint64_t round, size_t bytes,
                         const struct peers *readers, struct outgoing *outgoing)
{
    return message_open_for(channel, round, bytes, 0, FLOW_COMPUTED, readers, outgoing);
}

/*
 * Takes back the lines that a like message will need, so that its stores land at once. In falling
 * order, since a rising run sets off the processor's own prefetcher, which gets in the way.
 */
INLINE void write_ahead(const struct channel *channel, const struct outgoing *outgoing)
{
    const uint64_t key = calls_later(outgoing->key, WRITE_AHEAD);
    const struct sent *sent = &channel->sent[slot_index(key)];
    if (sent->readers.count == 1 &&
        !key_before(sent->key, channel->peers[sent->readers.rank[0]].consumed))
        return; /* its reader may still need them */
    const char *slot = (const char *)channel_slot(channel, channel->board, key);
    for (size_t at = outgoing->mode == IN_SLOT ? last_line(outgoing->length) : 0; at;
         at -= CACHE_LINE)
        __builtin_prefetch(slot + at, 1);
    __builtin_prefetch(slot, 1);
}

INLINE void note_move(const struct channel *channel)
{
    if (unlikely(load_relaxed(&channel->board->slept_on)))
        wake_sleepers(&channel->board->slept_on);
}

INLINE void message_post(struct channel *channel, const struct outgoing *outgoing,
                         uint64_t signature)
{
    struct policy *policy = policy_of(channel);
    channel_post(channel, outgoing, signature);
    note_move(channel);
    pace_after_post(&policy->pace, policy->posts_in_a_row++ == 0);
    policy->reads_in_a_row = 0;
    policy->last_post = channel->calls;
    write_ahead(channel, outgoing);
}

/*
 * Fetches for writing what we will write: the buffer's count and, unless buffers only pile up here,
 * a short message's lines. Some processors would otherwise fetch them again for our answer.
 */
INLINE void take_over(const struct channel *channel, const struct slot *slot, size_t bytes)
{
    __builtin_prefetch(ref_buffer(channel, slot_ref(slot)), 1);
    if (bytes <= 4 * KIB && policy_of(channel)->buffers.warm_count < WINDOW / 2)
        for (size_t at = 0; at < bytes; at += CACHE_LINE)
            __builtin_prefetch(channel->base + slot_ref(slot).offset + at, 1);
}

/* As channel_peek, for a message of about `bytes`. */
INLINE const struct slot *message_peek(struct channel *channel, int peer, uint64_t round,
                                       uint64_t signature, size_t bytes)
{
    struct policy *policy = policy_of(channel);
    struct board *board = channel->peers[peer].board;
    const uint64_t key = channel_key(channel, round);
    pace_before_look(&policy->pace);
    /* The lines after the key's travel beside it, not after it. */
    for (size_t at = last_line(bytes); at && at < channel->slot_bytes; at -= CACHE_LINE)
        __builtin_prefetch((const char *)channel_slot(channel, board, key) + at);
    const struct slot *slot = channel_peek(channel, peer, round, signature);
    if (!slot) {
        policy->pace.misses++;
        policy->reads_in_a_row = 0;
        return nullptr;
    }
    if (slot_mode(slot) == HANDED_OVER)
        take_over(channel, slot, bytes);
    if (bytes >= 8 * KIB) /* a next piece is likely */
        __builtin_prefetch(channel_slot(channel, board, key + 1));
    return slot;
}

/* Starts fetching a slot, so that the misses on several overlap. */
INLINE void message_expect(const struct channel *channel, int peer, uint64_t round)
{
    __builtin_prefetch(
        channel_slot(channel, channel->peers[peer].board, channel_key(channel, round)));
}

INLINE enum errand errand_from(const struct slot *slot)
{
    return slot_mode(slot) == SHARED_OUT && slot_ref(slot).streamed ? FROM_MEMORY : INWARD;
}

/* As channel_release, for a message of which we needed `bytes`. */
INLINE void message_release(struct channel *channel, int peer, const struct slot *slot,
                            size_t bytes)
{
    struct policy *policy = policy_of(channel);
    struct buffer_choice *buffers = &policy->buffers;
    const enum payload_mode mode = slot_mode(slot);
    policy->posts_in_a_row = 0;
    if (unlikely(++policy->reads_in_a_row > 3) && policy->last_post != channel->calls)
        read_ahead(channel, peer, slot, bytes);
    channel_release(channel, peer, slot);
    if (mode == IN_SLOT || mode == IN_WINDOW)
        return;
    buffers->unanswered = buffers->unanswered > 2 ? buffers->unanswered - 2 : 0;
    if (mode != HANDED_OVER)
        return;
    const struct buffer_ref ref = slot_ref(slot);
    buffers->warm[++buffers->warm_top % WINDOW] =
        (struct claim){ ref_buffer(channel, ref), ref.stamp - 1, ref.skip };
    buffers->warm_count += buffers->warm_count < WINDOW;
}

INLINE void messages_end_call(struct channel *channel)
{
    struct policy *policy = policy_of(channel);
    channel_end(channel);
    note_move(channel);
    pace_end_call(&policy->pace, policy->posts_in_a_row == 1);
}
