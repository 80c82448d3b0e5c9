/*
 * Times one case as a program pays for it: each round writes the input and reads the output, and
 * the time of doing only that is subtracted. The libraries alternate in short batches, and the
 * speed-up is the median of neighbouring batches, so a machine that changes speed cannot bias it.
 */
#include "bench/bench.h"

#include <stdlib.h>

enum { BATCHES = 7, DOUBLES_A_LINE = CACHE_LINE / sizeof(double) };
enum library { NONE, HOST, OURS };

struct trial {
    struct bench_case what;
    int count, *counts, *displs;
    double *in, *out;
};

static volatile double sink;

/* A direct PMPI_ call always reaches the host. */
#define CALL(Name, ...) (library == OURS ? MPI_##Name : PMPI_##Name)(__VA_ARGS__)
#define EITHER(Name, Iname, ...) \
    (trial->what.nonblocking ? CALL(Iname, __VA_ARGS__, MPI_COMM_WORLD, request) \
                             : CALL(Name, __VA_ARGS__, MPI_COMM_WORLD))

static int start(const struct trial *trial, enum library library, int root, MPI_Request *request)
{
    double *in = trial->in, *out = trial->out;
    const int n = trial->count, *counts = trial->counts, *displs = trial->displs;
    MPI_Datatype d = MPI_DOUBLE;
    switch (trial->what.kind) {
    case BCAST: return EITHER(Bcast, Ibcast, rank == root ? in : out, n, d, root);
    case GATHER: return EITHER(Gather, Igather, in, n, d, out, n, d, root);
    case GATHERV: return EITHER(Gatherv, Igatherv, in, n, d, out, counts, displs, d, root);
    case SCATTER: return EITHER(Scatter, Iscatter, in, n, d, out, n, d, root);
    case SCATTERV: return EITHER(Scatterv, Iscatterv, in, counts, displs, d, out, n, d, root);
    case ALLGATHER: return EITHER(Allgather, Iallgather, in, n, d, out, n, d);
    case ALLGATHERV: return EITHER(Allgatherv, Iallgatherv, in, n, d, out, counts, displs, d);
    case ALLTOALL: return EITHER(Alltoall, Ialltoall, in, n, d, out, n, d);
    case ALLTOALLV:
        return EITHER(Alltoallv, Ialltoallv, in, counts, displs, d, out, counts, displs, d);
    case REDUCE: return EITHER(Reduce, Ireduce, in, out, n, d, MPI_SUM, root);
    case ALLREDUCE: return EITHER(Allreduce, Iallreduce, in, out, n, d, MPI_SUM);
    case REDUCE_SCATTER:
        return EITHER(Reduce_scatter, Ireduce_scatter, in, out, counts, d, MPI_SUM);
    case REDUCE_SCATTER_BLOCK:
        return EITHER(Reduce_scatter_block, Ireduce_scatter_block, in, out, n, d, MPI_SUM);
    case SCAN: return EITHER(Scan, Iscan, in, out, n, d, MPI_SUM);
    case EXSCAN: return EITHER(Exscan, Iexscan, in, out, n, d, MPI_SUM);
    default:
        return trial->what.nonblocking ? CALL(Ibarrier, MPI_COMM_WORLD, request)
                                       : CALL(Barrier, MPI_COMM_WORLD);
    }
}

