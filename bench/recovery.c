/*
 * From SIGKILL to the last survivor's error, and to its first allreduce after shrinking. Also the
 * share of a core that a long wait uses. It forks its own four ranks.
 */
#include "bench.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { RANKS = 4, TRIALS = 41 };

static struct {
    _Atomic uint64_t killed, noticed[RANKS], recovered[RANKS];
    double waiting_share;
} *shared;

static void play(const char *name, int rank, unsigned idle_microseconds)
{
    shmcoll_comm *comm;
    must(shmcoll_join(name, rank, RANKS, &comm));
    must(shmcoll_barrier(comm));
    if (rank == 0) {
        usleep(idle_microseconds);
        shared->killed = clock_now();
        raise(SIGKILL);
    }
    const clock_t used = clock();
    while (shmcoll_barrier(comm) == SHMCOLL_SUCCESS)
        continue;
    shared->noticed[rank] = clock_now();
    shared->waiting_share = (double)(clock() - used) * 1e6 / CLOCKS_PER_SEC / idle_microseconds;
    must(shmcoll_comm_shrink(comm, &comm));
    must(shmcoll_allreduce(SHMCOLL_IN_PLACE, &(int){ 1 }, 1, SHMCOLL_INT32, SHMCOLL_SUM, comm));
    shared->recovered[rank] = clock_now();
    usleep(10000); /* exiting would take the CPU from those still recovering */
    exit(0);
}

static void run_trial(unsigned idle_microseconds)
{
    char name[32];
    snprintf(name, sizeof name, "recovery %d", getpid());
    fflush(stdout);
    for (int rank = 0; rank < RANKS; rank++)
        if (fork() == 0)
            play(name, rank, idle_microseconds);
    while (wait(nullptr) > 0)
        continue;
}

static double milliseconds_to_last(const _Atomic uint64_t *times)
{
    uint64_t last = 0;
    for (int rank = 1; rank < RANKS; rank++)
        last = max_size(last, times[rank]);
    return (double)(last - shared->killed) / (double)MILLISECOND;
}

int main(void)
{
    shared =
        mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (unsigned idle = 500; idle <= 50000; idle *= 100) {
        double errors[TRIALS], recoveries[TRIALS];
        for (unsigned trial = 0; trial < TRIALS; trial++) {
            run_trial(idle + 13 * trial);
            errors[trial] = milliseconds_to_last(shared->noticed);
            recoveries[trial] = milliseconds_to_last(shared->recovered);
        }
        printf("after waiting %g ms: error in %.2f ms, shrunken and working in %.2f ms\n",
               idle / 1e3, median(errors, TRIALS), median(recoveries, TRIALS));
    }
    run_trial(2000000);
    printf("a wait of 2 s uses %.1f%% of a core\n", 100 * shared->waiting_share);
    return 0;
}
