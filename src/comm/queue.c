/* Advances started requests, from the thread that waits or from the background thread. */
#include "comm/request.h"

#include <sched.h>
#include <stdio.h>

enum { BACKGROUND_MOVES = 8 }; /* then it lets go of its locks, and beats */

void comm_lock(shmcoll_comm *comm)
{
    while (!comm_try_lock(comm))
        sched_yield();
}

static void become_head(shmcoll_comm *comm, shmcoll_request *request)
{
    comm->queue_tail = request;
    store_relaxed(&comm_channel(comm)->board->queued, true);
    store_release(&comm->queue, request);
}

void request_enqueue(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    request->next = nullptr;
    if (is_reduction(request->op.kind))
        fegetmode(&request->rounding);
    store_relaxed(&request->state, REQUEST_ACTIVE);
    if (request->begun) {
        become_head(comm, request);
    } else {
        comm_lock(comm);
        if (load_relaxed(&comm->queue))
            comm->queue_tail = comm->queue_tail->next = request;
        else
            become_head(comm, request);
        comm_unlock(comm);
        queue_advance(comm, POLL_HOT);
    }
    progress_note_request(&comm->job->progress);
}

const char *request_error(const shmcoll_request *request)
{
    return request->is_letter ? request->letter.error
                              : comm_channel(request->comm)->board->fault_text;
}

void request_conclude(shmcoll_request *request, shmcoll_status status)
{
    struct job *job = request->comm->job;
    struct notice *notice = request->notice;
    char error[ERROR_TEXT];
    if (unlikely(notice)) { /* once it is DONE, another thread may reuse it */
        snprintf(error, sizeof error, "%s", status ? request_error(request) : "");
        request->notice = nullptr;
    }
    request->status = status;
    store_release(&request->state, REQUEST_DONE);
    if (unlikely(notice))
        progress_post(job, notice, status, error);
}

static bool needs_users_thread(const struct op *op)
{
    return is_reduction(op->kind) && !op->reducer.kernel &&
           !(op->reducer.user.flags & SHMCOLL_OP_ANY_THREAD);
}

static __attribute__((noinline)) bool begin(shmcoll_comm *comm, shmcoll_request *request)
{
    if (channel_status(comm_channel(comm)))
        return false;
    comm_begin(comm, &request->op, request->op.kind);
    return request->begun = true;
}

/* True once it has ended, well or not. */
static bool step(shmcoll_comm *comm, shmcoll_request *request, enum poll poll)
{
    femode_t own = request->rounding;
    if (is_reduction(request->op.kind))
        fegetmode(&own);
    const bool differs =
        memcmp(&own, &request->rounding, sizeof own) !=
        0; /* NOLINT(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c) */
    if (unlikely(differs))
        fesetmode(&request->rounding);
    const bool ended =
        !(request->begun || begin(comm, request)) || comm_poll(comm, &request->op, poll);
    if (unlikely(differs))
        fesetmode(&own);
    return ended;
}

bool queue_advance(shmcoll_comm *comm, enum poll poll)
{
    if (!comm_try_lock(comm))
        return false;
    struct channel *channel = comm_channel(comm);
    bool moved = unlikely(load_relaxed(&comm->letters)) && mail_advance(comm, poll != POLL_HOT);
    /* Once the queue is empty, the starting thread may be using the team without the lock. */
    for (shmcoll_request *request = load_acquire(&comm->queue), *next; request; request = next) {
        if (poll == POLL_BACKGROUND && (comm_spans_nodes(comm) || needs_users_thread(&request->op)))
            break;
        const uint64_t moves = channel->moves;
        if (poll == POLL_BACKGROUND)
            channel->last_move = moves + BACKGROUND_MOVES;
        const bool ended = step(comm, request, poll);
        channel->last_move = UINT64_MAX;
        moved |= ended || channel->moves != moves;
        if (!ended)
            break;
        const shmcoll_status status = comm_status(comm);
        next = request->next;
        store_relaxed(&channel->board->queued, next != nullptr);
        store_release(&comm->queue, next);
        request_conclude(request, status);
    }
    if (moved)
        store_relaxed(&comm->progress, load_relaxed(&comm->progress) + 1);
    comm_unlock(comm);
    return moved;
}

