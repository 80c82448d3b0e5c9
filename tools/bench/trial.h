/*
 * One collective at one size, as a program pays for it. It is plain MPI, so that `shmcoll bench`
 * and the comparison with other libraries time the same calls.
 */
#pragma once

#include "base/collective.h"
#include "base/parse.h"
#include "base/status.h"

#include <mpi.h>

enum { MAX_SIZES = 32, MAX_CASES = 32, MOVING_ROOT = -1 };
#define USUAL_CASES \
    "barrier bcast reduce allreduce gather scatter allgather alltoall reduce_scatter_block scan " \
    "gatherv allgatherv alltoallv iallreduce ibcast igather"

struct bench_case {
    enum collective kind;
    bool nonblocking;
};

/* What to time. A size is the bytes of one rank's block. */
struct agenda {
    uint64_t time; /* for each case */
    size_t size_count, case_count;
    uint64_t sizes[MAX_SIZES];
    struct bench_case cases[MAX_CASES];
};

/* A direct PMPI_ call always reaches the host; an MPI_ one reaches whatever is preloaded. */
enum library { NONE, HOST, PRELOADED };

struct trial {
    struct bench_case what;
    char name[32];
    size_t bytes;
    int root;     /* a moving one keeps a rooted call from hiding its latency by running ahead */
    bool touches; /* each round writes the input and reads the output */
    int count, *counts, *displs;
    double *in, *out;
};

extern int rank, ranks;

void start_mpi(void);
bool can_be_timed(enum collective kind);
/* Takes the option -c, -s or -t. */
shmcoll_status agenda_set(struct agenda *agenda, int option, const char *value);

struct trial trial_open(struct bench_case what, size_t bytes);
void trial_close(struct trial *trial);
/* Ends the job if the result is wrong. */
void trial_check(const struct trial *trial, enum library library);
/* Nanoseconds a round, on the slowest rank; the same on all ranks. */
double trial_time(const struct trial *trial, enum library library, long rounds);
