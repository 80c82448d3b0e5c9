/* The one way to wait: spin briefly, then serve everything else while yielding, then sleep. */
#pragma once

#include "comm/comm.h"

enum poll {
    POLL_HOT,       /* only step */
    POLL_COLD,      /* also look for failures and mismatches */
    POLL_BACKGROUND /* likewise, but call neither MPI nor the user's code */
};

enum { READER_PAUSES = 16 };

/* Starts zeroed. */
struct waiter {
    uint64_t progress, since;
    uint64_t began, next_interrupt_check; /* from its first cold pause, whatever moves meanwhile */
    unsigned pauses, yields;
    const struct channel *channel; /* if this thread is stepping its call */
    shmcoll_request *request;      /* or waiting for just this one */
};

enum poll waiter_idle(struct waiter *waiter, struct job *job);
/* After a cold pause. */
bool waiter_is_interrupted(struct waiter *waiter, shmcoll_comm *comm);
/* One round of a waiter's duties, for a test that found its request incomplete. */
void job_serve_others(struct job *job);

/* Pauses once, and says how to poll next. A change in `progress` starts the wait afresh. */
INLINE enum poll waiter_pause(struct waiter *waiter, struct job *job, uint64_t progress)
{
    if (waiter->progress != progress) {
        waiter->progress = progress;
        waiter->since = waiter->pauses = waiter->yields = 0;
    }
    if (unlikely(waiter->pauses++ >= job->spins))
        return waiter_idle(waiter, job);
    cpu_relax();
    return POLL_HOT;
}

bool comm_poll_crowded(shmcoll_comm *comm, struct op *op);
bool comm_poll_cold(shmcoll_comm *comm, struct op *op, enum poll poll);

/* Steps the communicator's running call. True once it has ended, well or not. */
INLINE bool comm_poll(shmcoll_comm *comm, struct op *op, enum poll poll)
{
    struct channel *channel = comm_channel(comm);
    if (unlikely(poll != POLL_HOT))
        return comm_poll_cold(comm, op, poll);
    if (unlikely(comm->job->crowded))
        return comm_poll_crowded(comm, op);
    /* A whole ring ahead there is no hurry, and each look at a reader's progress slows it. */
    if (unlikely(channel->awaited_reader != NOBODY)) {
        channel->awaited_reader = NOBODY;
        for (int i = 0; i < READER_PAUSES; i++)
            cpu_relax();
    }
    return op_step(op) || op_has_failed(op);
}
