/* Forks ranks from a test program that watches, signals and reaps them. */
#pragma once

#include "support/expect.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct ranks {
    int size;
    char name[48];
    pid_t pids[16];
};

/* Each child exits with 0 once `play` returns. A hang ends it with SIGALRM. */
static inline struct ranks fork_ranks(int size, void (*play)(const char *name, int rank, int size))
{
    struct ranks ranks = { .size = size };
    snprintf(ranks.name, sizeof ranks.name, "test %d %llu", getpid(),
             (unsigned long long)clock_now());
    fflush(stdout);
    for (int rank = 0; rank < size; rank++) {
        EXPECT((ranks.pids[rank] = fork()) >= 0);
        if (ranks.pids[rank] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            alarm(30);
            play(ranks.name, rank, size);
            exit(0);
        }
    }
    return ranks;
}

/* All must succeed, except that those in the bit set `killed` may have been killed. */
static inline void reap_ranks(const struct ranks *ranks, unsigned killed)
{
    for (int rank = 0; rank < ranks->size; rank++) {
        int status;
        EXPECT(waitpid(ranks->pids[rank], &status, 0) > 0);
        EXPECT(status == 0 || (killed >> rank & 1 && status == SIGKILL));
    }
}

static inline void run_ranks(int size, void (*play)(const char *name, int rank, int size),
                             unsigned killed)
{
    const struct ranks ranks = fork_ranks(size, play);
    reap_ranks(&ranks, killed);
}

static inline void *map_shared(size_t bytes)
{
    void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}
