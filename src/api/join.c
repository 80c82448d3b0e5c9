/*
 * Joining by name. Rank 0 opens a rendezvous and the others find it. The outcome is one word in the
 * segment, set once: by the last rank to enrol, or by the first that fails or runs out of time.
 */
#include "base/launcher.h"
#include "comm/comm.h"
#include "shm/rendezvous.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { UNDECIDED, ALL_JOINED, FAILED_WITH /* plus the status */ };

struct joining {
    const char *name;
    int rank, size;
    const struct settings *settings;
    uint64_t started, deadline, next_interrupt_check;
    struct job *job;
    struct rendezvous rendezvous;
};

static bool decide(struct segment_header *header, uint32_t verdict)
{
    return atomic_compare_exchange_strong(&header->verdict, &(uint32_t){ UNDECIDED }, verdict);
}

/* Makes this thread's last error the job's, unless the outcome is settled. */
static void fail_all(const struct joining *joining, shmcoll_status status)
{
    struct segment_header *header = joining->job->segment.header;
    if (!decide(header, FAILED_WITH + (uint32_t)status))
        return;
    snprintf(header->explanation, sizeof header->explanation, "rank %d: %s", joining->rank,
             shmcoll_last_error());
    store_release(&header->explained, true);
}

static void idle(const struct joining *joining)
{
    if (joining->job && joining->rank == 0)
        rendezvous_serve(&joining->rendezvous, joining->job->segment.mapping->file.fd, 1);
    else
        clock_sleep(
            min_size(100 * MICROSECOND + (clock_now() - joining->started) / 16, 20 * MILLISECOND));
}

static shmcoll_status check_interrupt(struct joining *joining)
{
    return process_wants_interrupt(joining->started, &joining->next_interrupt_check)
               ? fail(SHMCOLL_ERR_INTERRUPTED, "joining was interrupted")
               : SHMCOLL_SUCCESS;
}

static shmcoll_status timed_out(const struct joining *joining, int absent)
{
    return fail(SHMCOLL_ERR_TIMEOUT, "rank %d did not join \"%.60s\" within %g s", absent,
                joining->name, (double)(joining->deadline - joining->started) / (double)SECOND);
}

static shmcoll_status found_job(struct joining *joining)
{
    const int rival = rendezvous_search(joining->name, joining->started + 100 * MILLISECOND);
    struct job *other = nullptr;
    const bool taken = rival >= 0 &&
                       job_attach(rival, 0, joining->settings, &other) == SHMCOLL_SUCCESS &&
                       load_acquire(&other->segment.header->verdict) == UNDECIDED;
    job_leave(other);
    if (taken)
        return fail(SHMCOLL_ERR_MISMATCH, "another rank 0 is gathering a job named \"%.60s\"",
                    joining->name);
    TRY(job_create(joining->size, joining->settings, &joining->job));
    return rendezvous_open(&joining->rendezvous, joining->name);
}

static shmcoll_status find_job(struct joining *joining)
{
    for (; clock_now() < joining->deadline; idle(joining)) {
        TRY(check_interrupt(joining));
        const int fd = rendezvous_search(joining->name, joining->deadline);
        if (fd < 0)
            continue;
        TRY(job_attach(fd, joining->rank, joining->settings, &joining->job));
        if (load_acquire(&joining->job->segment.header->verdict) != ALL_JOINED)
            return SHMCOLL_SUCCESS;
        job_leave(joining->job); /* an earlier job of this name, about to close its rendezvous */
        joining->job = nullptr;
    }
    return timed_out(joining, 0);
}

static void look_for_trouble(const struct joining *joining)
{
    const struct segment *segment = &joining->job->segment;
    const bool late = clock_now() > joining->deadline;
    /* Rank 0 watches everyone, and everyone watches rank 0. */
    for (int rank = 0; rank < (joining->rank == 0 || late ? segment->size : 1); rank++) {
        const enum member_state state = member_probe(segment, rank);
        if (state > ALIVE)
            fail_all(joining, fail(SHMCOLL_ERR_PROC_FAILED, "rank %d (pid %d) failed while joining",
                                   rank, segment_member(segment, rank)->pid));
        else if (state < ALIVE && late)
            fail_all(joining, timed_out(joining, rank));
    }
    if (late)
        fail_all(joining, fail(SHMCOLL_ERR_TIMEOUT, "a rank stopped while joining"));
}

