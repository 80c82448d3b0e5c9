/*
 * Kills and stops real ranks at random moments, set-up and recovery included.    chaos ROUNDS
 * [SEED] Every call that succeeds is checked, and the survivors must end on one communicator.
 */
#include "support/direct.h"
#include "support/ranks.h"

enum { RANKS = 4, CALLS = 12 };

static struct {
    _Atomic bool calm; /* no more signals will come */
    uint64_t final_members[RANKS];
} *board;

static shmcoll_status work(shmcoll_comm *comm, uint64_t *seed)
{
    shmcoll_status status = SHMCOLL_SUCCESS;
    const uint64_t first = *seed;
    *seed += CALLS;
    for (uint64_t call = 0; call < CALLS && !status; call++)
        status = play_checked(comm, first + call, 70000);
    EXPECT(!status || status >= SHMCOLL_ERR_PROC_FAILED);
    return status;
}

static void survive(const char *name, int rank, int size)
{
    shmcoll_comm *world, *comm, *next;
    shmcoll_group *members;
    if (shmcoll_join(name, rank, size, &world))
        return;
    enum { WORKED = 1, CALM = 2 };
    uint64_t seed = strtoull(strrchr(name, ' '), nullptr, 10);
    comm = world;
    for (uint32_t flags = 0; flags != (WORKED | CALM);) {
        flags = board->calm ? CALM : 0;
        flags |= work(comm, &seed) ? 0 : WORKED;
        shmcoll_status status = shmcoll_comm_agree(comm, &flags);
        if (!status && !(flags & WORKED) && !(status = shmcoll_comm_shrink(comm, &next))) {
            if (comm != world)
                OK(shmcoll_comm_free(&comm));
            comm = next;
        }
        if (status == SHMCOLL_ERR_EXPELLED)
            return;
        OK(status);
    }
    OK(shmcoll_comm_group(comm, &members));
    OK(shmcoll_group_to_bitmap(members, 1, &board->final_members[rank]));
    OK(shmcoll_group_free(&members));
    OK(shmcoll_finalize(&world));
}

static void play_round(uint64_t *random, long *recoveries)
{
    memset(board, 0, sizeof *board);
    const struct ranks ranks = fork_ranks(RANKS, survive);
    unsigned killed = 0;
    for (uint64_t blows = 1 + draw(random, 2); blows--;) {
        const uint64_t victim = draw(random, RANKS), kind = draw(random, 4);
        usleep((useconds_t)draw(random, killed ? 1500 : 40000));
        kill(ranks.pids[victim], kind ? SIGKILL : SIGSTOP);
        killed |= (kind != 0) << victim;
        usleep(kind ? 0 : (useconds_t)draw(random, 200000));
        kill(ranks.pids[victim], SIGCONT);
    }
    board->calm = true;
    reap_ranks(&ranks, killed);
    uint64_t agreed = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        const uint64_t members = board->final_members[rank];
        EXPECT(!members || !agreed || members == agreed);
        agreed |= members;
    }
    *recoveries += agreed && agreed != (1 << RANKS) - 1;
}

int main(int argc, char **argv)
{
    const long rounds = argument(argc, argv, 1, 50);
    uint64_t random = (uint64_t)argument(argc, argv, 2, 1) << 32;
    long recoveries = 0;
    setenv("SHMCOLL_STALL_TIMEOUT", "100ms", 1);
    setenv("SHMCOLL_JOIN_TIMEOUT", "300ms", 1);
    board = map_shared(sizeof *board);
    for (long round = 0; round < rounds; round++)
        play_round(&random, &recoveries);
    printf("%ld rounds, %ld of them ending on a shrunken communicator\n", rounds, recoveries);
    EXPECT(recoveries > 0);
    return 0;
}
