/*
 * The nonblocking and persistent drivers. A communicator's requests run in the order they were
 * started. A persistent request has a communicator of its own, so it may start in any order.
 */
#pragma once

#include "comm/mail.h"
#include "comm/wait.h"

#include <fenv.h>

enum request_state { REQUEST_FREE, REQUEST_INACTIVE, REQUEST_ACTIVE, REQUEST_DONE };

struct shmcoll_request {
    _Atomic int state; /* whichever thread finishes it stores DONE, with release */
    shmcoll_status status;
    bool persistent, begun, holds_shapes, is_letter;
    shmcoll_comm *comm;
    shmcoll_request *next;      /* in the queue */
    shmcoll_request *neighbour; /* in the communicator's ring, or among the job's spares */
    struct view_store views;
    void *twin;            /* the interposer's, kept across reuse */
    femode_t rounding;     /* of the thread that started it, for whichever thread folds */
    struct notice *notice; /* set and taken under the communicator's lock */
    union {
        struct op op;
        struct letter letter;
    };
};

shmcoll_status request_allocate(shmcoll_comm *comm, shmcoll_request **request);
void request_release(shmcoll_request *request);
void request_enqueue(shmcoll_request *request);
/* Steps the queue and the mail, unless another thread is doing so. Returns whether anything moved.
 */
bool queue_advance(shmcoll_comm *comm, enum poll poll);
/* Steps every communicator's queue. */
bool job_sweep(struct job *job, enum poll poll);
/* Whether any of its requests is active. */
bool job_is_busy(struct job *job);
void request_await(shmcoll_request *request);
/* SHMCOLL_SUCCESS once it has ended or the deadline has passed, or SHMCOLL_ERR_INTERRUPTED. */
shmcoll_status request_await_until(shmcoll_request *request, uint64_t deadline);
/* For a wait that has found it active in a cold poll. */
shmcoll_status request_check_patience(shmcoll_request *request, struct waiter *waiter);
/* The text of the error that it has ended with. */
const char *request_error(const shmcoll_request *request);
/* Ends an active request, under the communicator's lock. */
void request_conclude(shmcoll_request *request, shmcoll_status status);
/* Collects a request that is DONE: it becomes inactive or free. */
shmcoll_status request_collect(shmcoll_request *request);

/* These three are called with the job's lock held. */
bool request_any_in_use(const shmcoll_comm *comm);
void request_surrender_all(shmcoll_comm *comm);
void request_destroy_spares(struct job *job);

INLINE enum request_state request_state(const shmcoll_request *request)
{
    return (enum request_state)load_acquire(&request->state);
}

/* Whether it no longer needs waiting for. */
INLINE bool request_poll(shmcoll_request *request, enum poll poll)
{
    if (request_state(request) == REQUEST_ACTIVE)
        queue_advance(request->comm, poll);
    return request_state(request) != REQUEST_ACTIVE;
}

/* An inactive request. Only the thread that starts the communicator's calls takes them. */
INLINE shmcoll_status request_acquire(shmcoll_comm *comm, shmcoll_request **result)
{
    *result = comm->requests;
    if (unlikely(!*result || request_state(*result) != REQUEST_FREE))
        TRY(request_allocate(comm, result));
    store_relaxed(&(*result)->state, REQUEST_INACTIVE);
    (*result)->is_letter = false;
    return SHMCOLL_SUCCESS;
}

INLINE void request_finish(shmcoll_request *request)
{
    request->status = comm_status(request->comm);
    store_release(&request->state, REQUEST_DONE);
}

/* An empty queue is ours alone, so the first step needs no lock. */
INLINE void request_start(shmcoll_request *request, enum collective kind)
{
    shmcoll_comm *comm = request->comm;
    request->begun = !load_acquire(&comm->queue);
    if (likely(request->begun)) {
        const bool broken = comm_status(comm);
        if (!broken)
            comm_begin(comm, &request->op, kind);
        if (broken || op_step(&request->op)) {
            request_finish(request);
            return;
        }
    }
    request_enqueue(request);
}