static shmcoll_status await_verdict(struct joining *joining)
{
    struct segment_header *header = joining->job->segment.header;
    for (; load_acquire(&header->verdict) == UNDECIDED; idle(joining)) {
        if (check_interrupt(joining)) {
            fail_all(joining, SHMCOLL_ERR_PROC_FAILED);
            return SHMCOLL_ERR_INTERRUPTED;
        }
        look_for_trouble(joining);
    }
    const uint32_t verdict = load_acquire(&header->verdict);
    if (verdict == ALL_JOINED)
        return SHMCOLL_SUCCESS;

    /* Rank 0 stays a little, so that latecomers learn the cause instead of timing out. */
    const uint64_t leave_at = min_size(clock_now() + 2 * SECOND, joining->deadline + SECOND / 10);
    while (clock_now() < leave_at &&
           (!load_acquire(&header->explained) ||
            (joining->rank == 0 && load_acquire(&header->arrived) < (uint32_t)header->size)))
        idle(joining);
    return fail((shmcoll_status)(verdict - FAILED_WITH), "%s",
                load_acquire(&header->explained) ? header->explanation : "a rank failed to join");
}

static shmcoll_status join(struct joining *joining)
{
    TRY(joining->rank == 0 ? found_job(joining) : find_job(joining));
    struct segment_header *header = joining->job->segment.header;
    atomic_fetch_add(&header->arrived, 1);
    const shmcoll_status status =
        job_enrol(joining->job, joining->size, joining->rank, (struct host_hooks){});
    if (status)
        fail_all(joining, status);
    else if (atomic_fetch_add(&header->enrolled, 1) + 1 == (uint32_t)joining->size)
        decide(header, ALL_JOINED);
    TRY(await_verdict(joining));
    return status; /* a second claimant of a rank fails even if the rest made it */
}

static shmcoll_status read_options(struct settings *settings, const char *const *options)
{
    *settings = *settings_get();
    for (; options && *options; options++)
        TRY(settings_apply_option(settings, *options));
    if (settings->value[SET_NUMA] == NUMA_BIND && !settings->value[SET_NUMA_NODES])
        return refuse("numa=bind needs numa_nodes, a list such as 0-2,5");
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_join_with(const char *name, int rank, int size, const char *const *options,
                                 shmcoll_comm **world)
{
    REQUIRE(name);
    REQUIRE(world);
    *world = nullptr;
    if (size < 1 || size > SHMCOLL_MAX_RANKS)
        return refuse("size %d is not from 1 to %d", size, SHMCOLL_MAX_RANKS);
    if (rank < 0 || rank >= size)
        return refuse("rank %d is outside a job of %d", rank, size);
    struct settings *settings = malloc(sizeof *settings);
    struct joining joining = { name, rank, size, settings, clock_now(), .rendezvous.fd = -1 };
    shmcoll_status status = settings ? read_options(settings, options) : out_of_memory();
    if (!status) {
        joining.deadline = joining.started + settings->value[SET_JOIN_TIMEOUT];
        status = join(&joining);
    }
    rendezvous_close(&joining.rendezvous);
    if (status) {
        job_leave(joining.job);
        free(settings);
        return status;
    }
    joining.job->own_settings = settings;
    job_open(joining.job);
    *world = joining.job->world;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_join(const char *name, int rank, int size, shmcoll_comm **world)
{
    return shmcoll_join_with(name, rank, size, nullptr, world);
}

shmcoll_status shmcoll_init(shmcoll_comm **world)
{
    return shmcoll_init_with(nullptr, world);
}

shmcoll_status shmcoll_init_with(const char *const *options, shmcoll_comm **world)
{
    const struct settings *settings = settings_get();
    if (settings->text[SET_JOB])
        return shmcoll_join_with(settings->text[SET_JOB], (int)settings->value[SET_RANK],
                                 (int)settings->value[SET_SIZE], options, world);
    if (settings->value[SET_SIZE] > 1)
        return refuse("SHMCOLL_SIZE is set, but SHMCOLL_JOB is not");
    char name[48];
    const struct launcher launcher = launcher_identify();
    if (launcher.name && settings->source[SET_SIZE] == FROM_DEFAULT) {
        snprintf(name, sizeof name, "%s %016" PRIx64, launcher.name, launcher.job);
        return shmcoll_join_with(name, launcher.rank, launcher.size, options, world);
    }
    if (launcher_unknown_sign() && settings->source[SET_SIZE] == FROM_DEFAULT)
        return refuse("%s says that a launcher started this process, but not which ranks share its "
                      "host; use shmcoll_join, or set SHMCOLL_SIZE=1 to run alone",
                      launcher_unknown_sign());
    snprintf(name, sizeof name, "alone %d %llu", gettid(), (unsigned long long)clock_now());
    return shmcoll_join_with(name, 0, 1, options, world);
}

shmcoll_status shmcoll_finalize(shmcoll_comm **world)
{
    REQUIRE(world);
    REQUIRE(*world);
    struct job *job = (*world)->job;
    if (*world != job->world || job->host.progress)
        return refuse("this communicator did not come from shmcoll_init or shmcoll_join");
    if (!is_inherited(job->generation))
        job_leave(job);
    *world = nullptr;
    return SHMCOLL_SUCCESS;
}
