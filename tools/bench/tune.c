/* Tries each candidate setting on a communicator of its own, then looks for the host's wins. */
#include "base/tuning.h"
#include "bench/bench.h"

#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLEAR_WIN 1.05 /* smaller differences are noise */
enum { CANDIDATES = 5, PROBES = 5 };

struct probe {
    enum collective kind;
    size_t bytes;
};

/* The first candidate is the default. */
static const struct knob {
    const char *name;
    uint64_t candidates[CANDIDATES];
    struct probe probes[PROBES];
} knobs[] = {
    { "radix",
      { 8, 2, 4, 16 },
      { { BARRIER, 8 },
        { ALLREDUCE, 8 },
        { BCAST, 512 },
        { REDUCE, 4 * KIB },
        { BCAST, 64 * KIB } } },
    { "slice_from",
      { 4 * KIB, KIB, 2 * KIB, 16 * KIB, 64 * KIB },
      { { ALLREDUCE, 3 * KIB },
        { ALLREDUCE, 8 * KIB },
        { ALLREDUCE, 32 * KIB },
        { ALLREDUCE, 128 * KIB },
        { REDUCE, 32 * KIB } } },
};

/* Exported by the interposer for this program alone. */
static int (*retune_world)(const char *name, uint64_t value);

static double score(const struct knob *knob, uint64_t value, const struct options *options)
{
    double logarithms = 0;
    retune_world(knob->name, value);
    for (const struct probe *probe = knob->probes; probe < knob->probes + PROBES; probe++)
        logarithms +=
            log(measure((struct bench_case){ probe->kind, false }, probe->bytes, options).speedup);
    return exp(logarithms / PROBES);
}

static void tune_knob(FILE *out, const struct knob *knob, const struct options *options)
{
    uint64_t best = knob->candidates[0];
    double to_beat = score(knob, best, options) * CLEAR_WIN;
    for (int i = 1; i < CANDIDATES && knob->candidates[i]; i++) {
        const double result = score(knob, knob->candidates[i], options);
        if (result > to_beat) {
            best = knob->candidates[i];
            to_beat = result;
        }
    }
    retune_world(knob->name, best);
    fprintf(out, "%s = %zu\n", knob->name, (size_t)best);
}

static bool host_wins(enum collective kind, size_t bytes, const struct options *options)
{
    for (int attempt = 0; attempt < 2; attempt++)
        if (measure((struct bench_case){ kind, false }, bytes, options).speedup * CLEAR_WIN > 1)
            return false;
    return true;
}

/* Ranks share no size in a v form, so it is handed over whole or not at all. */
static void find_host_wins(FILE *out, enum collective kind, const struct options *options)
{
    const bool one_size = kind == BARRIER || (is_irregular(kind) && kind != REDUCE_SCATTER);
    const size_t blocks = is_reduce_scatter(kind) ? (size_t)ranks : 1;
    const size_t largest = kind == BARRIER ? 8 : options->sizes[options->size_count - 1];
    int wins = 0, tried = 0;
    for (size_t bytes = 8; bytes <= largest; bytes *= 4, tried++) {
        const bool wins_here = host_wins(kind, bytes, options);
        wins += wins_here;
        if (wins_here && !one_size)
            fprintf(out, "host %s = %zu - %zu\n", collective_name(kind), bytes * blocks,
                    2 * bytes * blocks);
    }
    if (one_size && 2 * wins > tried)
        fprintf(out, "host %s = 0 - 0\n", collective_name(kind));
}

static bool save(const char *path, const char *text)
{
    FILE *file = fopen(path, text ? "w" : "a");
    const bool written = file && (!text || fputs(text, file) >= 0);
    if (file && fclose(file) == 0 && written)
        return true;
    say("cannot write %s: %s", path, strerror(errno));
    return false;
}

int tune(const char *path, const struct options *options)
{
    *(void **)&retune_world = dlsym(RTLD_DEFAULT, "shmcoll_private_retune_world");
    if (!retune_world) {
        say("the interposer is not loaded; start this with `shmcoll tune`");
        return 1;
    }
    int ready = retune_world(knobs[0].name, knobs[0].candidates[0]);
    if (!ready && rank == 0)
        say("tuning needs shmcoll active on all ranks, without SHMCOLL_TUNING or SHMCOLL_DISABLE");
    ready = ready && (rank > 0 || save(path, NULL)); /* before minutes are spent */
    PMPI_Bcast(&ready, 1, MPI_INT, 0, MPI_COMM_WORLD);
    char *text;
    size_t length;
    FILE *out = ready ? open_memstream(&text, &length) : NULL;
    if (!out)
        return 1;
    fprintf(out, "%s %d\n# Measured on %d ranks.\n", TUNING_FORMAT, TUNING_VERSION, ranks);
    const size_t total = LENGTH(knobs) + COLLECTIVES;
    for (size_t i = 0; i < total; i++) {
        if (i < LENGTH(knobs))
            tune_knob(out, &knobs[i], options);
        else if (i - LENGTH(knobs) != ALLTOALLW)
            find_host_wins(out, (enum collective)(i - LENGTH(knobs)), options);
        show_progress(i + 1, total);
    }
    fclose(out);
    const bool saved = rank > 0 || save(path, text);
    free(text);
    if (rank == 0 && saved)
        say("wrote %s; set SHMCOLL_TUNING to its path", path);
    return !saved;
}
