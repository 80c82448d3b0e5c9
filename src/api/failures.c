/* What survivors can do. */
#include "comm/wait.h"
#include "ft/agree.h"

#include <stdlib.h>

static shmcoll_status check_not_expelled(const shmcoll_comm *comm)
{
    const struct channel *channel = comm_channel(comm);
    return member_state(channel->segment, channel->segment->rank) == ALIVE
               ? SHMCOLL_SUCCESS
               : peer_failure(channel, channel->rank);
}

static shmcoll_status agree(shmcoll_comm *comm, struct agreement *agreement)
{
    const struct channel *channel = comm_channel(comm);
    agreement->channel = channel;
    agreement->round = ++comm->agreements;
    struct waiter waiter = {};
    for (;;) {
        const bool done = member_state(channel->segment, channel->segment->rank) == ALIVE &&
                          agreement_step(agreement);
        TRY(check_not_expelled(comm));
        if (done)
            return SHMCOLL_SUCCESS;
        if (agreement->phase == COLLECTING && agreement->awaited < channel->size &&
            waiter_pause(&waiter, comm->job, (uint64_t)agreement->awaited) != POLL_HOT)
            member_probe(channel->segment, peer_member(channel, agreement->awaited));
    }
}

static shmcoll_status mark_known_failed(shmcoll_comm *comm, uint64_t *failed)
{
    const struct channel *channel = comm_channel(comm);
    const int *ranks = comm_position(comm).ranks_here;
    for (int peer = 0; peer < channel->size; peer++)
        if (state_is_failed(member_probe(channel->segment, peer_member(channel, peer))))
            bitmap_add(failed, (size_t)(ranks ? ranks[peer] : peer));
    return comm_recovery(comm) ? comm_recovery(comm)->mark_known_failed(comm, failed)
                               : SHMCOLL_SUCCESS;
}

static shmcoll_status mark_agreed_failed(shmcoll_comm *comm, uint64_t *failed)
{
    struct agreement agreement = {};
    TRY(check_not_expelled(comm));
    if (comm_recovery(comm))
        return comm_recovery(comm)->mark_agreed_failed(comm, failed);
    if (comm_spans_nodes(comm)) /* without ULFM, any failure there has ended the job */
        return shmcoll_barrier(comm);
    TRY(agree(comm, &agreement));
    memcpy(failed, agreement.failed, BITMAP_WORDS(comm->size) * sizeof *failed);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status group_marked(shmcoll_comm *comm,
                                   shmcoll_status (*mark)(shmcoll_comm *, uint64_t *),
                                   shmcoll_group **failed)
{
    REQUIRE_USABLE(comm);
    REQUIRE(failed);
    uint64_t *bitmap = calloc(BITMAP_WORDS(comm->size), sizeof *bitmap);
    shmcoll_status status = bitmap ? mark(comm, bitmap) : out_of_memory();
    if (!status)
        status = comm_group_of(comm, bitmap, failed);
    free(bitmap);
    return status;
}

shmcoll_status shmcoll_comm_failed(shmcoll_comm *comm, shmcoll_group **failed)
{
    return group_marked(comm, mark_known_failed, failed);
}

shmcoll_status shmcoll_comm_agree_failed(shmcoll_comm *comm, shmcoll_group **failed)
{
    return group_marked(comm, mark_agreed_failed, failed);
}

shmcoll_status shmcoll_comm_revoke(shmcoll_comm *comm)
{
    REQUIRE_USABLE(comm);
    TRY(check_not_expelled(comm));
    if (comm_recovery(comm))
        TRY(comm_recovery(comm)->revoke(comm));
    else if (comm_spans_nodes(comm))
        return refuse("revoking across nodes needs an MPI with ULFM, such as Open MPI 5 under "
                      "mpiexec --with-ft ulfm");
    comm_revoke(comm, ON_REQUEST);
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_comm_agree(shmcoll_comm *comm, uint32_t *flag)
{
    REQUIRE_USABLE(comm);
    REQUIRE(flag);
    TRY(check_not_expelled(comm));
    if (comm_recovery(comm))
        return comm_recovery(comm)->agree(comm, flag);
    if (comm_spans_nodes(comm))
        return shmcoll_allreduce(SHMCOLL_IN_PLACE, flag, 1, SHMCOLL_UINT32, SHMCOLL_BAND, comm);
    struct agreement agreement = { .flag = *flag };
    TRY(agree(comm, &agreement));
    *flag = agreement.flag;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_comm_shrink(shmcoll_comm *comm, shmcoll_comm **survivors)
{
    REQUIRE_USABLE(comm);
    REQUIRE(survivors);
    TRY(check_not_expelled(comm));
    if (comm_recovery(comm))
        return comm_recovery(comm)->shrink(comm, survivors);
    if (comm_spans_nodes(comm))
        return comm_duplicate(comm, survivors);
    shmcoll_comm *fresh = nullptr;
    comm_new(comm->job, comm->size, &fresh);
    struct agreement agreement = { .value = fresh ? fresh->board_id : 0 };
    const shmcoll_status status = agree(comm, &agreement);
    if (status) {
        comm_abandon(fresh, false);
        return status;
    }
    int rank = 0, size = 0;
    for (int peer = 0; fresh && peer < comm->size; peer++) {
        if (peer == comm->rank)
            rank = size;
        if (!bitmap_has(agreement.failed, (size_t)peer))
            fresh->team->peers[size++].board_id = agreement_value(&agreement, peer);
    }
    /* Expelled since the agreement, we may have read the ballots of a later one. */
    if (check_not_expelled(comm)) {
        comm_abandon(fresh, false);
        return SHMCOLL_ERR_EXPELLED;
    }
    return comm_complete(fresh, rank, size, survivors);
}
