/* Options, timeouts, interrupts, callbacks and helper threads.    shmcoll launch -n N waits NAME */
#include "support/cases.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>

#define OPTIONS(...) ((const char *const[]){ __VA_ARGS__, nullptr })

static shmcoll_comm *world;
static int rank, size;

static void join(const char *const *options)
{
    OK(shmcoll_init_with(options, &world));
    OK(shmcoll_comm_rank(world, &rank));
    OK(shmcoll_comm_size(world, &size));
}

static shmcoll_comm *duplicate(void)
{
    shmcoll_comm *comm;
    OK(shmcoll_comm_dup(world, &comm));
    return comm;
}

CASE(options, .ranks = 1)
{
    const shmcoll_status bad = SHMCOLL_ERR_ARGUMENT;
    EXPECT_STATUS(shmcoll_init_with(OPTIONS("report=on"), &world), bad, "JOIN_TIMEOUT");
    EXPECT_STATUS(shmcoll_init_with(OPTIONS("overlap"), &world), bad, "NAME=VALUE");
    EXPECT_STATUS(shmcoll_init_with(OPTIONS("threads=99"), &world), bad, "from 1 to 16");
    EXPECT_STATUS(shmcoll_join_with("nobody", 1, 2, OPTIONS(" Join_Timeout = 20 ms\r"), &world),
                  SHMCOLL_ERR_TIMEOUT, "within 0.02 s");
    join(OPTIONS("SHMCOLL_HEAP=0"));
    EXPECT_STATUS(shmcoll_alloc(world, 1, &(void *){}), SHMCOLL_ERR_MEMORY, "heap of 0");
    EXPECT(!strcmp(shmcoll_version(), SHMCOLL_VERSION));
    EXPECT(shmcoll_type_size(SHMCOLL_BFLOAT16) == 2 && shmcoll_type_size(SHMCOLL_DOUBLE_INT) == 16);
    EXPECT(!shmcoll_type_size((shmcoll_type)99));
    EXPECT(!strcmp(shmcoll_type_name(SHMCOLL_INT8), "SHMCOLL_INT8"));
}

static void interrupt_world(int)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): it is safe there */
    shmcoll_interrupt(world);
}

static void interrupt_soon(void)
{
    signal(SIGALRM, interrupt_world);
    ualarm(20000, 0);
}

CASE(a_request_survives_timeouts_and_interrupts, .ranks = 2)
{
    shmcoll_request *request;
    int sum = 1, done;
    join(nullptr);
    shmcoll_comm *side = duplicate();
    OK(shmcoll_allreduce_init(SHMCOLL_IN_PLACE, &sum, 1, SHMCOLL_INT32, SHMCOLL_SUM, world,
                              &request));
    if (rank == 0) {
        OK(shmcoll_start(request));
        OK(shmcoll_wait_for(&request, 0.01, &done));
        EXPECT(!done);
        interrupt_soon();
        EXPECT_STATUS(shmcoll_wait(&request), SHMCOLL_ERR_INTERRUPTED, "interrupted");
        shmcoll_interrupt(world);
        EXPECT_STATUS(shmcoll_wait_any(1, &request, &done), SHMCOLL_ERR_INTERRUPTED, "");
    }
    OK(shmcoll_barrier(side));
    if (rank == 1)
        OK(shmcoll_start(request));
    OK(shmcoll_wait_for(&request, 1e30, &done));
    EXPECT(done && sum == 2);
}

static int always(void)
{
    return 1;
}

CASE(an_interrupted_blocking_call_revokes, .ranks = 2)
{
    join(nullptr);
    shmcoll_comm *side = duplicate(), *other = duplicate();
    if (rank == 0) {
        interrupt_soon();
        EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_INTERRUPTED, "rank 0 was interrupted");
        shmcoll_set_interrupt_check(always);
        EXPECT_STATUS(shmcoll_recv(nullptr, 0, SHMCOLL_BYTE, 1, 0, nullptr, other),
                      SHMCOLL_ERR_INTERRUPTED, "");
        EXPECT_STATUS(shmcoll_join("nobody", 1, 2, &other), SHMCOLL_ERR_INTERRUPTED, "joining");
        EXPECT_STATUS(shmcoll_join("nobody", 0, 2, &other), SHMCOLL_ERR_INTERRUPTED, "joining");
        shmcoll_set_interrupt_check(nullptr);
    }
    OK(shmcoll_barrier(side));
    if (rank == 1) {
        EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_REVOKED, "rank 0 was interrupted");
        EXPECT_STATUS(shmcoll_send(nullptr, 0, SHMCOLL_BYTE, 0, 0, other), SHMCOLL_ERR_REVOKED, "");
    }
}

