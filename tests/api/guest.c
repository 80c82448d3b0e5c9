/* What the direct API must leave alone in a process.    guest NAME | --list */
#include "support/cases.h"
#include "support/footprint.h"
#include "support/ranks.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>

static shmcoll_comm *world;
static int rank, size;

static void join(void)
{
    OK(shmcoll_init(&world));
    OK(shmcoll_comm_rank(world, &rank));
    OK(shmcoll_comm_size(world, &size));
}

static int count_ranks(shmcoll_comm *comm)
{
    int count = 1;
    OK(shmcoll_allreduce(SHMCOLL_IN_PLACE, &count, 1, SHMCOLL_INT32, SHMCOLL_SUM, comm));
    return count;
}

static void misbehave_in_child(shmcoll_comm *copy, shmcoll_request *request, void *block)
{
    const shmcoll_status bad = SHMCOLL_ERR_ARGUMENT;
    EXPECT_STATUS(shmcoll_barrier(copy), bad, "forked child");
    EXPECT_STATUS(shmcoll_ibarrier(copy, &(shmcoll_request *){}), bad, "forked child");
    EXPECT_STATUS(shmcoll_start(request), bad, "forked child");
    EXPECT_STATUS(shmcoll_comm_dup(copy, &(shmcoll_comm *){}), bad, "forked child");
    EXPECT_STATUS(shmcoll_comm_revoke(copy), bad, "forked child");
    EXPECT_STATUS(shmcoll_comm_agree(copy, &(uint32_t){}), bad, "forked child");
    EXPECT_STATUS(shmcoll_alloc(copy, 1, &(void *){}), bad, "forked child");
    OK(shmcoll_request_free(&request));
    OK(shmcoll_free(world, block));
    OK(shmcoll_comm_free(&copy));
    OK(shmcoll_finalize(&world));
    OK(shmcoll_join("of a child's own", 0, 1, &world));
    EXPECT(count_ranks(world) == 1);
    _exit(0);
}

CASE(forked_child_changes_nothing, .ranks = 2)
{
    shmcoll_comm *copy;
    shmcoll_request *request;
    char *block;
    int status;
    OK(shmcoll_comm_dup(world, &copy));
    OK(shmcoll_barrier_init(world, &request));
    OK(shmcoll_alloc(world, MIB, (void **)&block));
    block[MIB / 2] = 42;
    if (rank == 0 && fork() == 0)
        misbehave_in_child(copy, request, block);
    EXPECT(rank || (wait(&status) > 0 && status == 0));
    OK(shmcoll_start(request));
    OK(shmcoll_wait(&request));
    EXPECT(count_ranks(copy) == size && block[MIB / 2] == 42);
}

