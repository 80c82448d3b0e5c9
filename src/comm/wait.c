#include "comm/request.h"
#include "shm/policy/crowd.h"

#include <sched.h>

constexpr uint64_t SWEEP_EVERY = 20 * MICROSECOND;
constexpr uint64_t YIELD_AFTER = 20 * MICROSECOND;
constexpr uint64_t SLEEP_AFTER = 2 * MILLISECOND;
/* Spinning spends the quota of those awaited. */
constexpr uint64_t THROTTLED_SLEEP_AFTER = 50 * MICROSECOND;
constexpr uint64_t LONGEST_SLEEP = 600 * MICROSECOND; /* bounds how late a death is noticed */
constexpr uint64_t FIRST_SPREAD_PAUSE = 50 * MILLISECOND;
constexpr uint64_t LONGEST_SPREAD_PAUSE = 10 * SECOND;
constexpr uint64_t FIRST_CHECK = 50 * MICROSECOND;
constexpr uint64_t LONGEST_CHECK = 400 * MICROSECOND;

enum { CROWDED_POLLS = 200, PLAIN_YIELDS = 8, YIELDS_A_SPREAD = 128, POLLS_A_YIELD = 16 };

static void serve_others(struct job *job, uint64_t now)
{
    if (job->host.progress)
        job->host.progress();
    if (now >= load_relaxed(&job->next_sweep)) {
        store_relaxed(&job->next_sweep, now + SWEEP_EVERY);
        job_sweep(job, POLL_COLD);
    }
}

void job_serve_others(struct job *job)
{
    serve_others(job, clock_now());
    if (job->crowded)
        sched_yield();
}

/* A move that needs repeating was undone for a reason, such as another program on that CPU. */
static void spread(struct job *job)
{
    const uint64_t now = clock_now(), since = now - load_relaxed(&job->last_spread);
    const uint64_t pause = load_relaxed(&job->spread_pause);
    if (since < pause || !crowd_spread(&job->segment))
        return;
    store_relaxed(&job->last_spread, now);
    store_relaxed(&job->spread_pause, since > 8 * pause
                                          ? FIRST_SPREAD_PAUSE
                                          : min_size(8 * pause, LONGEST_SPREAD_PAUSE));
}

static void yield_to_crowd(struct job *job)
{
    const unsigned yields = load_relaxed(&job->yields) + 1;
    store_relaxed(&job->yields, yields);
    if (yields % YIELDS_A_SPREAD == 0 && job->settings->value[SET_SPREAD])
        spread(job);
    sched_yield();
}

static struct wakeup wakeup_for(const struct waiter *waiter)
{
    if (waiter->channel)
        return channel_wakeup(waiter->channel);
    struct wakeup wakeup = {};
    shmcoll_comm *comm = waiter->request ? waiter->request->comm : nullptr;
    if (!comm || !comm_try_lock(comm))
        return wakeup;
    if (request_state(waiter->request) == REQUEST_ACTIVE) /* or the team is not ours to read */
        wakeup =
            waiter->request->is_letter ? mail_wakeup(comm) : channel_wakeup(comm_channel(comm));
    comm_unlock(comm);
    return wakeup;
}

static void nap(const struct waiter *waiter, uint64_t waited)
{
    const struct wakeup wakeup = wakeup_for(waiter);
    if (!waiter->request || request_state(waiter->request) == REQUEST_ACTIVE)
        sleep_until(wakeup, min_size(waited / 8, LONGEST_SLEEP));
}

bool waiter_is_interrupted(struct waiter *waiter, shmcoll_comm *comm)
{
    if (load_relaxed(&comm->interrupted) && atomic_exchange(&comm->interrupted, false))
        return true;
    return !comm->job->host.progress &&
           process_wants_interrupt(waiter->began, &waiter->next_interrupt_check);
}

void shmcoll_interrupt(shmcoll_comm *comm)
{
    if (comm)
        store_relaxed(&comm->interrupted, true);
}

