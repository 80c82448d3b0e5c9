/* Joins the job in MPI_Init and leaves it in MPI_Finalize. All ranks succeed, or all fall back. */
#include "mpi/front/front.h"
#include "mpi/internode/transport.h"
#include "mpi/interpose/report.h"
#include "mpi/interpose/twins.h"
#include "mpi/types/datatypes.h"
#include "shm/rendezvous.h"

#include <unistd.h>

enum { HANDSHAKE_TAG = 32701, NEVER_SENT_TAG = 1 };

struct interposer interposer = { .inactive = NOT_INITIALISED };
static MPI_Request never_matched;

/* Testing a receive drives every MPI's progress; a probe of one rank does not. */
void host_progress(void)
{
    static _Atomic bool testing;
    int done;
    if (atomic_exchange_explicit(&testing, true, memory_order_acquire))
        return;
    host.Test(&never_matched, &done, MPI_STATUS_IGNORE);
    store_release(&testing, false);
}

struct watchdog {
    sem_t done;
    uint64_t timeout;
    _Atomic bool disarmed;
};

/* Counts short waits, so that a suspended job does not time out. */
static void *watch_handshake(void *argument)
{
    struct watchdog *watchdog = argument;
    for (uint64_t waited = 0; waited < watchdog->timeout; waited += SECOND / 10) {
        const struct timespec until = timespec_of(clock_now() + SECOND / 10);
        if (sem_clockwait(&watchdog->done, CLOCK_MONOTONIC, &until) == 0 || watchdog->disarmed)
            return nullptr;
    }
    say("rank %d waited %g s for the others to start shmcoll; every rank needs the preload, on "
        "every node (or raise SHMCOLL_JOIN_TIMEOUT)",
        interposer.world_rank, (double)watchdog->timeout / (double)SECOND);
    _exit(1);
}

/* Unlike a collective, the handshake cannot be matched by what a rank without the preload calls. */
static enum outcome meet(int world_size)
{
    struct watchdog watchdog = { .timeout = settings_get()->value[SET_JOIN_TIMEOUT] };
    pthread_t thread;
    enum attendance attendance = roll_call_take(world_size);
    sem_init(&watchdog.done, 0, 0);
    const bool watched = attendance == NOBODY_KNOWS &&
                         thread_start(&thread, "shmcoll", watch_handshake, &watchdog) == 0;
    if (attendance == NOBODY_KNOWS)
        attendance = census_take(world_size);
    atomic_store(&watchdog.disarmed, attendance == ALL_CAME);
    const int code = attendance == ONE_IS_MISSING
                         ? MPI_SUCCESS
                         : host.Comm_create_group(host.world, interposer.world_group, HANDSHAKE_TAG,
                                                  &interposer.private_world);
    sem_post(&watchdog.done);
    if (watched)
        pthread_join(thread, nullptr);
    sem_destroy(&watchdog.done);
    if (attendance == ONE_IS_MISSING)
        return PRELOAD_MISSING;
    roll_call_end(); /* all have shaken hands, and so have heard the verdict */
    return code == MPI_SUCCESS && host.Comm_set_errhandler(interposer.private_world,
                                                           MPI_ERRORS_RETURN) == MPI_SUCCESS
               ? ACCELERATED
               : SETUP_FAILED;
}