CASE(calls_time_out, .ranks = 2)
{
    const char *own = getenv("SHMCOLL_RANK");
    join(OPTIONS(own && *own == '0' ? "call_timeout=300ms" : "call_timeout=0"));
    shmcoll_comm *first = duplicate(), *second = duplicate();
    if (rank == 0) {
        EXPECT_STATUS(shmcoll_barrier(first), SHMCOLL_ERR_TIMEOUT,
                      "0.3 s, waiting for world rank 1 in barrier");
        EXPECT_STATUS(shmcoll_recv(nullptr, 0, SHMCOLL_BYTE, 1, 5, nullptr, second),
                      SHMCOLL_ERR_TIMEOUT, "rank 1 to send tag 5");
    } else {
        EXPECT_STATUS(shmcoll_recv(nullptr, 0, SHMCOLL_BYTE, 0, 5, nullptr, second),
                      SHMCOLL_ERR_TIMEOUT, "rank 0 timed out");
        EXPECT_STATUS(shmcoll_barrier(first), SHMCOLL_ERR_TIMEOUT, "rank 0 hit its timeout");
    }
}

CASE(other_messages_do_not_put_off_a_timeout, .ranks = 2)
{
    join(OPTIONS("call_timeout=1"));
    if (rank == 0)
        EXPECT_STATUS(shmcoll_recv(nullptr, 0, SHMCOLL_BYTE, 1, 1, nullptr, world),
                      SHMCOLL_ERR_TIMEOUT, "tag 1");
    while (rank == 1 && !shmcoll_send(nullptr, 0, SHMCOLL_BYTE, 0, 2, world))
        usleep(1000);
}

struct completion {
    sem_t called;
    shmcoll_status status;
    shmcoll_request *request;
    int cpus;
};

static void note_completion(shmcoll_status status, void *context)
{
    struct completion *completion = context;
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    completion->cpus = CPU_COUNT(&cpus);
    completion->status = status;
    if (status)
        EXPECT_STATUS(shmcoll_wait(&completion->request), status, "finalized");
    sem_post(&completion->called);
}

/* No rank waits in the library, so only the progress threads can finish these. */
CASE(callbacks_come_while_all_compute, .ranks = 3)
{
    enum { COUNT = 1 << 20 };
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    join(nullptr);
    int *data = zeroed(COUNT, sizeof *data);
    struct completion completion;
    sem_init(&completion.called, 0, 0);
    for (int round = 1; round <= 200; round++) {
        const size_t count = round % 50 ? 1 : COUNT;
        data[count - 1] = round;
        OK(shmcoll_iallreduce(SHMCOLL_IN_PLACE, data, count, SHMCOLL_INT32, SHMCOLL_SUM, world,
                              &completion.request));
        OK(shmcoll_on_completion(completion.request, note_completion, &completion));
        sem_wait(&completion.called);
        EXPECT(!completion.status && data[count - 1] == size * round);
        OK(shmcoll_wait(&completion.request));
    }
    EXPECT(completion.cpus > 1 || CPU_COUNT(&all) == 1);
    OK(shmcoll_irecv(data, 1, SHMCOLL_INT32, rank, 0, nullptr, world, &completion.request));
    OK(shmcoll_on_completion(completion.request, note_completion, &completion));
    EXPECT_STATUS(shmcoll_on_completion(completion.request, note_completion, nullptr),
                  SHMCOLL_ERR_ARGUMENT, "already");
    struct completion lonely = {};
    sem_init(&lonely.called, 0, 0);
    shmcoll_comm *side = duplicate();
    if (rank == 0) {
        OK(shmcoll_ibarrier(side, &lonely.request));
        OK(shmcoll_on_completion(lonely.request, note_completion, &lonely));
    } else {
        EXPECT_STATUS(shmcoll_recv(nullptr, 0, SHMCOLL_BYTE, 0, 0, nullptr, side),
                      SHMCOLL_ERR_PROC_FAILED, "left");
    }
    OK(shmcoll_finalize(&world));
    EXPECT(rank || lonely.status == SHMCOLL_ERR_REVOKED);
    EXPECT(sem_trywait(&completion.called) == 0 && completion.status == SHMCOLL_ERR_REVOKED);
    free(data);
}