bool watch_is_due(struct watch *watch, uint64_t moves)
{
    const uint64_t now = clock_now();
    if (watch->moves != moves || !watch->since) {
        *watch = (struct watch){ moves, now, now + FIRST_CHECK };
        return false;
    }
    if (now < watch->next_check)
        return false;
    watch->next_check = now + min_size(FIRST_CHECK + (now - watch->since) / 4, LONGEST_CHECK);
    return true;
}

enum poll waiter_idle(struct waiter *waiter, struct job *job)
{
    if (job->crowded && waiter->pauses <= CROWDED_POLLS && waiter->yields < PLAIN_YIELDS) {
        if (crowd_wants_cpu(&job->segment)) {
            waiter->yields++;
            yield_to_crowd(job);
        }
        return POLL_HOT;
    }
    const uint64_t now = clock_now();
    if (!waiter->since)
        waiter->since = now;
    if (!waiter->began)
        waiter->began = now;
    const uint64_t waited = now - waiter->since;
    serve_others(job, now);
    if (job->throttled ? waited > THROTTLED_SLEEP_AFTER
                       : waited > SLEEP_AFTER && !job->host.progress)
        nap(waiter, waited);
    else if (job->crowded || (waited > YIELD_AFTER && waiter->pauses % POLLS_A_YIELD == 0))
        sched_yield();
    return POLL_COLD;
}

static void investigate(shmcoll_comm *comm, enum poll poll)
{
    struct channel *channel = comm_channel(comm);
    const struct host_hooks *host = &comm->job->host;
    store_relaxed(&channel->board->awaited_since, comm->watch.since);
    store_relaxed(&channel->board->awaited_call, channel->calls);
    store_relaxed(&channel->board->awaited, comm_awaited(comm));
    channel_diagnose(channel);
    const bool asks_host = poll == POLL_COLD && host->find_fault && !channel->fault;
    const shmcoll_status status = asks_host ? host->find_fault(comm) : SHMCOLL_SUCCESS;
    const uint64_t timeout = comm->job->settings->value[SET_CALL_TIMEOUT];
    if (status)
        channel_break(channel, status);
    else if (timeout && !channel->fault && clock_now() - comm->watch.since > timeout)
        channel_break(channel,
                      fail(SHMCOLL_ERR_TIMEOUT,
                           "rank %d hit its timeout of %g s, waiting for world rank %d in %s",
                           comm->rank, (double)timeout / (double)SECOND, comm_awaited(comm),
                           collective_name(signature_kind(channel->signature))));
}

bool comm_poll_crowded(shmcoll_comm *comm, struct op *op)
{
    struct channel *channel = comm_channel(comm);
    channel->awaited_writer = channel->awaited_reader = NOBODY;
    crowd_end_wait(channel->segment);
    if (op_step(op) || op_has_failed(op))
        return true;
    crowd_note_wait(channel, !comm_spans_nodes(comm) && op_meets_all(op));
    return false;
}

bool comm_poll_cold(shmcoll_comm *comm, struct op *op, enum poll poll)
{
    struct channel *channel = comm_channel(comm);
    channel->awaited_writer = channel->awaited_reader = NOBODY;
    if (comm->job->crowded)
        crowd_end_wait(channel->segment);
    if (op_has_failed(op) || op_step(op) || op_has_failed(op) || channel_status(channel))
        return true;
    if (watch_is_due(&comm->watch, channel->moves + channel->calls))
        investigate(comm, poll);
    return channel->fault;
}

shmcoll_status comm_finish(shmcoll_comm *comm, struct op *op)
{
    struct channel *channel = comm_channel(comm);
    struct waiter waiter = { .channel = channel };
    if (unlikely(comm->job->crowded) && comm_poll_crowded(comm, op))
        return comm_status(comm);
    for (;;) {
        const enum poll poll = waiter_pause(&waiter, comm->job, channel->moves);
        if (comm_poll(comm, op, poll))
            break;
        if (unlikely(poll != POLL_HOT) && waiter_is_interrupted(&waiter, comm))
            comm_revoke(comm, BY_INTERRUPT);
    }
    return comm_status(comm);
}
