/* The MPI program behind `shmcoll bench` and `shmcoll tune`. It runs with the library preloaded. */
#pragma once

#include "bench/trial.h"

/* Microseconds a call, on the slowest rank; the same on all ranks. */
struct timing {
    double host, ours, speedup;
};

/* Ends the job if either library's result is wrong. */
struct timing measure(struct bench_case what, size_t bytes, uint64_t time);
int tune(const char *path, const struct agenda *agenda);
/* Shows how far the run is, if anyone is looking. */
void show_progress(size_t done, size_t total);
