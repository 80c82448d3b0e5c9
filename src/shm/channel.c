#include "shm/channel.h"

#include <inttypes.h>
#include <stdio.h>

static void forget(struct sent *sent)
{
    sent->key = 0;
    sent->claim.buffer = nullptr;
    sent->spares = 0;
    sent->readers.count = 0;
}

void channel_init(struct channel *channel, const struct segment *segment, struct peer *peers,
                  struct sent *sent, int rank, int size)
{
    for (int peer = 0; peer < size; peer++) {
        peers[peer].board = board_named(segment, peers[peer].board_id);
        peers[peer].consumed = 0;
    }
    *channel = (struct channel){ .sent = sent, .spares = SPARES };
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
        const board_id id = channel->peers[peer].board_id;
        const uint32_t state =
            load_acquire(&segment_member(channel->segment, board_member(id))->state);
        if (state == DEAD || state == LEFT)
            pool_recover(channel->segment, id);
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
        peer->consumed = load_acquire(&peer->board->consumed); /* see channel_give_receipt */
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

static bool spare_is_free(struct channel *channel, unsigned spare)
{
    for (struct sent *sent = channel->sent; sent < channel->sent + RING; sent++) {
        if (sent->spares & 1u << spare && !channel_was_read(channel, sent))
            return false;
        sent->spares &= (uint8_t)~(1u << spare);
    }
    return true;
}

bool channel_take_spare(struct channel *channel, struct outgoing *outgoing)
{
    const struct segment *segment = channel->segment;
    unsigned spare = 0;
    while (spare < channel->spares && !spare_is_free(channel, spare))
        spare++;
    if (spare == channel->spares)
        return false;
    outgoing->mode = IN_WINDOW;
    outgoing->spares = (uint8_t)(1u << spare);
    outgoing->offset =
        spare_offset(segment, board_index(channel->peers[channel->rank].board_id), spare);
    outgoing->bytes = mapping_at(segment->mapping, outgoing->offset);
    if (!outgoing->bytes ||
        (!(channel->board->spares_committed & outgoing->spares) &&
         segment_reserve(segment, outgoing->bytes, outgoing->offset, segment->geometry.spare))) {
        channel_break(channel, SHMCOLL_ERR_MEMORY);
        return false;
    }
    channel->board->spares_committed |= outgoing->spares;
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
    store_release(&channel->board->fault, status); /* publishes the text; see channel_find_fault */
    atomic_fetch_add(&channel->segment->header->alarm, 1);
}

void channel_give_up(struct channel *channel, shmcoll_status status)
{
    if (channel->fault)
        return;
    record_fault(channel, status);
    channel->alarm_seen--; /* so that channel_status looks */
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

static const struct member *member_of(const struct channel *channel, int peer)
{
    return segment_member(channel->segment, board_member(channel->peers[peer].board_id));
}

static void break_for_loss_of(struct channel *channel, int peer)
{
    const struct member *member = member_of(channel, peer);
    channel_break(channel, fail(SHMCOLL_ERR_PROC_FAILED,
                                "rank %d (world rank %d, pid %d) ended in the middle of a call",
                                peer, member->world_rank, member->pid));
}

void channel_mismatch(struct channel *channel, int peer, uint64_t theirs, uint64_t ours)
{
    /* A length may be the zeros that a dead rank's buffers turn into; see channel_check_window. */
    atomic_thread_fence(memory_order_acquire);
    for (int rank = 0; rank < channel->size && !channel->fault; rank++)
        if (load_relaxed(&member_of(channel, rank)->state) == DEAD)
            break_for_loss_of(channel, rank);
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
    if (mapping_at(channel->segment->mapping, slot_ref(slot).offset))
        return true;
    channel_break(channel, SHMCOLL_ERR_MEMORY);
    return false;
}

void channel_check_window(struct channel *channel, int peer, const struct slot *slot)
{
    const int writer = board_member(channel->peers[peer].board_id);
    /* Keeps the flag's load after our reads; member_reclaim sets it before it discards. */
    atomic_thread_fence(memory_order_acquire);
    if (load_relaxed(&member_of(channel, peer)->reclaimed) &&
        slot_ref(slot).offset >= heap_offset(channel->segment, writer))
        break_for_loss_of(channel, peer);
}