CASE(descriptors_closed_and_reused, .ranks = 2, .starts_itself = true)
{
    enum { COMMS = 200, COUNT = 3 * MIB };
    shmcoll_comm *comm = nullptr;
    struct stat file;
    char *block;
    close(STDIN_FILENO);
    join();
    EXPECT(open("/dev/null", O_RDONLY) == STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    FILE *scratch = tmpfile();
    EXPECT(scratch);
    const int fd = fileno(scratch);
    for (int i = 0; i < COMMS; i++) /* more than the first window holds */
        OK(shmcoll_comm_dup(world, &comm));
    OK(shmcoll_alloc(world, COUNT, (void **)&block));
    memset(block, rank + 1, COUNT);
    OK(shmcoll_bcast(block, COUNT, SHMCOLL_BYTE, 1, comm));
    EXPECT(block[0] == 2 && block[COUNT - 1] == 2);
    OK(shmcoll_free(world, block));
    OK(shmcoll_finalize(&world));
    EXPECT(fstat(fd, &file) == 0 && file.st_size == 0 && file.st_blocks == 0);
}

CASE(address_space_follows_use, .ranks = 8, .starts_itself = true, .needs = "time")
{
    const long before = number_in("/proc/self/status", "VmSize:");
    join();
    EXPECT(count_ranks(world) == size);
    EXPECT((size_t)(number_in("/proc/self/status", "VmSize:") - before) * KIB < 48 * MIB);
    mlockall(MCL_CURRENT | MCL_FUTURE);
    OK(shmcoll_barrier(world));
    EXPECT(shared_bytes(&(long){}) < 32 * MIB);
}

/* A registration cache learns of a free from the unmapping. */
CASE(freed_blocks_are_unmapped, .ranks = 1)
{
    void *block;
    OK(shmcoll_alloc(world, MIB, &block));
    EXPECT(msync(block, MIB, MS_ASYNC) == 0);
    OK(shmcoll_free(world, block));
    EXPECT(msync(block, MIB, MS_ASYNC) != 0);
}

CASE(leavers_give_back_their_heap, .ranks = 3, .starts_itself = true)
{
    join();
    OK(shmcoll_alloc(world, rank ? 64 * MIB : 1, &(void *){}));
    EXPECT(rank == 0 || shared_bytes(&(long){}) > 64 * MIB);
    OK(shmcoll_barrier(world));
    if (rank == 1)
        OK(shmcoll_finalize(&world));
    while (rank == 0 && shared_bytes(&(long){}) > 16 * MIB)
        usleep(10000);
}

/* The root's heap goes with it, so what it has lent must not be read as zeros. */
CASE(lender_leaves_early, .ranks = 2, .starts_itself = true, .environment = "SHMCOLL_LEND_FROM=4k")
{
    char *block;
    join();
    OK(shmcoll_alloc(world, 8 * KIB, (void **)&block));
    memset(block, 1, 8 * KIB);
    if (rank == 0)
        OK(shmcoll_ibcast(block, 8 * KIB, SHMCOLL_BYTE, 0, world, &(shmcoll_request *){}));
    usleep(rank ? 500000 : 0);
    if (rank == 1)
        EXPECT_STATUS(shmcoll_bcast(block, 8 * KIB, SHMCOLL_BYTE, 0, world),
                      SHMCOLL_ERR_PROC_FAILED, "rank 0");
    OK(shmcoll_finalize(&world));
}

CASE(operands_must_agree, .ranks = 2)
{
    uint16_t one = 0x3f80;
    shmcoll_comm *comm;
    OK(shmcoll_comm_dup(world, &comm));
    EXPECT_STATUS(shmcoll_allreduce(SHMCOLL_IN_PLACE, &one, 1,
                                    rank ? SHMCOLL_FLOAT16 : SHMCOLL_BFLOAT16, SHMCOLL_SUM, comm),
                  SHMCOLL_ERR_MISMATCH, "with SHMCOLL_SUM on SHMCOLL_FLOAT16");
    OK(shmcoll_comm_dup(world, &comm));
    EXPECT_STATUS(shmcoll_allreduce(SHMCOLL_IN_PLACE, &one, 1, SHMCOLL_BFLOAT16,
                                    rank ? SHMCOLL_AVG : SHMCOLL_SUM, comm),
                  SHMCOLL_ERR_MISMATCH, "with SHMCOLL_AVG");
}

CASE(nan_wins_from_any_rank, .ranks = 3)
{
    enum { COUNT = 300 };
    for (int round = 0; round < 2 * size; round++) {
        const bool has_nan = rank == round / 2;
        float values[COUNT];
        uint16_t halves[COUNT];
        struct {
            float value;
            int index;
        } pair = { has_nan ? NAN : 1, rank };
        for (int i = 0; i < COUNT; i++) {
            values[i] = has_nan ? NAN : 1;
            halves[i] = has_nan ? 0x7fc0 : 0x3f80;
        }
        const shmcoll_op *op = round % 2 ? SHMCOLL_MIN : SHMCOLL_MAX;
        OK(shmcoll_allreduce(SHMCOLL_IN_PLACE, values, COUNT, SHMCOLL_FLOAT, op, world));
        OK(shmcoll_allreduce(SHMCOLL_IN_PLACE, halves, COUNT, SHMCOLL_BFLOAT16, op, world));
        OK(shmcoll_allreduce(SHMCOLL_IN_PLACE, &pair, 1, SHMCOLL_FLOAT_INT,
                             round % 2 ? SHMCOLL_MINLOC : SHMCOLL_MAXLOC, world));
        for (int i = 0; i < COUNT; i++)
            EXPECT(isnan(values[i]) && halves[i] == 0x7fc0);
        EXPECT(isnan(pair.value) && pair.index == round / 2);
    }
}

static void exit_now(int signal)
{
    (void)signal;
    exit(0); /* NOLINT(bugprone-signal-handler, cert-msc54-cpp, cert-sig30-c): as programs do */
}

CASE(exit_while_creating, .ranks = 2)
{
    shmcoll_group *group;
    shmcoll_comm *comm;
    OK(shmcoll_comm_group(world, &group));
    signal(SIGALRM, exit_now);
    if (rank == 1)
        ualarm(100000, 0);
    usleep(rank ? 0 : 500000);
    const shmcoll_status status = shmcoll_comm_create(world, group, &comm);
    EXPECT_STATUS(status ? status : shmcoll_barrier(comm), SHMCOLL_ERR_PROC_FAILED, "rank 1");
    OK(shmcoll_group_free(&group));
}

CASE(main_thread_ends_first, .ranks = 2, .needs = "time")
{
    if (rank == 1)
        pthread_exit(nullptr);
    EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_PROC_FAILED, "rank 1");
}

