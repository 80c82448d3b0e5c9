/* Joining and failing, case by case.    failures NAME */
#include "support/cases.h"
#include "support/direct.h"
#include "support/footprint.h"
#include "support/ranks.h"

static shmcoll_comm *joined(const char *name, int rank, int size)
{
    shmcoll_comm *world;
    OK(shmcoll_join(name, rank, size, &world));
    return world;
}

static uint64_t failed_set(shmcoll_status (*ask)(shmcoll_comm *, shmcoll_group **),
                           shmcoll_comm *comm)
{
    shmcoll_group *group;
    uint64_t set;
    OK(ask(comm, &group));
    OK(shmcoll_group_to_bitmap(group, 1, &set));
    OK(shmcoll_group_free(&group));
    return set;
}

static void recover_without_rank_0(shmcoll_comm *world, int rank)
{
    uint32_t flag = ~(1u << rank);
    shmcoll_comm *survivors;
    EXPECT(failed_set(shmcoll_comm_failed, world) == 1);
    EXPECT(failed_set(shmcoll_comm_agree_failed, world) == 1);
    OK(shmcoll_comm_agree(world, &flag));
    EXPECT(flag == ~0xeu);
    OK(shmcoll_comm_shrink(world, &survivors));
    for (uint64_t seed = 0; seed < 50; seed++)
        OK(play_checked(survivors, seed, 50000));
}

static void lose_rank_0(const char *name, int rank, int size)
{
    shmcoll_comm *world = joined(name, rank, size), *others;
    shmcoll_request *pending, *persistent;
    OK(shmcoll_comm_split(world, rank > 0, 0, &others));
    OK(shmcoll_barrier_init(world, &persistent));
    uint32_t all_ready = 1;
    OK(shmcoll_comm_agree(world, &all_ready));
    if (rank == 0)
        raise(SIGKILL);
    OK(shmcoll_ibarrier(world, &pending));
    OK(shmcoll_start(persistent));
    EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_PROC_FAILED, "rank 0 (world rank 0, pid");
    EXPECT_STATUS(shmcoll_wait(&pending), SHMCOLL_ERR_PROC_FAILED, "died");
    EXPECT_STATUS(shmcoll_wait(&persistent), SHMCOLL_ERR_PROC_FAILED, "died");
    OK(shmcoll_barrier(others));
    recover_without_rank_0(world, rank);
}

CASE(death, .starts_itself = true)
{
    run_ranks(4, lose_rank_0, 1);
}

static void die_holding_memory(const char *name, int rank, int size)
{
    shmcoll_comm *world = joined(name, rank, size);
    void *block;
    OK(shmcoll_alloc(world, rank ? 64 * MIB : 1, &block));
    EXPECT(shared_bytes(&(long){}) > 0);
    if (rank == 1)
        raise(SIGKILL);
    EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_PROC_FAILED, "died");
    while (shared_bytes(&(long){}) > 3 * MIB)
        usleep(10000);
}

CASE(reclaim, .starts_itself = true)
{
    run_ranks(2, die_holding_memory, 2);
}

static void stall_rank_0(const char *name, int rank, int size)
{
    shmcoll_comm *world = joined(name, rank, size), *survivors;
    pid_t first = getpid();
    OK(shmcoll_bcast(&first, sizeof first, SHMCOLL_BYTE, 0, world));
    if (rank == 0) {
        raise(SIGSTOP);
        EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_EXPELLED, "expelled");
        EXPECT_STATUS(shmcoll_comm_shrink(world, &survivors), SHMCOLL_ERR_EXPELLED, "expelled");
        return;
    }
    EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_PROC_FAILED, "stalled");
    if (rank == 1)
        kill(first, SIGCONT);
    recover_without_rank_0(world, rank);
}

CASE(stall, .starts_itself = true)
{
    setenv("SHMCOLL_STALL_TIMEOUT", "500ms", 1);
    run_ranks(4, stall_rank_0, 0);
}

static void dawdle_and_leave(const char *name, int rank, int size)
{
    shmcoll_comm *world = joined(name, rank, size);
    int value = rank == 0 ? 42 : 0;
    for (const uint64_t end = clock_now() + 1500 * MILLISECOND; rank < 2 && clock_now() < end;)
        if (rank == 1)
            usleep(1000);
    OK(shmcoll_barrier(world));
    usleep(rank ? 1000000 : 0); /* rank 0 has exited by then, without finalizing */
    OK(shmcoll_bcast(&value, 1, SHMCOLL_INT32, 0, world));
    EXPECT(value == 42 && failed_set(shmcoll_comm_failed, world) == 0);
}

static void multiply_slowly(const void *left, void *right, size_t count, void *context)
{
    usleep(5000);
    matrix_multiply(left, right, count, context);
}

/* Rank 0's thread folds for three timeouts while rank 0 sleeps. */
static void work_in_background(const char *name, int rank, int size)
{
    static uint32_t in[MIB], out[MIB];
    shmcoll_comm *world = joined(name, rank, size);
    shmcoll_op *slow;
    shmcoll_request *request;
    OK(shmcoll_op_create(multiply_slowly, nullptr, 4, SHMCOLL_OP_ANY_THREAD, &slow));
    usleep(rank ? 50000 : 0);
    OK(shmcoll_ireduce(in, out, MIB, SHMCOLL_UINT32, slow, 0, world, &request));
    usleep(rank ? 0 : 1500000);
    OK(shmcoll_wait(&request));
    OK(shmcoll_barrier(world));
    OK(shmcoll_op_free(&slow));
}

