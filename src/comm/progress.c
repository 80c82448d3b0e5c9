#include "comm/mailbox.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

constexpr uint64_t LINGER = 100 * MICROSECOND;
constexpr uint64_t LONGEST_NAP = 600 * MICROSECOND;
/* Until then, starting a request costs no system call. */
constexpr uint64_t DORMANT_AFTER = 50 * MILLISECOND;

static thread_local const struct job *served; /* Null once a callback has finalized it */

void progress_post(struct job *job, struct notice *notice, shmcoll_status status, const char *error)
{
    notice->status = status;
    snprintf(notice->error, sizeof notice->error, "%s", error);
    notice->next = load_relaxed(&job->progress.notices);
    while (!atomic_compare_exchange_weak(&job->progress.notices, &notice->next, notice))
        continue;
    if (served != job)
        futex_ring(&job->progress.bell);
}

/* The callback may finalize the job. False if none was due. */
static bool call_back_oldest(struct progress_thread *progress)
{
    for (struct notice *notice = progress->taken ? nullptr
                                                 : atomic_exchange(&progress->notices, nullptr),
                       *older;
         notice; notice = older) {
        older = notice->next;
        notice->next = progress->taken;
        progress->taken = notice;
    }
    struct notice *oldest = progress->taken;
    if (!oldest)
        return false;
    progress->taken = oldest->next;
    set_error("%s", oldest->error);
    oldest->callback(oldest->status, oldest->context);
    free(oldest);
    return true;
}

void progress_conclude(struct job *job)
{
    if (!load_relaxed(&job->progress.started))
        return;
    for (shmcoll_comm *comm = job->queuing; comm; comm = comm->next_queuing) {
        set_error("the job was finalized before the request had ended");
        if (comm->mailbox)
            mail_break(comm, SHMCOLL_ERR_REVOKED);
        channel_give_up(comm_channel(comm), SHMCOLL_ERR_REVOKED);
        queue_advance(comm, POLL_COLD);
    }
    while (call_back_oldest(&job->progress))
        continue;
}

static void rest(struct job *job, uint32_t rings, uint64_t idle)
{
    struct progress_thread *progress = &job->progress;
    const bool may_be_dormant = idle > DORMANT_AFTER;
    if (may_be_dormant)
        atomic_exchange(&progress->dormant, true); /* a full fence; see progress_note_request */
    const bool busy = job_is_busy(job);
    if (busy)
        store_relaxed(&progress->dormant, false);
    if (busy && idle < LINGER)
        sched_yield();
    else
        futex_wait(&progress->bell, rings,
                   busy             ? min_size(idle / 2, LONGEST_NAP)
                   : may_be_dormant ? FOREVER
                                    : LONGEST_NAP);
    store_relaxed(&progress->dormant, false);
}

static void *run(void *argument)
{
    struct job *job = argument;
    struct progress_thread *progress = &job->progress;
    served = job;
    job_settle_helper(job);
    uint64_t last_event = clock_now();
    for (uint32_t rings;
         rings = load_acquire(&progress->bell), !load_acquire(&progress->stopping);) {
        const bool moved = job_sweep(job, POLL_BACKGROUND);
        if (progress->taken || load_relaxed(&progress->notices)) {
            store_relaxed(&progress->calling_back, true);
            call_back_oldest(progress);
            if (!served)
                break;
            store_relaxed(&progress->calling_back, false);
        } else if (!moved) {
            const uint64_t idle = clock_now() - last_event;
            rest(job, rings, idle);
            if (idle < DORMANT_AFTER || load_relaxed(&progress->bell) == rings)
                continue;
        }
        last_event = clock_now();
    }
    return nullptr;
}

shmcoll_status progress_start(struct job *job)
{
    struct progress_thread *progress = &job->progress;
    if (load_acquire(&progress->started))
        return SHMCOLL_SUCCESS;
    pthread_mutex_lock(&job->lock);
    const bool is_first = !load_relaxed(&progress->started);
    const int error = is_first ? thread_start(&progress->thread, "shmcoll-overlap", run, job) : 0;
    if (is_first && !error) {
        atomic_fetch_add(&job->heartbeat.companions, 1);
        store_release(&progress->started, true);
    }
    pthread_mutex_unlock(&job->lock);
    errno = error;
    return error ? system_failed("start the progress thread") : SHMCOLL_SUCCESS;
}

void progress_stop(struct job *job)
{
    struct progress_thread *progress = &job->progress;
    if (!load_acquire(&progress->started))
        return;
    store_release(&progress->stopping, true);
    futex_ring(&progress->bell);
    atomic_fetch_sub(&job->heartbeat.companions, 1);
    if (served == job) {
        served = nullptr;
        pthread_detach(progress->thread);
    } else {
        pthread_join(progress->thread, nullptr);
    }
}

bool progress_takes_over(struct job *job)
{
    struct progress_thread *progress = &job->progress;
    if (!load_relaxed(&progress->started) || load_relaxed(&progress->calling_back))
        return false;
    futex_ring(&progress->bell);
    return true;
}

shmcoll_status shmcoll_on_completion(shmcoll_request *request, shmcoll_callback *callback,
                                     void *context)
{
    REQUIRE(request);
    REQUIRE(callback);
    if (request_state(request) < REQUEST_ACTIVE)
        return refuse("this request has not been started, or has already been completed");
    shmcoll_comm *comm = request->comm;
    REQUIRE_USABLE(comm);
    TRY(progress_start(comm->job));
    struct notice *notice = malloc(sizeof *notice);
    if (!notice)
        return out_of_memory();
    notice->callback = callback;
    notice->context = context;
    struct job *job = comm->job;
    comm_lock(comm);
    const bool ended = request_state(request) == REQUEST_DONE, has_one = request->notice;
    if (!ended && !has_one)
        request->notice = notice;
    comm_unlock(comm);
    if (has_one) {
        free(notice);
        return refuse("this request has a callback already");
    }
    if (ended)
        progress_post(job, notice, request->status, request->status ? request_error(request) : "");
    else
        futex_ring(&job->progress.bell);
    return SHMCOLL_SUCCESS;
}
