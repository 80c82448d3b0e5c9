/*
 * Times one case under both libraries. The time of only touching the buffers is subtracted. The
 * libraries alternate in short batches, and the speed-up is the median of neighbouring batches, so
 * a machine that changes speed cannot bias it.
 */
#include "bench/bench.h"

#include <stdlib.h>

enum { BATCHES = 7 };

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, BATCHES, sizeof *values, ascending);
    return values[BATCHES / 2];
}

static struct timing compare(const struct trial *trial, uint64_t time)
{
    long rounds = 2;
    while (trial_time(trial, HOST, rounds) * (double)rounds * 4 * BATCHES < (double)time)
        rounds *= 2;
    double host[BATCHES], ours[BATCHES], ratios[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        const double touching = trial_time(trial, NONE, rounds);
        double *results[] = { [HOST] = &host[batch], [PRELOADED] = &ours[batch] };
        for (enum library library = HOST; library <= PRELOADED; library++) {
            const double net = trial_time(trial, library, rounds) - touching;
            *results[library] = net > 1 ? net : 1;
        }
        ratios[batch] = host[batch] / ours[batch];
    }
    return (struct timing){ median(host) / 1e3, median(ours) / 1e3, median(ratios) };
}

struct timing measure(struct bench_case what, size_t bytes, uint64_t time)
{
    struct trial trial = trial_open(what, bytes);
    trial_check(&trial, HOST);
    trial_check(&trial, PRELOADED);
    const struct timing timing = compare(&trial, time);
    trial_check(&trial, PRELOADED);
    trial_close(&trial);
    return timing;
}
