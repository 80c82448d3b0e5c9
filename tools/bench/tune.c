/*
 * Tries candidate lines of a tuning file against those kept so far. A line is kept only if it wins
 * clearly in each of several matches, so that the file holds no noise.
 */
#include "base/tuning.h"
#include "bench/bench.h"
#include "mpi/interpose/retune.h"

#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLEAR_WIN 1.1
enum { CANDIDATES = 4, PROBES = 5, MATCHES = 5, LINE = 128, FILE_ROOM = 32 * KIB };

struct probe {
    enum collective kind;
    size_t bytes;
};

static const struct knob {
    const char *name;
    uint64_t candidates[CANDIDATES];
    struct probe probes[PROBES];
} knobs[] = {
    { "radix",
      { 2, 4, 16 },
      { { BARRIER, 8 },
        { ALLREDUCE, 8 },
        { BCAST, 512 },
        { REDUCE, 4 * KIB },
        { BCAST, 64 * KIB } } },
    { "slice_from",
      { KIB, 2 * KIB, 16 * KIB, 64 * KIB },
      { { ALLREDUCE, 3 * KIB },
        { ALLREDUCE, 8 * KIB },
        { ALLREDUCE, 32 * KIB },
        { ALLREDUCE, 128 * KIB },
        { REDUCE, 32 * KIB } } },
};

static const struct tuner *tuner;
static char kept[FILE_ROOM];
static size_t rules;
static uint64_t time_a_case;

static bool try_with(const char *line)
{
    static char text[FILE_ROOM + LINE];
    snprintf(text, sizeof text, "%s%s", kept, line);
    return tuner->retune_world(text);
}

static void keep(const char *line)
{
    snprintf(kept + strlen(kept), sizeof kept - strlen(kept), "%s", line);
}

static double speedup(const struct probe *probes, size_t count)
{
    double logarithms = 0;
    for (const struct probe *probe = probes; probe < probes + count; probe++)
        logarithms += log(
            measure((struct bench_case){ probe->kind, false }, probe->bytes, time_a_case).speedup);
    return exp(logarithms / (double)count);
}

static bool beats(const char *line, const char *rival, const struct probe *probes, size_t count)
{
    for (int match = 0; match < MATCHES; match++) {
        const double to_beat = try_with(rival) ? CLEAR_WIN * speedup(probes, count) : 0;
        if (!try_with(line) || speedup(probes, count) <= to_beat)
            return false;
    }
    return true;
}

static void tune_knob(const struct knob *knob)
{
    char best[LINE] = "", line[LINE];
    for (int i = 0; i < CANDIDATES && knob->candidates[i]; i++) {
        snprintf(line, sizeof line, "%s = %zu\n", knob->name, (size_t)knob->candidates[i]);
        if (beats(line, best, knob->probes, PROBES))
            memcpy(best, line, LINE);
    }
    keep(best);
}

static bool host_wins(const char *line, struct probe probe)
{
    try_with(line);
    for (int match = 0; match < MATCHES; match++)
        if (speedup(&probe, 1) * CLEAR_WIN > 1)
            return false;
    return true;
}

/* The name of what beats the default here: an algorithm, "" for the host, or null. */
static const char *find_winner(struct probe probe)
{
    char best[LINE] = "", line[LINE];
    const char *winner = nullptr, *name;
    for (size_t i = 0; tuner->algorithm(probe.kind, 1) && (name = tuner->algorithm(probe.kind, i));
         i++) {
        snprintf(line, sizeof line, "algorithm %s:%s = 0 - 1024g\n", collective_name(probe.kind),
                 name);
        if (beats(line, best, &probe, 1)) {
            memcpy(best, line, LINE);
            winner = name;
        }
    }
    return host_wins(best, probe) ? "" : winner;
}

static void keep_rule(enum collective kind, const char *winner, size_t from, size_t to)
{
    char line[LINE];
    if (!winner || rules++ >= MAX_RULES / 2) /* the rest is room for SHMCOLL_ALGORITHM */
        return;
    snprintf(line, sizeof line, "%s %s%s%s = %zu - %zu\n", *winner ? "algorithm" : "host",
             collective_name(kind), *winner ? ":" : "", winner, from, to);
    keep(line);
}

static bool is_same(const char *a, const char *b)
{
    return a && b ? !strcmp(a, b) : a == b;
}

/* Ranks share no size in a v form, so one choice must win at all sizes. */
static void tune_collective(enum collective kind, size_t largest)
{
    const bool one_size = kind == BARRIER || (is_irregular(kind) && kind != REDUCE_SCATTER);
    const size_t blocks = is_reduce_scatter(kind) ? (size_t)ranks : 1;
    const char *leader = find_winner((struct probe){ kind, 8 });
    size_t from = 0, bytes = 32;
    for (; kind != BARRIER && bytes <= largest; bytes *= 4) {
        const char *winner = find_winner((struct probe){ kind, bytes });
        if (is_same(winner, leader))
            continue;
        if (one_size)
            return;
        keep_rule(kind, leader, from, bytes / 2 * blocks - 1);
        from = bytes / 2 * blocks;
        leader = winner;
    }
    keep_rule(kind, leader, from, one_size ? 0 : bytes / 2 * blocks - 1);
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

static void tune_everything(size_t largest)
{
    char shape[LINE];
    const int nodes = tuner->nodes();
    for (size_t i = 0; i < LENGTH(knobs); i++)
        tune_knob(&knobs[i]);
    snprintf(shape, sizeof shape, "shape = %d ranks on %d node%s\n", ranks, nodes,
             nodes > 1 ? "s" : "");
    keep(shape);
    for (enum collective kind = 0; kind < COLLECTIVES; kind++) {
        if (can_be_timed(kind))
            tune_collective(kind, largest);
        show_progress(kind + 1, COLLECTIVES);
    }
}

int tune(const char *path, const struct agenda *agenda)
{
    tuner = dlsym(RTLD_DEFAULT, "shmcoll_private_tuner");
    if (!tuner) {
        say("the interposer is not loaded; start this with `shmcoll tune`");
        return 1;
    }
    snprintf(kept, sizeof kept, "%s %d\n", TUNING_FORMAT, TUNING_VERSION);
    int ready = try_with("");
    if (!ready && rank == 0)
        say("tuning needs shmcoll active on all ranks, without SHMCOLL_TUNING, SHMCOLL_ALGORITHM "
            "or SHMCOLL_DISABLE");
    ready = ready && (rank > 0 || save(path, nullptr)); /* before minutes are spent */
    PMPI_Bcast(&ready, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (!ready)
        return 1;
    time_a_case = agenda->time;
    tune_everything(agenda->sizes[agenda->size_count - 1]);
    const bool saved = rank > 0 || save(path, kept);
    if (rank == 0 && saved)
        say("wrote %s; set SHMCOLL_TUNING to its path", path);
    return !saved;
}
