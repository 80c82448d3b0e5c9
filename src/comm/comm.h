/* A communicator: a team, and the order in which its calls run. */
#pragma once

#include "base/process.h"
#include "comm/job.h"
#include "ft/diagnose.h"
#include "hier/network.h"

/* Since when the running call has been stuck, and when to look into it next. */
struct watch {
    uint64_t moves, since, next_check;
};

bool watch_is_due(struct watch *watch, uint64_t moves);

/* How often a group has been made a communicator, so that its members tell the times apart. */
struct creations {
    struct creations *next;
    uint64_t group_hash, count;
};

/* Where a v form's blocks are kept. It grows on use. */
struct view_store {
    struct view *each;
    size_t count;
};

struct shmcoll_comm {
    struct team *team;
    struct job *job;
    struct network *network; /* Null on one node. Otherwise the team is this node's ranks. */
    int rank, size;
    unsigned generation;
    struct view_store views; /* for blocking calls */
    struct watch watch;
    uintptr_t host; /* the MPI communicator, if any */

    /* Started requests, oldest first. While there are any, the team needs `locked`. */
    _Atomic(shmcoll_request *) queue;
    shmcoll_request *queue_tail;
    _Atomic bool locked;
    _Atomic uint64_t progress; /* changes as the queue moves */
    shmcoll_request *requests; /* a ring of all that it has allocated */
    size_t request_count;
    _Atomic bool released, connected;
    _Atomic bool attended;    /* a thread is waiting on the queue, so others had better keep off */
    _Atomic bool interrupted; /* until a wait takes it */
    struct mailbox *mailbox;  /* made on use; it needs `locked` */
    _Atomic size_t letters;   /* sends and receives that have not ended */

    board_id board_id;
    bool has_duplicates;
    uint64_t agreements, timed_calls;
    struct creations *creations;
    shmcoll_comm *origin; /* what a persistent request's communicator duplicates */
    shmcoll_comm *next, **link, *next_queuing; /* in the job's lists */
};

#define REQUIRE_USABLE(comm) \
    do { \
        REQUIRE(comm); \
        if (is_inherited((comm)->generation)) \
            return refuse_inherited(); \
    } while (0)

/* The part of creation that can fail. The others then need comm->board_id. */
shmcoll_status comm_new(struct job *job, int capacity, shmcoll_comm **comm);
/*
 * Connects `fresh` once the offers of this node's ranks are in fresh->team->peers. It abandons it
 * if any is 0, as ours is when it is null.
 */
shmcoll_status comm_complete(shmcoll_comm *fresh, int rank, int size, shmcoll_comm **result);

/* What a rank tells the others of a new communicator. */
struct applicant {
    board_id board_id; /* 0 if it has no room */
    struct site site;
    int key;
    int64_t colour;
};

struct applicant comm_applicant(const struct job *job, const shmcoll_comm *fresh);
/* Likewise, for ranks on any nodes, given in their new order. */
shmcoll_status comm_assemble(shmcoll_comm *fresh, const struct applicant *all, int rank, int size,
                             struct transport *transport, shmcoll_comm **result);
/* Makes an assembled communicator span nodes. Takes over a reference to `map`. */
void comm_span(shmcoll_comm *comm, struct node_map *map, int rank, struct transport *transport);

#define NO_COLOUR INT64_MIN
/* These two are collective, and go through the parent's own channels and transport. */
shmcoll_status comm_split(shmcoll_comm *comm, int64_t colour, int key, shmcoll_comm **result);
shmcoll_status comm_duplicate(shmcoll_comm *comm, shmcoll_comm **result);
/* Called by the members of `group` alone. */
shmcoll_status comm_create(shmcoll_comm *comm, const shmcoll_group *group, shmcoll_comm **result);
/* Gives it the manners of an MPI communicator; see channel.forgiving. */
void comm_make_forgiving(shmcoll_comm *comm, bool forgiving);
/* Null unless it spans nodes on a transport of its own, as it does under ULFM. */
const struct recovery_calls *comm_recovery(const shmcoll_comm *comm);

struct position_among_nodes {
    int node, nodes, leader;
    const int *ranks_here; /* by rank in the node; null on one node, where they are the same */
};

struct position_among_nodes comm_position(const shmcoll_comm *comm);
/* The world rank that the last step found itself waiting for, or NOBODY. */
int comm_awaited(const shmcoll_comm *comm);
/* The ranks in the bitmap `chosen`, or all if it is null. */
shmcoll_status comm_group_of(const shmcoll_comm *comm, const uint64_t *chosen,
                             shmcoll_group **group);
/* Drops one that was never connected. Its board is reused only if no rank can be using it. */
void comm_abandon(shmcoll_comm *comm, bool known_unused);
/* Its memory is reused once its requests are freed and all other ranks have released theirs. */
void comm_release(shmcoll_comm *comm);
/* For a released one: closes it unless it has requests, and lets go of the job's lock. */
void comm_close_and_unlock(shmcoll_comm *comm);
/* Drops one whose creation failed here, but may have succeeded on those `ranks` peers. */
void comm_orphan(shmcoll_comm *comm, int ranks);
void comm_destroy_all(struct job *job);
void comm_revoke(shmcoll_comm *comm, enum revocation cause);

INLINE struct channel *comm_channel(const shmcoll_comm *comm)
{
    return &comm->team->channel;
}

INLINE bool comm_try_lock(shmcoll_comm *comm)
{
    return !atomic_exchange_explicit(&comm->locked, true, memory_order_acquire);
}

void comm_lock(shmcoll_comm *comm);

INLINE void comm_unlock(shmcoll_comm *comm)
{
    store_release(&comm->locked, false);
}

void comm_drain(shmcoll_comm *comm);
shmcoll_status comm_finish(shmcoll_comm *comm, struct op *op);

/* Tidies up after a call that has failed. */
COLD void comm_settle_fault(shmcoll_comm *comm);

INLINE shmcoll_status comm_status(shmcoll_comm *comm)
{
    const shmcoll_status status = channel_status(comm_channel(comm));
    if (unlikely(status))
        comm_settle_fault(comm);
    return status;
}

INLINE void comm_begin(shmcoll_comm *comm, struct op *op, enum collective kind)
{
    if (unlikely(comm->network))
        network_begin(comm->network, op);
    else
        op_begin(op, kind);
}

INLINE int comm_ranks_here(const shmcoll_comm *comm)
{
    return comm_channel(comm)->size;
}

INLINE bool comm_spans_nodes(const shmcoll_comm *comm)
{
    return comm->network;
}

/* Takes part in a call with this signature in name only, so that later calls stay in step. */
void comm_skip_call(shmcoll_comm *comm, uint64_t signature);
/* A barrier of this node's ranks, with a signature of the caller's. */
shmcoll_status comm_meet(shmcoll_comm *comm, uint64_t signature);

/* The blocking driver. */
INLINE shmcoll_status comm_run(shmcoll_comm *comm, struct op *op, enum collective kind)
{
    if (unlikely(load_acquire(&comm->queue)))
        comm_drain(comm);
    TRY(comm_status(comm));
    comm_begin(comm, op, kind);
    return op_step(op) ? comm_status(comm) : comm_finish(comm, op);
}