/* Holding the descriptor proves that memory is shared; an equal host name would not. */
static shmcoll_status share_segment(MPI_Comm node, int rank, int size, struct job **job)
{
    struct rendezvous rendezvous = { .fd = -1 };
    shmcoll_status status = SHMCOLL_SUCCESS;
    if (rank == 0)
        status = size > SHMCOLL_MAX_RANKS
                     ? refuse("%d ranks on a node exceed the limit of %d", size, SHMCOLL_MAX_RANKS)
                     : job_create(size, settings_get(), job);
    if (rank == 0 && !status && size > 1)
        status = rendezvous_open(&rendezvous, "mpi");
    host.Bcast(&rendezvous.address, sizeof rendezvous.address, host.byte, 0, node);
    if (rank > 0) {
        const int fd = rendezvous_call(&rendezvous.address,
                                       clock_now() + settings_get()->value[SET_JOIN_TIMEOUT]);
        status = fd >= 0
                     ? job_attach(fd, rank, settings_get(), job)
                     : fail(SHMCOLL_ERR_SYSTEM, "cannot reach the node's first rank over a Unix "
                                                "socket; do they share a network namespace?");
    }
    MPI_Request all_called;
    int done = host.Ibarrier(node, &all_called) != MPI_SUCCESS;
    while (!done && host.Test(&all_called, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS)
        if (*job && rendezvous.fd >= 0)
            rendezvous_serve(&rendezvous, (*job)->segment.mapping->file.fd, !done);
        else if (!done)
            clock_sleep(50 * MICROSECOND);
    rendezvous_close(&rendezvous);
    return status;
}

static shmcoll_status join_node(struct job **job)
{
    MPI_Comm node;
    int rank, size;
    if (host.Comm_split_type(interposer.private_world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                             &node) != MPI_SUCCESS)
        return fail(SHMCOLL_ERR_SYSTEM, "the MPI cannot tell which ranks share a node");
    host.Comm_rank(node, &rank);
    host.Comm_size(node, &size);
    int lowest = interposer.world_rank;
    host.Bcast(&lowest, sizeof lowest, host.byte, 0, node);
    const shmcoll_status status = share_segment(node, rank, size, job);
    host.Comm_free(&node);

    uint64_t first[SETTINGS];
    memcpy(first, settings_get()->value, sizeof first);
    host.Bcast(first, sizeof first, host.byte, 0, interposer.private_world);
    TRY(status);
    TRY(settings_compare(settings_get()->value, interposer.world_rank, first));
    TRY(job_enrol(
        *job, size, interposer.world_rank,
        (struct host_hooks){ host_progress, host_find_fault, host_abandon, &recovery_calls }));
    (*job)->site.node = lowest;
    TRY(comm_new(*job, 1, &interposer.alone));
    return datatypes_start();
}

static enum outcome set_up_together(int world_size)
{
    struct job *job = nullptr;
    const shmcoll_status status = join_node(&job);
    /* Under MAX, the lowest failing rank wins, and it alone speaks. */
    const int own_failure = status ? world_size - interposer.world_rank : 0;
    struct {
        int failure, gpu, report;
    } worst = { own_failure, gpu_in_use(), (int)interposer.report };
    if (host.Allreduce(MPI_IN_PLACE, &worst, 3, MPI_INT, MPI_MAX, interposer.private_world))
        worst.failure = -1;
    interposer.report = (unsigned)worst.report;
    if (status && worst.failure == own_failure)
        say("rank %d: %s; all calls go to the host MPI", interposer.world_rank,
            shmcoll_last_error());
    const enum outcome outcome = worst.failure ? SETUP_FAILED
                                 : worst.gpu   ? GPU_PRESENT
                                               : ACCELERATED;
    if (outcome == ACCELERATED)
        interposer.job = job;
    else
        job_leave(job);
    return outcome;
}

static void make_private_self(void)
{
    MPI_Group self;
    host.Group_incl(interposer.world_group, 1, &interposer.world_rank, &self);
    host.Comm_create_group(interposer.private_world, self, HANDSHAKE_TAG, &interposer.private_self);
    host.Comm_set_errhandler(interposer.private_self, MPI_ERRORS_RETURN);
    host.Group_free(&self);
}

/* Open MPI would raise the answer on MPI_COMM_WORLD, so it is only asked whether it checks. */
static void ask_about_aliases(void)
{
    int both[2] = {};
    const bool is_open_mpi = host.progress_register;
    if (is_open_mpi && host.Bcast(both, -1, MPI_INT, 0, interposer.private_self))
        interposer.aliasing = REDUCTIONS_REJECT_ALIASES;
    else if (!is_open_mpi &&
             host.Allgather(both, 2, MPI_INT, both, 2, MPI_INT, interposer.private_self))
        interposer.aliasing = ALL_REJECT_ALIASES;
}

static void activate(struct job *job)
{
    make_private_self();
    ask_about_aliases();
    interposer.transport = transport_new_common();
    host.Irecv(nullptr, 0, host.byte, interposer.world_rank, NEVER_SENT_TAG,
               interposer.private_world, &never_matched);
    job_open(job);
    interposer.alone->team->peers[0].board_id = interposer.alone->board_id;
    comm_complete(interposer.alone, 0, 1, &interposer.alone);
    comms_start();
}

static int decline_copy(MPI_Comm, int, void *, void *, void *, int *copied)
{
    *copied = 0;
    return MPI_SUCCESS;
}

static int stop(MPI_Comm, int, void *, void *)
{
    struct job *job = interposer.job;
    interposer.job = nullptr;
    interposer.inactive = NOT_INITIALISED;
    if (job && is_inherited(job->generation))
        return MPI_SUCCESS;
    roll_call_end();
    verify_summarise(job);
    report_end(job);
    if (job) {
        comms_stop();
        twins_stop();
        host.Cancel(&never_matched);
        host.Wait(&never_matched, MPI_STATUS_IGNORE);
        job_leave(job);
        transport_release(interposer.transport);
        host.Comm_free(&interposer.private_self);
    }
    if (interposer.private_world != host.null_comm)
        host.Comm_free(&interposer.private_world);
    host.Group_free(&interposer.world_group);
    return MPI_SUCCESS;
}

static void explain(int world_size)
{
    if (interposer.world_rank > 0)
        return;
    if (interposer.inactive == GPU_PRESENT)
        explain_idleness(
            "a rank can reach a GPU; if no MPI buffer is on one, set SHMCOLL_GPU=ignore");
    else if (interposer.job && world_size > 1 &&
             comm_resolve(host.world, BLOCKING) == as_state(NOTHING_SHARED))
        explain_idleness("no two ranks share a node; start several on each");
    else if (settings_get()->value[SET_DISABLE] == BIT(COLLECTIVES) - 1)
        explain_idleness("SHMCOLL_DISABLE names every collective; unset it");
}

static void set_up(void)
{
    int world_size, keyval;
    host.Comm_rank(host.world, &interposer.world_rank);
    host.Comm_size(host.world, &world_size);
    host.Comm_group(host.world, &interposer.world_group);
    interposer.private_world = host.null_comm;
    /* MPI_Finalize deletes the first attribute last, so the program's callbacks still have us. */
    host.Comm_create_keyval(decline_copy, stop, &keyval, nullptr);
    host.Comm_set_attr(MPI_COMM_SELF, keyval, nullptr);
    host.Comm_free_keyval(&keyval);

    interposer.inactive = meet(world_size);
    if (interposer.inactive == ACCELERATED)
        interposer.inactive = set_up_together(world_size);
    if (interposer.job)
        activate(interposer.job);
    explain(world_size);
}

static bool started; /* a profiler's MPI_Init calls our PMPI_Init */

static void start(void)
{
    const struct settings *settings = settings_get();
    const uint64_t *setting = settings->value;
    if (started || !host_open())
        return;
    started = true;
    interposer.report =
        settings->text[SET_REPORT_FILE] ? REPORT_FULL : (unsigned)setting[SET_REPORT];
    set_up(); /* whatever may fail is asked of our own communicators, not the program's */
    interposer.attentive =
        interposer.report || setting[SET_DISABLE] || setting[SET_VERIFY] || setting[SET_TUNING];
    report_begin();
}

static __attribute__((destructor)) void explain_at_exit(void)
{
    if (!started && interposer.has_calls_outside_init && !process_generation)
        explain_idleness("it made its collective calls without an MPI_Init that shmcoll could see; "
                         "sessions alone are not served");
}

INTERPOSE_AS(MPI_, Init, SERVES_ALL | GOES_FIRST, (int *argc, char ***argv), (argc, argv))
{
    roll_call_answer();
    const int code = HOST(Init)(argc, argv);
    if (code == MPI_SUCCESS)
        start();
    return code;
}

INTERPOSE_AS(MPI_, Init_thread, SERVES_ALL | GOES_FIRST,
             (int *argc, char ***argv, int required, int *provided),
             (argc, argv, required, provided))
{
    roll_call_answer();
    const int code = HOST(Init_thread)(argc, argv, required, provided);
    if (code == MPI_SUCCESS)
        start();
    return code;
}
