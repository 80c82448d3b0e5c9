/*
 * Recovery through shmcoll_mpi.h, on any placement.    survivors SEED LARGEST [VICTIM...]
 * Each victim is killed at a random moment, or with seed 0 between calls. With any, it needs
 * Open MPI 5 with --with-ft ulfm.
 */
#include "shmcoll_mpi.h"
#include "support/direct.h"

#include <signal.h>
#include <time.h>

static size_t largest;

static void die_within(long nanoseconds)
{
    timer_t timer;
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    EXPECT(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = nanoseconds }, 0) ==
           0);
}

static uint64_t members_of(shmcoll_group *group)
{
    uint64_t members = 0;
    OK(shmcoll_group_to_bitmap(group, 1, &members));
    OK(shmcoll_group_free(&group));
    return members;
}

static uint64_t ask(shmcoll_status (*question)(shmcoll_comm *, shmcoll_group **),
                    shmcoll_comm *comm)
{
    shmcoll_group *group;
    OK(question(comm, &group));
    return members_of(group);
}

static uint64_t ranks_in(const shmcoll_comm *comm)
{
    shmcoll_group *group;
    OK(shmcoll_comm_group(comm, &group));
    return members_of(group);
}

/* Whether all the calls succeeded on all survivors. Each that succeeds must be right. */
static bool play_round(shmcoll_comm *comm, uint64_t seed)
{
    int size;
    shmcoll_status status = SHMCOLL_SUCCESS;
    OK(shmcoll_comm_size(comm, &size));
    for (uint64_t call = 100 * seed; call < 100 * seed + 30 && !status; call++)
        status = play_checked(comm, call, largest);
    if (status)
        EXPECT_STATUS(status, SHMCOLL_ERR_PROC_FAILED, "");
    uint32_t all_well = !status;
    OK(shmcoll_comm_agree(comm, &all_well));
    return all_well;
}

/* Agreement ANDs, so a value and its complement both survive it only if all ranks hold the same. */
static void expect_unanimous(shmcoll_comm *comm, uint64_t members)
{
    const uint32_t own = (uint32_t)(members << 16 | (~members & 0xffff));
    uint32_t flag = own;
    OK(shmcoll_comm_agree(comm, &flag));
    EXPECT(flag == own);
}

static void recover(shmcoll_comm **comm, uint64_t victims)
{
    shmcoll_comm *survivors;
    const uint64_t known = ask(shmcoll_comm_failed, *comm);
    const uint64_t agreed = ask(shmcoll_comm_agree_failed, *comm);
    EXPECT(!(known & ~agreed) && !(agreed & ~victims));
    expect_unanimous(*comm, agreed);
    OK(shmcoll_comm_shrink(*comm, &survivors));
    const uint64_t left_out = ranks_in(*comm) & ~ranks_in(survivors);
    EXPECT(!(agreed & ~left_out) && !(left_out & ~victims));
    expect_unanimous(survivors, left_out);
    OK(shmcoll_comm_free(comm));
    *comm = survivors;
}

/* The last rank revokes while all the others, on every node, wait for it. */
static void interrupt_barrier(shmcoll_comm *comm)
{
    shmcoll_request *request;
    int rank, size;
    OK(shmcoll_comm_rank(comm, &rank));
    OK(shmcoll_comm_size(comm, &size));
    OK(shmcoll_barrier_init(comm, &request));
    OK(shmcoll_comm_agree(comm, &(uint32_t){}));
    if (rank == size - 1) {
        usleep(20000);
        OK(shmcoll_comm_revoke(comm));
    } else {
        OK(shmcoll_start(request));
        EXPECT_STATUS(shmcoll_barrier(comm), SHMCOLL_ERR_REVOKED, "revoked");
        EXPECT_STATUS(shmcoll_wait(&request), SHMCOLL_ERR_REVOKED, "revoked");
    }
    OK(shmcoll_request_free(&request));
}

/* Rank 0 asks until it hears of the death, and never makes the call in which others wait for it. */
static void recover_by_asking(shmcoll_comm **comm, int rank, uint64_t victims)
{
    shmcoll_comm *rest;
    shmcoll_group *group;
    int all[64];
    if (victims >> rank & 1 && !usleep(50000))
        raise(SIGKILL);
    if (rank > 0)
        EXPECT_STATUS(shmcoll_scatter(all, all, 1, SHMCOLL_INT32, 0, *comm),
                      SHMCOLL_ERR_PROC_FAILED, "");
    while (ask(shmcoll_comm_failed, *comm) != victims)
        usleep(1000);
    OK(shmcoll_group_from_bitmap(1, &(uint64_t){ ranks_in(*comm) & ~victims }, &group));
    EXPECT_STATUS(shmcoll_comm_create(*comm, group, &rest), SHMCOLL_ERR_PROC_FAILED, "");
    OK(shmcoll_group_free(&group));
    recover(comm, victims);
}

int main(int argc, char **argv)
{
    int rank;
    shmcoll_comm *comm;
    uint64_t victims = 0, seed = 1000 * (uint64_t)argument(argc, argv, 1, 1);
    largest = (size_t)argument(argc, argv, 2, 4000);
    for (int i = 3; i < argc; i++)
        victims |= (uint64_t)1 << argument(argc, argv, i, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    OK(shmcoll_comm_from_mpi(MPI_COMM_WORLD, &comm));
    const uint64_t everyone = ranks_in(comm);
    for (int round = 0; round < 5;
         round++) { /* what a revocation cuts off must reach no later call */
        if (victims)
            interrupt_barrier(comm);
        recover(&comm, 0);
        EXPECT(play_round(comm, seed));
    }
    if (argument(argc, argv, 1, 1) == 0)
        recover_by_asking(&comm, rank, victims);
    else if (victims >> rank & 1)
        die_within(1 + (long)(scramble(seed + (uint64_t)rank) % 100000000));
    while (ranks_in(comm) & victims)
        if (!play_round(comm, ++seed))
            recover(&comm, victims);
    EXPECT(ranks_in(comm) == (everyone & ~victims) && play_round(comm, ++seed));
    if (rank == __builtin_ctzll(~victims))
        printf("%d survivors finished\n", __builtin_popcountll(ranks_in(comm)));
    fflush(stdout);
    return MPI_Finalize();
}