CASE(no_false_accusation, .starts_itself = true)
{
    setenv("SHMCOLL_STALL_TIMEOUT", "500ms", 1);
    run_ranks(2, work_in_background, 0);
    const struct ranks ranks = fork_ranks(3, dawdle_and_leave);
    for (int i = 0; i < 6; i++) { /* the whole job is suspended for twice the timeout */
        usleep(i == 0 ? 200000 : i == 3 ? 1000000 : 0);
        kill(ranks.pids[i % 3], i < 3 ? SIGSTOP : SIGCONT);
    }
    reap_ranks(&ranks, 0);
}

static void leave_while_needed(const char *name, int rank, int size)
{
    shmcoll_comm *world = joined(name, rank, size);
    if (rank > 0)
        EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_PROC_FAILED, "left the job");
    OK(shmcoll_finalize(&world));
}

CASE(early_exit, .starts_itself = true)
{
    run_ranks(3, leave_while_needed, 0);
}

static void revoke_and_shrink(const char *name, int rank, int size)
{
    shmcoll_comm *world = joined(name, rank, size), *fresh;
    if (rank == 2) {
        usleep(20000);
        OK(shmcoll_comm_revoke(world));
    }
    EXPECT_STATUS(shmcoll_barrier(world), SHMCOLL_ERR_REVOKED, "rank 2 revoked");
    OK(shmcoll_comm_shrink(world, &fresh));
    OK(play_checked(fresh, 1, 1000));
}

static void revoke_during_creation(const char *name, int rank, int size)
{
    shmcoll_comm *world = joined(name, rank, size), *fresh;
    shmcoll_group *all;
    OK(shmcoll_comm_group(world, &all));
    if (rank == 0)
        OK(shmcoll_comm_revoke(world));
    else
        EXPECT_STATUS(shmcoll_comm_create(world, all, &fresh), SHMCOLL_ERR_REVOKED, "rank 0");
    for (int i = 0; i < 6000; i++) /* more than there are boards */
        EXPECT_STATUS(shmcoll_comm_dup(world, &fresh), SHMCOLL_ERR_REVOKED, "rank 0");
    OK(shmcoll_comm_shrink(world, &fresh));
    OK(shmcoll_group_free(&all));
}

CASE(revocation, .starts_itself = true)
{
    run_ranks(3, revoke_and_shrink, 0);
    run_ranks(3, revoke_during_creation, 0);
}

static int absent;

static void miss_one(const char *name, int rank, int size)
{
    char expected[32];
    snprintf(expected, sizeof expected, "rank %d did not join", absent);
    if (rank != absent)
        EXPECT_STATUS(shmcoll_join(name, rank, size, &(shmcoll_comm *){}), SHMCOLL_ERR_TIMEOUT,
                      expected);
}

CASE(absent_rank, .starts_itself = true)
{
    setenv("SHMCOLL_JOIN_TIMEOUT", "500ms", 1);
    for (absent = 0; absent < 3; absent += 2)
        run_ranks(3, miss_one, 0);
}

static void differ_in_size(const char *name, int rank, int size)
{
    EXPECT_STATUS(shmcoll_join(name, rank, size + (rank == 2), &(shmcoll_comm *){}),
                  SHMCOLL_ERR_MISMATCH, "rank 2 joins a job of 4");
}

static void differ_in_setting(const char *name, int rank, int size)
{
    setenv("SHMCOLL_CHUNK", rank == 1 ? "64 KiB" : "16k", 1);
    EXPECT_STATUS(shmcoll_join(name, rank, size, &(shmcoll_comm *){}), SHMCOLL_ERR_MISMATCH,
                  "SHMCOLL_CHUNK is 64 KiB on rank 1 but 16 KiB on rank 0");
}

static void claim_one_rank_twice(const char *name, int rank, int size)
{
    EXPECT_STATUS(shmcoll_join(name, rank > 0, size, &(shmcoll_comm *){}), SHMCOLL_ERR_MISMATCH,
                  "two ranks joined as rank 1");
}

CASE(conflicts, .starts_itself = true)
{
    run_ranks(3, differ_in_size, 0);
    run_ranks(3, differ_in_setting, 0);
    run_ranks(3, claim_one_rank_twice, 0);
}

static void join_repeatedly(const char *name, int rank, int size)
{
    for (uint64_t round = 0; round < 30; round++) {
        shmcoll_comm *world = joined(name, rank, size);
        OK(play_checked(world, round, 1000));
        OK(shmcoll_finalize(&world));
    }
}

CASE(concurrent_jobs, .starts_itself = true)
{
    const struct ranks other = fork_ranks(3, join_repeatedly);
    run_ranks(3, join_repeatedly, 0);
    reap_ranks(&other, 0);
}

int main(int argc, char **argv)
{
    const struct test_case *chosen = chosen_case(argc, argv);
    chosen->run();
    return 0;
}
