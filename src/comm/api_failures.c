/* What survivors can do. */
#include "comm/wait.h"
#include "ft/agree.h"

static shmcoll_status agree(shmcoll_comm *comm, struct agreement *agreement)
{
    const struct channel *channel = comm_channel(comm);
    TRY(comm_require_one_node(comm, "agreement"));
    agreement->channel = channel;
    agreement->round = ++comm->agreements;
    struct waiter waiter = { 0 };
    for (;;) {
        const bool done = member_state(channel->segment, channel->segment->rank) == ALIVE &&
                          agreement_step(agreement);
        if (member_state(channel->segment, channel->segment->rank) != ALIVE)
            return peer_failure(channel, channel->rank);
        if (done)
            return SHMCOLL_SUCCESS;
        if (agreement->phase == COLLECTING && agreement->awaited < channel->size &&
            waiter_pause(&waiter, comm->job, (uint64_t)agreement->awaited) != POLL_HOT)
            member_probe(channel->segment, peer_member(channel, agreement->awaited));
    }
}

shmcoll_status shmcoll_comm_failed(shmcoll_comm *comm, shmcoll_group **failed)
{
    REQUIRE(comm);
    REQUIRE(failed);
    const struct channel *channel = comm_channel(comm);
    uint64_t known[BITMAP_WORDS(SHMCOLL_MAX_RANKS)] = { 0 };
    for (int peer = 0; peer < channel->size; peer++)
        if (state_is_failed(member_probe(channel->segment, peer_member(channel, peer))))
            bitmap_add(known, (size_t)peer);
    return comm_group_of(comm, known, failed);
}

shmcoll_status shmcoll_comm_revoke(shmcoll_comm *comm)
{
    REQUIRE(comm);
    const struct channel *channel = comm_channel(comm);
    if (member_state(channel->segment, channel->segment->rank) != ALIVE)
        return peer_failure(channel, channel->rank);
    comm_revoke(comm);
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_comm_agree(shmcoll_comm *comm, uint32_t *flag)
{
    REQUIRE(comm);
    REQUIRE(flag);
    struct agreement agreement = { .flag = *flag };
    TRY(agree(comm, &agreement));
    *flag = agreement.flag;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_comm_agree_failed(shmcoll_comm *comm, shmcoll_group **failed)
{
    REQUIRE(comm);
    REQUIRE(failed);
    struct agreement agreement = { 0 };
    TRY(agree(comm, &agreement));
    return comm_group_of(comm, agreement.failed, failed);
}

shmcoll_status shmcoll_comm_shrink(shmcoll_comm *comm, shmcoll_comm **survivors)
{
    REQUIRE(comm);
    REQUIRE(survivors);
    TRY(comm_require_one_node(comm, "shrinking"));
    shmcoll_comm *fresh = NULL;
    comm_new(comm->job, comm->size, &fresh);
    struct agreement agreement = { .value = fresh ? fresh->offer : 0 };
    const shmcoll_status status = agree(comm, &agreement);
    if (status) {
        comm_abandon(fresh, false);
        return status;
    }
    board_offer offers[SHMCOLL_MAX_RANKS];
    int rank = 0, size = 0;
    for (int peer = 0; peer < comm->size; peer++) {
        if (peer == comm->rank)
            rank = size;
        if (!bitmap_has(agreement.failed, (size_t)peer))
            offers[size++] = agreement_value(&agreement, peer);
    }
    /* Expelled since the agreement, we may have read the ballots of a later one. */
    if (member_state(&comm->job->segment, comm->job->segment.rank) != ALIVE) {
        comm_abandon(fresh, false);
        return peer_failure(comm_channel(comm), comm->rank);
    }
    return comm_complete(fresh, offers, rank, size, survivors);
}
