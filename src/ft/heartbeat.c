#include "ft/heartbeat.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PERIOD (100 * MILLISECOND)
#define LINGER (100 * MICROSECOND) /* cheaper than being rung again for the next chunk */

/* Silence is counted in our own beats, so a job that is suspended whole accuses nobody. */
struct sighting {
    uint64_t beats, silent_for;
};

static struct heartbeat *running;
static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t running_in; /* a forked child inherits the list but none of the ranks */

static uint64_t period_of(const struct heartbeat *heartbeat)
{
    const uint64_t timeout = heartbeat->stall_timeout;
    return timeout ? min_size(PERIOD, max_size(timeout / 10, MILLISECOND)) : PERIOD;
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

static void watch(const struct heartbeat *heartbeat, int rank)
{
    const struct segment *segment = heartbeat->segment;
    struct sighting *sighting = &heartbeat->sightings[rank];
    const uint64_t beats = load_relaxed(&segment_member(segment, rank)->beats);
    if (beats != sighting->beats) {
        *sighting = (struct sighting){ beats, 0 };
        return;
    }
    const enum member_state state = member_probe(segment, rank);
    if (state == DEAD)
        member_reclaim(segment, rank);
    if (state != ALIVE || !heartbeat->stall_timeout)
        return;
    sighting->silent_for += period_of(heartbeat);
    if (sighting->silent_for >= heartbeat->stall_timeout)
        react_to_stall(heartbeat, rank);
}

static void beat(const struct heartbeat *heartbeat, struct member *self, uint64_t now)
{
    const struct segment *segment = heartbeat->segment;
    store_relaxed(&self->beats, load_relaxed(&self->beats) + 1);
    store_relaxed(&self->beat_time, now);
    for (int rank = 0; rank < segment->size && load_relaxed(&self->state) == ALIVE; rank++)
        if (rank != segment->rank)
            watch(heartbeat, rank);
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
            next_beat = now + period_of(heartbeat);
        }
        if (rings == answered && now >= busy_until) {
            const struct timespec timeout = timespec_of(next_beat - now);
            syscall(SYS_futex, &self->doorbell, FUTEX_WAIT, rings, &timeout, NULL, 0);
        } else if (heartbeat->answer(heartbeat->context)) {
            busy_until = clock_now() + LINGER;
        }
        answered = rings;
    }
    member_leave(heartbeat->segment);
    pthread_mutex_unlock(&self->life);
    return NULL;
}

static int spawn(struct heartbeat *heartbeat)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int error = pthread_mutex_init(
        &segment_member(heartbeat->segment, heartbeat->segment->rank)->life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    if (error)
        return error;

    sigset_t all, before; /* the program's signals belong to its own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(&heartbeat->thread, NULL, run, heartbeat);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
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
        heartbeat->sightings = NULL;
        return SHMCOLL_ERR_SYSTEM;
    }
    pthread_setname_np(heartbeat->thread, "shmcoll");
    while (sem_wait(&heartbeat->started) != 0)
        continue;

    pthread_mutex_lock(&running_lock);
    heartbeat->next = atomic_exchange(&running_in, getpid()) == getpid() ? running : NULL;
    running = heartbeat;
    pthread_mutex_unlock(&running_lock);
    return SHMCOLL_SUCCESS;
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    if (!heartbeat->sightings)
        return;
    pthread_mutex_lock(&running_lock);
    for (struct heartbeat **link = &running; *link; link = &(*link)->next)
        if (*link == heartbeat) {
            *link = heartbeat->next;
            break;
        }
    pthread_mutex_unlock(&running_lock);

    store_release(&heartbeat->stopping, true);
    member_ring(heartbeat->segment, heartbeat->segment->rank);
    pthread_join(heartbeat->thread, NULL);
    sem_destroy(&heartbeat->started);
    free(heartbeat->sightings);
    heartbeat->sightings = NULL;
}

/* Exiting without finalizing is leaving, not dying: what the rank posted stays valid. */
static __attribute__((destructor)) void leave_at_exit(void)
{
    if (running_in != getpid())
        return;
    pthread_mutex_lock(&running_lock);
    for (const struct heartbeat *heartbeat = running; heartbeat; heartbeat = heartbeat->next)
        member_leave(heartbeat->segment);
    pthread_mutex_unlock(&running_lock);
}