static void finalize_and_note(shmcoll_status status, void *context)
{
    OK(shmcoll_finalize(&world));
    note_completion(status, context);
}

CASE(a_callback_may_finalize, .ranks = 2, .needs = "time")
{
    static struct completion completion;
    join(nullptr);
    sem_init(&completion.called, 0, 0);
    OK(shmcoll_ibarrier(world, &completion.request));
    OK(shmcoll_on_completion(completion.request, finalize_and_note, &completion));
    sem_wait(&completion.called);
    EXPECT(!world && !completion.status);
}

static bool holds(const volatile int *data, size_t count, int value)
{
    return data[0] == value && data[count / 2] == value && data[count - 1] == value;
}

CASE(overlap_advances_idle_requests, .ranks = 2, .needs = "time")
{
    enum { COUNT = 4 << 20 };
    join(OPTIONS("overlap=on"));
    int *data = zeroed(COUNT, sizeof *data);
    for (int round = 1; round < 3; round++) {
        shmcoll_request *request;
        data[0] = data[COUNT / 2] = data[COUNT - 1] = round;
        usleep(100000); /* so the thread is dormant */
        OK(shmcoll_iallreduce(SHMCOLL_IN_PLACE, data, COUNT, SHMCOLL_INT32, SHMCOLL_SUM, world,
                              &request));
        while (!holds(data, COUNT, 2 * round))
            usleep(1000);
        OK(shmcoll_wait(&request));
    }
    free(data);
}

enum { LONG = 700001 };

/* Rounding upward shows whether the helpers take on the caller's mode. */
static uint64_t digest_of_long_calls(const char *option)
{
    static const shmcoll_type types[] = { SHMCOLL_FLOAT, SHMCOLL_BFLOAT16, SHMCOLL_DOUBLE };
    join(OPTIONS(option, "chunk=128k"));
    uint16_t *in = zeroed(LONG, 8 * (size_t)size), *out = zeroed(LONG, 8 * (size_t)size);
    uint64_t state = (uint64_t)rank << 40, digest = 0;
    for (size_t i = 0; i < (size_t)size * 4 * LONG; i++)
        in[i] = (uint16_t)(0x3c00 + draw(&state, 0x600));
    fesetround(FE_UPWARD);
    for (size_t step = 0; step < 4 * LENGTH(types); step++) {
        const shmcoll_type type = types[step / 4];
        OK(step % 4 == 0   ? shmcoll_allreduce(in, out, LONG, type, SHMCOLL_AVG, world)
           : step % 4 == 1 ? shmcoll_reduce_scatter_block(in, out, LONG, type, SHMCOLL_SUM, world)
           : step % 4 == 2 ? shmcoll_allgather(in, out, LONG, type, world)
                           : shmcoll_scan(in, out, LONG, type, SHMCOLL_SUM, world));
        for (size_t i = 0; i < (size_t)size * 4 * LONG; i++)
            digest = hash_mix(digest, out[i]);
    }
    fesetround(FE_TONEAREST);
    free(in);
    free(out);
    OK(shmcoll_finalize(&world));
    return digest;
}

CASE(threads_change_no_bit, .ranks = 3)
{
    EXPECT(digest_of_long_calls("threads=1") == digest_of_long_calls("threads=3"));
}

int main(int argc, char **argv)
{
    chosen_case(argc, argv)->run();
    if (world)
        OK(shmcoll_finalize(&world));
    return 0;
}
