#include "shm/channel.h"

#include <inttypes.h>
#include <stdio.h>

static void forget(struct sent *sent)
{
    sent->key = 0;
    sent->claim.buffer = NULL;
    sent->holds_spare = false;
    sent->readers.count = 0;
}

void channel_init(struct channel *channel, const struct segment *segment, struct peer *peers,
                  int rank, int size)
{
    for (int peer = 0; peer < size; peer++) {
        peers[peer].board = offer_board(segment, peers[peer].offer);
        peers[peer].consumed = 0;
    }
    memset(channel, 0, offsetof(struct channel, sent));
    channel->board = peers[rank].board;
    channel->peers = peers;
    channel->segment = segment;
    channel->base = (char *)segment->header;
    channel->slot_bytes = segment->geometry.slot;
    channel->slot_pitch = segment->geometry.slot_pitch;
    channel->chunk = segment->geometry.chunk;
    channel->rank = rank;
    channel->size = size;
    channel->awaited_writer = channel->awaited_reader = NOBODY;
    channel->last_move = UINT64_MAX;
    channel->alarm = &segment->header->alarm;
    for (int i = 0; i < RING; i++)
        forget(&channel->sent[i]);
}

static void empty_slot(struct channel *channel, struct sent *sent)
{
    store_relaxed(&channel_slot(channel, channel->board, sent->key)->key, 0);
    forget(sent);
}

void channel_clear(struct channel *channel)
{
    for (struct sent *sent = channel->sent; sent < channel->sent + RING; sent++) {
        if (sent->claim.buffer)
            claim_abandon(sent->claim);
        if (sent->key)
            empty_slot(channel, sent);
    }
    for (int peer = 0; peer < channel->size; peer++) {
        const board_offer offer = channel->peers[peer].offer;
        const uint32_t state =
            load_acquire(&segment_member(channel->segment, offer_member(offer))->state);
        if (state == DEAD || state == LEFT)
            pool_recover(channel->segment, offer);
    }
}

/*
 * Removes keys so old that they would soon pass for new. Every call links all ranks (a sparse
 * alltoall does so regularly) and no writer gets more than RING calls ahead of its reader, so
 * even the slowest of 1,024 ranks is far past the horizon.
 */
void channel_scrub(struct channel *channel)
{
    const uint64_t horizon = channel->call_key - ((uint64_t)SCRUB_CALLS / 2 << ROUND_BITS);
    for (struct sent *sent = channel->sent; sent < channel->sent + RING; sent++)
        if (sent->key && key_before(sent->key, horizon))
            empty_slot(channel, sent);
    for (int peer = 0; peer < channel->size; peer++)
        channel->peers[peer].consumed = horizon;
}

bool channel_ask_readers(struct channel *channel, const struct sent *sent)
{
    const bool everyone = sent->readers.count == EVERYONE;
    for (int i = 0; i < (everyone ? channel->size : sent->readers.count); i++) {
        const int rank = everyone ? i : sent->readers.rank[i];
        struct peer *peer = &channel->peers[rank];
        if (rank == channel->rank || key_before(sent->key, peer->consumed))
            continue;
        peer->consumed = load_acquire(&peer->board->consumed);
        if (!key_before(sent->key, peer->consumed)) {
            channel->awaited_reader = rank;
            channel->awaited_receipt = sent->key;
            return false;
        }
    }
    return true;
}

bool channel_drained(struct channel *channel)
{
    for (int i = 0; i < RING; i++)
        if (!channel_was_read(channel, &channel->sent[i]))
            return false;
    return true;
}

static void record_fault(struct channel *channel, shmcoll_status status)
{
    channel->fault = status;
    snprintf(channel->board->fault_text, ERROR_TEXT, "%s", shmcoll_last_error());
}

void channel_break(struct channel *channel, shmcoll_status status)
{
    if (channel->fault && !channel->fault_is_local)
        return;
    channel->fault_is_local = false;
    record_fault(channel, status);
    store_release(&channel->board->fault, status); /* publishes the text; see find_fault */
    atomic_fetch_add(&channel->segment->header->alarm, 1);
}

void channel_disagree(struct channel *channel)
{
    if (!channel->forgiving) {
        channel_break(channel, SHMCOLL_ERR_MISMATCH);
    } else if (!channel->fault) {
        record_fault(channel, SHMCOLL_ERR_MISMATCH);
        channel->fault_is_local = true;
        channel->mismatched_peer = NOBODY;
        channel->alarm_seen--; /* so that channel_status looks */
    }
}

void channel_mismatch(struct channel *channel, int peer, uint64_t theirs, uint64_t ours)
{
    if (channel->fault)
        return;
    set_error("rank %d called %s while rank %d called %s, call %" PRIu64, peer,
              signature_describe(theirs).text, channel->rank, signature_describe(ours).text,
              channel->calls);
    channel_disagree(channel);
    channel->mismatched_peer = peer;
    channel->mismatched_signature = theirs;
}

bool channel_map_message(struct channel *channel, const struct slot *slot)
{
    if (mapping_at(channel->segment->mapping, slot_parcel(slot).offset))
        return true;
    channel_break(channel, SHMCOLL_ERR_MEMORY);
    return false;
}

void channel_check_window(struct channel *channel, int peer, const struct slot *slot)
{
    const struct segment *segment = channel->segment;
    const int writer = offer_member(channel->peers[peer].offer);
    const struct member *member = segment_member(segment, writer);
    /* Keeps the flag's load after our reads; member_reclaim sets it before it discards. */
    atomic_thread_fence(memory_order_acquire);
    if (load_relaxed(&member->reclaimed) &&
        slot_parcel(slot).offset >= heap_offset(segment, writer))
        channel_break(channel, fail(SHMCOLL_ERR_PROC_FAILED,
                                    "rank %d (world rank %d, pid %d) ended in the middle of a call",
                                    peer, member->world_rank, member->pid));
}
