#include "ft/diagnose.h"

#include <inttypes.h>

shmcoll_status peer_failure(const struct channel *channel, int peer)
{
    const struct member *member = segment_member(channel->segment, peer_member(channel, peer));
    const enum member_state state = member_state(channel->segment, peer_member(channel, peer));
    if (peer == channel->rank)
        return fail(SHMCOLL_ERR_EXPELLED, "this rank (%d) stalled and was expelled", peer);
    return fail(SHMCOLL_ERR_PROC_FAILED, "rank %d (world rank %d, pid %d) %s", peer,
                member->world_rank, member->pid,
                state == DEAD       ? "died"
                : state == EXPELLED ? "stalled and was expelled"
                : state == LEFT     ? "left the job while it was still needed"
                                    : "freed the communicator while it was still needed");
}

shmcoll_status peer_revocation(const struct channel *channel, int peer)
{
    switch (load_acquire(&channel->peers[peer].board->revoked)) {
    case NOT_REVOKED: return SHMCOLL_SUCCESS;
    case BY_INTERRUPT:
        return fail(peer == channel->rank ? SHMCOLL_ERR_INTERRUPTED : SHMCOLL_ERR_REVOKED,
                    "rank %d was interrupted in a blocking call", peer);
    case BY_TIMEOUT:
        return fail(SHMCOLL_ERR_TIMEOUT, "rank %d timed out in a send or receive", peer);
    default: return fail(SHMCOLL_ERR_REVOKED, "rank %d revoked the communicator", peer);
    }
}

shmcoll_status channel_find_fault(const struct channel *channel)
{
    if (state_is_failed(member_state(channel->segment, channel->segment->rank)))
        return peer_failure(channel, channel->rank);
    for (int peer = 0; peer < channel->size; peer++)
        if (state_is_failed(member_state(channel->segment, peer_member(channel, peer))))
            return peer_failure(channel, peer);
    TRY(peer_revocation(channel, channel->rank));
    for (int peer = 0; peer < channel->size; peer++) {
        const struct board *board = channel->peers[peer].board;
        const uint32_t fault = load_acquire(&board->fault);
        if (fault && fault != SHMCOLL_ERR_INTERRUPTED)
            return fail((shmcoll_status)fault, "%s", board->fault_text);
        TRY(peer_revocation(channel, peer));
    }
    return SHMCOLL_SUCCESS;
}

shmcoll_status channel_inspect(struct channel *channel)
{
    if (channel->fault)
        return fail(channel->fault, "%s", channel->board->fault_text);
    const uint32_t alarm = load_acquire(channel->alarm);
    const shmcoll_status status = channel_find_fault(channel);
    if (status)
        channel_break(channel, status);
    else
        channel->alarm_seen = alarm;
    return status;
}

/* The peer's signature for our present call, if it has got there and not too far beyond. */
static bool read_signature(const struct channel *channel, int peer, uint64_t *signature)
{
    const struct board *board = channel->peers[peer].board;
    if (load_acquire(&board->entered) < channel->calls)
        return false;
    *signature = load_acquire(&board->signatures[channel->calls % SIGNATURE_HISTORY]);
    return load_acquire(&board->entered) < channel->calls + SIGNATURE_HISTORY - 1;
}

static bool is_still_missing(const struct channel *channel, int peer, bool as_writer)
{
    struct board *board = channel->peers[peer].board;
    const uint64_t key = as_writer ? channel->awaited_message : channel->awaited_receipt;
    return as_writer ? load_acquire(&channel_slot(channel, board, key)->key) != key
                     : !key_before(key, load_acquire(&board->consumed));
}

static bool differs(const struct channel *channel, uint64_t theirs)
{
    return channel->sizes_may_differ
               ? signature_resized(theirs, 0) != signature_resized(channel->signature, 0)
               : theirs != channel->signature;
}

static void examine(struct channel *channel, int peer, bool as_writer)
{
    const struct board *board = channel->peers[peer].board;
    const int member = peer_member(channel, peer);
    member_probe(channel->segment, member);
    /* Read before is_still_missing, or we could blame a peer that delivered and then left. */
    const bool gone = peer_is_gone(channel, peer);
    const bool past =
        !key_before(load_acquire(&board->consumed), calls_later(channel->call_key, 1));
    uint64_t theirs;
    if ((gone ? channel_inspect(channel) : channel_status(channel)) ||
        !is_still_missing(channel, peer, as_writer))
        return;
    if (read_signature(channel, peer, &theirs) && differs(channel, theirs)) {
        channel_mismatch(channel, peer, theirs, channel->signature);
        channel->mismatched_peer = NOBODY; /* it is no message that we could take */
    } else if (past) {
        set_error("rank %d finished call %" PRIu64 " without sending what rank %d expects in %s",
                  peer, channel->calls, channel->rank,
                  collective_name(signature_kind(channel->signature)));
        channel_disagree(channel);
    } else if (gone) {
        channel_break(channel, peer_failure(channel, peer));
    } else if (load_relaxed(&board->queued)) {
        member_ring(channel->segment, member);
    }
}

void channel_diagnose(struct channel *channel)
{
    if (channel->awaited_writer != NOBODY)
        examine(channel, channel->awaited_writer, true);
    if (channel->awaited_reader != NOBODY)
        examine(channel, channel->awaited_reader, false);
}
