/* Advances started requests, from the thread that waits or from the background thread. */
#include "comm/request.h"

#include <sched.h>

enum { BACKGROUND_MOVES = 8 }; /* then it lets go of its locks, and beats */

static bool try_lock(shmcoll_comm *comm)
{
    return !atomic_exchange_explicit(&comm->locked, true, memory_order_acquire);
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
    request->next = NULL;
    if (is_reduction(request->op.kind))
        fegetmode(&request->rounding);
    store_relaxed(&request->state, REQUEST_ACTIVE);
    if (request->begun) {
        become_head(comm, request);
        return;
    }
    while (!try_lock(comm))
        sched_yield();
    if (load_relaxed(&comm->queue))
        comm->queue_tail = comm->queue_tail->next = request;
    else
        become_head(comm, request);
    store_release(&comm->locked, false);
    queue_advance(comm, POLL_HOT);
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
    if (!try_lock(comm))
        return false;
    struct channel *channel = comm_channel(comm);
    bool moved = false;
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
        request->status = comm_status(comm);
        next = request->next;
        store_relaxed(&channel->board->queued, next != NULL);
        store_release(&comm->queue, next);
        store_release(&request->state, REQUEST_DONE);
    }
    if (moved)
        store_relaxed(&comm->progress, load_relaxed(&comm->progress) + 1);
    store_release(&comm->locked, false);
    return moved;
}

bool job_sweep(struct job *job, enum poll poll)
{
    if (pthread_mutex_trylock(&job->lock) != 0)
        return false;
    bool moved = false;
    for (shmcoll_comm *comm = job->queuing; comm; comm = comm->next_queuing)
        if (load_relaxed(&comm->queue))
            moved |= queue_advance(comm, poll);
    pthread_mutex_unlock(&job->lock);
    return moved;
}

void comm_drain(shmcoll_comm *comm)
{
    struct waiter waiter = { 0 };
    for (enum poll poll = POLL_HOT; queue_advance(comm, poll), load_acquire(&comm->queue);)
        poll = waiter_pause(&waiter, comm->job, load_relaxed(&comm->progress));
}

void request_await(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    struct waiter waiter = { 0 };
    for (enum poll poll = POLL_HOT; !request_poll(request, poll);)
        poll = waiter_pause(&waiter, comm->job, load_relaxed(&comm->progress));
}

shmcoll_status request_collect(shmcoll_request *request)
{
    const shmcoll_status status = request->status;
    if (unlikely(status))
        set_error("%s", comm_channel(request->comm)->board->fault_text);
    if (request->persistent)
        store_relaxed(&request->state, REQUEST_INACTIVE);
    else
        request_release(request);
    return status;
}