static bool has_active_requests(const shmcoll_comm *comm)
{
    return load_relaxed(&comm->queue) || load_relaxed(&comm->letters);
}

/* A sender has asked us to make room, on some communicator. */
static bool empty_inboxes(struct job *job)
{
    _Atomic bool *asked = &segment_member(&job->segment, job->segment.rank)->mail_waits;
    bool moved = false;
    if (likely(!load_relaxed(asked)) || !atomic_exchange(asked, false))
        return false;
    for (shmcoll_comm *comm = job->open; comm; comm = comm->next)
        if (load_acquire(&comm->connected) && !inbox_is_empty(&comm_channel(comm)->board->inbox) &&
            comm_try_lock(comm)) {
            moved |= mail_make_room(comm);
            store_relaxed(&comm->progress, load_relaxed(&comm->progress) + 1);
            comm_unlock(comm);
        }
    return moved;
}

bool job_sweep(struct job *job, enum poll poll)
{
    if (pthread_mutex_trylock(&job->lock) != 0)
        return false;
    bool moved = empty_inboxes(job);
    for (shmcoll_comm *comm = job->queuing; comm; comm = comm->next_queuing)
        if (has_active_requests(comm) &&
            !(poll == POLL_BACKGROUND && load_relaxed(&comm->attended)))
            moved |= queue_advance(comm, poll);
    pthread_mutex_unlock(&job->lock);
    return moved;
}

bool job_is_busy(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    const shmcoll_comm *comm = job->queuing;
    while (comm && !has_active_requests(comm))
        comm = comm->next_queuing;
    pthread_mutex_unlock(&job->lock);
    return comm;
}

void comm_drain(shmcoll_comm *comm)
{
    struct waiter waiter = {};
    for (enum poll poll = POLL_HOT; queue_advance(comm, poll), load_acquire(&comm->queue);) {
        poll = waiter_pause(&waiter, comm->job, load_relaxed(&comm->progress));
        if (poll != POLL_HOT && waiter_is_interrupted(&waiter, comm))
            comm_revoke(comm, BY_INTERRUPT);
    }
}

void request_await(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    struct waiter waiter = { .request = request };
    for (enum poll poll = POLL_HOT; !request_poll(request, poll);)
        poll = waiter_pause(&waiter, comm->job, load_relaxed(&comm->progress));
}

/* A persistent request's communicator is hidden, so the program interrupts its origin. */
static bool origin_is_interrupted(const shmcoll_comm *comm)
{
    pthread_mutex_lock(&comm->job->lock);
    const bool interrupted = comm->origin && atomic_exchange(&comm->origin->interrupted, false);
    pthread_mutex_unlock(&comm->job->lock);
    return interrupted;
}

/* A receive may be posted long before it is needed, so only the time in a wait counts against it.
 */
shmcoll_status request_check_patience(shmcoll_request *request, struct waiter *waiter)
{
    shmcoll_comm *comm = request->comm;
    const uint64_t timeout = comm->job->settings->value[SET_CALL_TIMEOUT];
    if (timeout && request->is_letter && clock_now() - waiter->began > timeout)
        mail_time_out(request);
    if (waiter_is_interrupted(waiter, comm) || (request->persistent && origin_is_interrupted(comm)))
        return fail(SHMCOLL_ERR_INTERRUPTED, "the wait was interrupted");
    return SHMCOLL_SUCCESS;
}

shmcoll_status request_await_until(shmcoll_request *request, uint64_t deadline)
{
    shmcoll_comm *comm = request->comm;
    struct waiter waiter = { .request = request };
    shmcoll_status status = SHMCOLL_SUCCESS;
    for (enum poll poll = POLL_HOT; !status && !request_poll(request, poll);) {
        if (deadline != FOREVER && clock_now() >= deadline)
            break;
        store_relaxed(&comm->attended, true);
        poll = waiter_pause(&waiter, comm->job, load_relaxed(&comm->progress));
        if (poll != POLL_HOT)
            status = request_check_patience(request, &waiter);
    }
    store_relaxed(&comm->attended, false);
    return status;
}

shmcoll_status request_collect(shmcoll_request *request)
{
    const shmcoll_status status = request->status;
    if (unlikely(status))
        set_error("%s", request_error(request));
    if (request->persistent)
        store_relaxed(&request->state, REQUEST_INACTIVE);
    else
        request_release(request);
    return status;
}