static void call(const struct trial *trial, enum library library, int root)
{
    MPI_Request request;
    start(trial, library, root, &request);
    if (trial->what.nonblocking)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static bool is_addressed(enum collective kind) /* each reader gets its own block */
{
    return is_scatter(kind) || kind == ALLTOALL || kind == ALLTOALLV || is_reduce_scatter(kind);
}

static size_t supplied(const struct trial *trial, int root)
{
    const enum collective kind = trial->what.kind;
    if (kind == BARRIER || (rank != root && (kind == BCAST || is_scatter(kind))))
        return 0;
    return (size_t)trial->count * (size_t)(is_addressed(kind) ? ranks : 1);
}

static size_t received(const struct trial *trial, int root)
{
    const enum collective kind = trial->what.kind;
    const bool to_root = kind == GATHER || kind == GATHERV || kind == REDUCE;
    if (kind == BARRIER || (to_root && rank != root) || (kind == BCAST && rank == root) ||
        (kind == EXSCAN && rank == 0))
        return 0;
    const bool from_each =
        kind == GATHER || kind == GATHERV || (kind >= ALLGATHER && kind < REDUCE);
    return (size_t)trial->count * (size_t)(from_each ? ranks : 1);
}

static double input(int from, size_t index)
{
    return (double)((index * 7 + (size_t)from * 131) % 1009);
}

static double expected(const struct trial *trial, int root, size_t index)
{
    const enum collective kind = trial->what.kind;
    const size_t count = (size_t)trial->count;
    const size_t source = index % count + (is_addressed(kind) ? (size_t)rank * count : 0);
    if (kind < REDUCE)
        return input(kind == BCAST || is_scatter(kind) ? root : (int)(index / count), source);
    double sum = 0;
    for (int from = 0; from < (kind == SCAN ? rank + 1 : kind == EXSCAN ? rank : ranks); from++)
        sum += input(from, source);
    return sum;
}

static void check(const struct trial *trial, enum library library)
{
    const int root = ranks - 1;
    for (size_t i = 0; i < supplied(trial, root); i++)
        trial->in[i] = input(rank, i);
    for (size_t i = 0; i < received(trial, root); i++)
        trial->out[i] = -1;
    call(trial, library, root);
    for (size_t i = 0; i < received(trial, root); i++)
        if (trial->out[i] != expected(trial, root, i)) {
            say("%s gave a wrong %s on rank %d", library == OURS ? "shmcoll" : "the host MPI",
                collective_name(trial->what.kind), rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
}

/* The root moves, so that a rooted call cannot hide its latency by running ahead. */
static void play(const struct trial *trial, enum library library, long rounds)
{
    double sum = 0;
    for (int root = 0; rounds--; root = root + 1 == ranks ? 0 : root + 1) {
        for (size_t i = 0, end = supplied(trial, root); i < end; i += DOUBLES_A_LINE)
            ((volatile double *)trial->in)[i] = (double)root;
        if (library != NONE)
            call(trial, library, root);
        for (size_t i = 0, end = received(trial, root); i < end; i += DOUBLES_A_LINE)
            sum += ((volatile double *)trial->out)[i];
    }
    sink = sum;
}

static double time_batch(const struct trial *trial, enum library library, long rounds)
{
    play(trial, library, 2);
    PMPI_Barrier(MPI_COMM_WORLD);
    const uint64_t start_time = clock_now();
    play(trial, library, rounds);
    double each = (double)(clock_now() - start_time) / (double)rounds;
    PMPI_Allreduce(MPI_IN_PLACE, &each, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return each;
}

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
    while (time_batch(trial, HOST, rounds) * (double)rounds * 4 * BATCHES < (double)time)
        rounds *= 2;
    double host[BATCHES], ours[BATCHES], ratios[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        const double touching = time_batch(trial, NONE, rounds);
        double *results[] = { [HOST] = &host[batch], [OURS] = &ours[batch] };
        for (enum library library = HOST; library <= OURS; library++) {
            const double net = time_batch(trial, library, rounds) - touching;
            *results[library] = net > 1 ? net : 1;
        }
        ratios[batch] = host[batch] / ours[batch];
    }
    return (struct timing){ median(host) / 1e3, median(ours) / 1e3, median(ratios) };
}

static void *allocate(size_t bytes, bool heap)
{
    void *memory = NULL;
    if (heap)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    else
        memory = malloc(bytes);
    if (!memory) {
        say("rank %d cannot allocate %zu MiB", rank, bytes / MIB);
        MPI_Abort(MPI_COMM_WORLD, 1);
        abort();
    }
    return memory;
}

struct timing measure(struct bench_case what, size_t bytes, const struct options *options)
{
    const size_t count = max_size(1, (bytes + sizeof(double) - 1) / sizeof(double));
    const size_t room = count * (size_t)ranks * sizeof(double);
    int *counts = allocate(2 * (size_t)ranks * sizeof *counts, false);
    const struct trial trial = { what,
                                 (int)count,
                                 counts,
                                 counts + ranks,
                                 allocate(room, options->heap),
                                 allocate(room, options->heap) };
    for (int i = 0; i < ranks; i++) {
        trial.counts[i] = trial.count;
        trial.displs[i] = trial.count * i;
    }
    check(&trial, HOST);
    check(&trial, OURS);
    const struct timing timing = compare(&trial, options->time);
    check(&trial, OURS);
    double *buffers[] = { trial.in, trial.out };
    for (size_t i = 0; i < LENGTH(buffers); i++)
        options->heap ? (void)MPI_Free_mem(buffers[i]) : free(buffers[i]);
    free(counts);
    return timing;
}
