#include "ft/heartbeat.h"
#include "base/futex.h"
#include "base/process.h"

#include <errno.h>
#include <stdlib.h>

/* Cheaper than being rung again for the next chunk. */
constexpr uint64_t LINGER = 100 * MICROSECOND;

/* Silence is counted in our own beats, so a job that is suspended whole accuses nobody. */
struct sighting {
    uint64_t beats, silent_for;
};

static struct heartbeat *running; /* under process_lock; a forked child inherits the list alone */

static uint64_t period_of(const struct heartbeat *heartbeat)
{
    const uint64_t timeout = heartbeat->stall_timeout;
    return timeout ? min_size(heartbeat->period, max_size(timeout / 10, MILLISECOND))
                   : heartbeat->period;
}

static void react_to_stall(const struct heartbeat *heartbeat, int rank)
{
    struct member *member = segment_member(heartbeat->segment, rank);
    if (heartbeat->expel)
        member_condemn(heartbeat->segment, rank, EXPELLED);
    else if (!atomic_exchange(&member->warned_about, true))
        say("rank %d (pid %d) has had no heartbeat for %g s; still waiting for it",
            member->world_rank, member->pid, (double)heartbeat->stall_timeout / (double)SECOND);
}

/* Returns whether it has beaten since we last looked. */
static bool watch(const struct heartbeat *heartbeat, int rank)
{
    const struct segment *segment = heartbeat->segment;
    struct sighting *sighting = &heartbeat->sightings[rank];
    const uint64_t beats = load_relaxed(&segment_member(segment, rank)->beats);
    if (beats != sighting->beats) {
        *sighting = (struct sighting){ beats, 0 };
        return true;
    }
    const enum member_state state = member_probe(segment, rank);
    if (state == DEAD || (state == LEFT && load_relaxed(&segment_member(segment, rank)->exiting)))
        member_reclaim(segment, rank);
    if (state != ALIVE || !heartbeat->stall_timeout)
        return false;
    sighting->silent_for += period_of(heartbeat);
    if (sighting->silent_for >= heartbeat->stall_timeout)
        react_to_stall(heartbeat, rank);
    return false;
}

static void beat(const struct heartbeat *heartbeat, struct member *self, uint64_t now)
{
    const struct segment *segment = heartbeat->segment;
    store_relaxed(&self->beats, load_relaxed(&self->beats) + 1);
    store_relaxed(&self->beat_time, now);
    /* Each rank watches the next, and takes over the watch of any that is silent. */
    for (int step = 1; step < segment->size && load_relaxed(&self->state) == ALIVE; step++)
        if (watch(heartbeat, (segment->rank + step) % segment->size))
            break;
}

/* A process ends with its last thread, and ours must not keep it alive. */
static bool only_our_threads_remain(void)
{
    int threads = 0;
    process_lock();
    for (const struct heartbeat *heartbeat = running; heartbeat; heartbeat = heartbeat->next)
        if (!is_inherited(heartbeat->generation))
            threads += 1 + load_relaxed(&heartbeat->companions);
    process_unlock();
    return process_has_only_threads(threads);
}

static void *run(void *argument)
{
    struct heartbeat *heartbeat = argument;
    struct member *self = segment_member(heartbeat->segment, heartbeat->segment->rank);
    pthread_mutex_lock(&self->life);
    store_release(&self->state, ALIVE);
    sem_post(&heartbeat->started);

    uint64_t next_beat = 0, busy_until = 0;
    for (uint32_t answered = 0;;) {
        const uint32_t rings = load_acquire(&self->doorbell);
        const uint64_t now = clock_now();
        if (load_acquire(&heartbeat->stopping))
            break;
        if (now >= next_beat) {
            beat(heartbeat, self, now);
            if (only_our_threads_remain())
                exit(0); /* as glibc does for the last thread */
            next_beat = round_up(now + 1, period_of(heartbeat)); /* all ranks at the same moment */
        }
        if (rings == answered && now >= busy_until) {
            futex_wait(&self->doorbell, rings, next_beat - now);
        } else if (heartbeat->answer(heartbeat->context)) {
            busy_until = clock_now() + LINGER;
        }
        answered = rings;
    }
    member_leave(heartbeat->segment, heartbeat->segment->rank);
    pthread_mutex_unlock(&self->life);
    return nullptr;
}

static int spawn(struct heartbeat *heartbeat)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    const int error = pthread_mutex_init(
        &segment_member(heartbeat->segment, heartbeat->segment->rank)->life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return error ? error : thread_start(&heartbeat->thread, "shmcoll", run, heartbeat);
}

shmcoll_status heartbeat_start(struct heartbeat *heartbeat)
{
    heartbeat->sightings = calloc((size_t)heartbeat->segment->size, sizeof(struct sighting));
    if (!heartbeat->sightings)
        return out_of_memory();
    sem_init(&heartbeat->started, 0, 0);
    if ((errno = spawn(heartbeat))) {
        set_system_error("start the heartbeat thread");
        free(heartbeat->sightings);
        heartbeat->sightings = nullptr;
        return SHMCOLL_ERR_SYSTEM;
    }
    while (sem_wait(&heartbeat->started) != 0)
        continue;

    process_lock();
    heartbeat->generation = process_generation;
    heartbeat->next = running;
    running = heartbeat;
    process_unlock();
    return SHMCOLL_SUCCESS;
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    if (!heartbeat->sightings)
        return;
    process_lock();
    for (struct heartbeat **link = &running; *link; link = &(*link)->next)
        if (*link == heartbeat) {
            *link = heartbeat->next;
            break;
        }
    process_unlock();

    store_release(&heartbeat->stopping, true);
    member_ring(heartbeat->segment, heartbeat->segment->rank);
    pthread_join(heartbeat->thread, nullptr);
    sem_destroy(&heartbeat->started);
    free(heartbeat->sightings);
    heartbeat->sightings = nullptr;
}

/*
 * Exiting without finalizing is leaving, not dying: what the rank posted stays valid. Destructors
 * that run after this one may still make calls, so it has left only when its process is gone.
 */
static __attribute__((destructor)) void announce_exit(void)
{
    process_lock();
    for (const struct heartbeat *heartbeat = running; heartbeat; heartbeat = heartbeat->next)
        if (!is_inherited(heartbeat->generation))
            store_relaxed(&segment_member(heartbeat->segment, heartbeat->segment->rank)->exiting,
                          true);
    process_unlock();
}
