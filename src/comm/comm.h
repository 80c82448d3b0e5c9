/* A communicator: a team, and the order in which its calls run. */
#pragma once

#include "coll/network.h"
#include "comm/job.h"
#include "ft/diagnose.h"

/* Since when the running call has been stuck, and when to look into it next. */
struct watch {
    uint64_t moves, since, next_check;
};

/* How often a group has been made a communicator, so that its members tell the times apart. */
struct creations {
    struct creations *next;
    uint64_t group_hash, count;
};

struct shmcoll_comm {
    struct team *team;
    struct job *job;
    struct network *network; /* NULL on one node. Otherwise the team is this node's ranks. */
    int rank, size;
    struct view *views; /* for the blocking v forms */
    struct watch watch;
    uintptr_t host; /* the MPI communicator, if any */

    /* Started requests, oldest first. While there are any, the team needs `locked`. */
    _Atomic(shmcoll_request *) queue;
    shmcoll_request *queue_tail;
    _Atomic bool locked;
    _Atomic uint64_t progress; /* changes as the queue moves */
    shmcoll_request *requests; /* a ring of all that it has allocated */
    size_t request_count;
    _Atomic bool released;

    board_offer offer;
    bool has_duplicates;
    uint64_t agreements;
    struct creations *creations;
    const shmcoll_comm *origin; /* what a persistent request's communicator duplicates */
    shmcoll_comm *next, **link, *next_queuing; /* in the job's lists */
};

/* The part of creation that can fail. The others then need comm->offer. */
shmcoll_status comm_new(struct job *job, int capacity, shmcoll_comm **comm);
/* Call after putting all ranks' offers in comm->team->peers. */
void comm_connect(shmcoll_comm *comm, int rank, int size);
/* Connects `fresh`, or abandons it if any rank's offer is 0, as ours is when it is NULL. */
shmcoll_status comm_complete(shmcoll_comm *fresh, const board_offer *offers, int rank, int size,
                             shmcoll_comm **result);
/* The ranks in the bitmap `chosen`, or all if it is NULL. */
shmcoll_status comm_group_of(const shmcoll_comm *comm, const uint64_t *chosen,
                             shmcoll_group **group);
/* Drops one that was never connected. Its board is reused only if no rank can be using it. */
void comm_abandon(shmcoll_comm *comm, bool known_unused);
/* Its memory is reused once its requests are freed and all other ranks have released theirs. */
void comm_release(shmcoll_comm *comm);
/* For a released one: closes it unless it has requests, and lets go of the job's lock. */
void comm_close_and_unlock(shmcoll_comm *comm);
void comm_destroy_all(struct job *job);
void comm_revoke(shmcoll_comm *comm);

INLINE struct channel *comm_channel(const shmcoll_comm *comm)
{
    return &comm->team->channel;
}

void comm_drain(shmcoll_comm *comm);
shmcoll_status comm_finish(shmcoll_comm *comm, struct op *op);

COLD void comm_abandon_network(shmcoll_comm *comm);

INLINE shmcoll_status comm_status(shmcoll_comm *comm)
{
    const shmcoll_status status = channel_status(comm_channel(comm));
    if (unlikely(status))
        comm_abandon_network(comm);
    return status;
}

INLINE void comm_begin(shmcoll_comm *comm, struct op *op, enum collective kind, bool may_wait)
{
    if (network_handles(kind) && unlikely(comm->network))
        network_begin(comm->network, op, may_wait);
    else
        op_begin(op, kind);
}

/* The blocking driver. */
INLINE shmcoll_status comm_run(shmcoll_comm *comm, struct op *op, enum collective kind)
{
    if (unlikely(load_acquire(&comm->queue)))
        comm_drain(comm);
    TRY(comm_status(comm));
    comm_begin(comm, op, kind, true);
    return op_step(op) ? comm_status(comm) : comm_finish(comm, op);
}
