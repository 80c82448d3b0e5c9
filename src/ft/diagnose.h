/* Why a call cannot, or must not, succeed. */
#pragma once

#include "ft/member.h"
#include "shm/channel.h"

/* Looks at every member, and changes nothing but this thread's last error. */
COLD shmcoll_status channel_find_fault(const struct channel *channel);
/* After an alarm: breaks the channel if there is a fault. */
COLD shmcoll_status channel_inspect(struct channel *channel);
/* Examines the ranks that a step just found itself waiting for, and rings those that may sleep. */
void channel_diagnose(struct channel *channel);
/* Sets this thread's last error to say what became of `peer`, and returns the matching status. */
COLD shmcoll_status peer_failure(const struct channel *channel, int peer);
/* Likewise if `peer` has revoked the communicator. */
shmcoll_status peer_revocation(const struct channel *channel, int peer);

/* Also called when a call ends, since the memory that it read may have been reclaimed. */
INLINE shmcoll_status channel_status(struct channel *channel)
{
    atomic_thread_fence(memory_order_acquire);
    return likely(load_relaxed(channel->alarm) == channel->alarm_seen) ? SHMCOLL_SUCCESS
                                                                       : channel_inspect(channel);
}

INLINE int peer_member(const struct channel *channel, int peer)
{
    return board_member(channel->peers[peer].board_id);
}

INLINE bool peer_has_closed(const struct channel *channel, int peer)
{
    return load_acquire(&channel->peers[peer].board->generation) !=
           board_generation(channel->peers[peer].board_id);
}

/* Whether the peer will never again act on this communicator, or is to be treated so. */
INLINE bool peer_is_gone(const struct channel *channel, int peer)
{
    return member_state(channel->segment, peer_member(channel, peer)) != ALIVE ||
           peer_has_closed(channel, peer);
}