/* The revocation meets the others at any point of a dup or a create. */
CASE(revoked_creation_leaks_nothing, .ranks = 3)
{
    uint64_t random = (uint64_t)rank << 32;
    shmcoll_group *group;
    OK(shmcoll_comm_group(world, &group));
    for (int round = 0; round < 600; round++) {
        shmcoll_comm *task, *copy = nullptr;
        OK(shmcoll_comm_dup(world, &task));
        usleep((useconds_t)draw(&random, 200));
        if (rank == 0 && round % 4 < 2)
            OK(shmcoll_comm_revoke(task));
        round % 2 ? shmcoll_comm_dup(task, &copy) : shmcoll_comm_create(task, group, &copy);
        OK(shmcoll_comm_revoke(task));
        OK(shmcoll_comm_free(&copy));
        OK(shmcoll_comm_free(&task));
    }
    OK(shmcoll_group_free(&group));
    EXPECT(shared_bytes(&(long){}) < 3 * MIB * (size_t)size);
}

CASE(joins_another_launchers_ranks, .is_driven = true)
{
    printf("rank %d of %d\n", rank, count_ranks(world));
}

/* Batch systems kill by resident size, which counts a shared page for every rank that maps it. */
CASE(footprint_at_256_ranks, .ranks = 256, .needs = "time")
{
    enum { BLOCK = 4096, COPIES = 8 };
    shmcoll_comm *copies[COPIES];
    char *send = zeroed((size_t)size, BLOCK), *recv = zeroed((size_t)size, BLOCK);
    for (size_t i = 0; i < COPIES; i++) {
        OK(shmcoll_comm_dup(world, &copies[i]));
        OK(i % 4 ? shmcoll_barrier(copies[i])
                 : shmcoll_alltoall(send, recv, BLOCK, SHMCOLL_BYTE, copies[i]));
    }
    const long tables = number_in("/proc/self/status", "VmPTE:"),
               resident = number_in("/proc/self/status", "RssShmem:"),
               addresses = number_in("/proc/self/status", "VmSize:");
    if (rank == 0)
        printf("KiB: %ld of page tables, %ld resident, %ld of addresses\n", tables, resident,
               addresses);
    EXPECT(tables <= 1536 && resident <= 32 << 10 && addresses <= 4 << 20);
    free(send);
    free(recv);
}

int main(int argc, char **argv)
{
    const struct test_case *chosen = chosen_case(argc, argv);
    if (!chosen->starts_itself)
        join();
    chosen->run();
    if (!chosen->starts_itself)
        OK(shmcoll_finalize(&world));
    return 0;
}
