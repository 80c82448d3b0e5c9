/* The MPI program behind `shmcoll bench` and `shmcoll tune`. It runs with the library preloaded. */
#pragma once

#include "base/collective.h"
#include "base/parse.h"
#include "base/status.h"

#include <mpi.h>

enum { MAX_SIZES = 32, MAX_CASES = 32 };

struct bench_case {
    enum collective kind;
    bool nonblocking;
};

struct options {
    bool csv, heap;
    uint64_t time;
    size_t size_count, case_count;
    uint64_t sizes[MAX_SIZES];
    struct bench_case cases[MAX_CASES];
};

/* Microseconds a call, on the slowest rank; the same on all ranks. */
struct timing {
    double host, ours, speedup;
};

extern int rank, ranks;

/* Ends the job if either library's result is wrong. */
struct timing measure(struct bench_case what, size_t bytes, const struct options *options);
int tune(const char *path, const struct options *options);
/* Shows how far the run is, if anyone is looking. */
void show_progress(size_t done, size_t total);
