#include "bench/trial.h"

#include <stdio.h>
#include <stdlib.h>

enum { DOUBLES_A_LINE = CACHE_LINE / sizeof(double) };

int rank, ranks;
static volatile double sink;

#define CALL(Name, ...) (library == PRELOADED ? MPI_##Name : PMPI_##Name)(__VA_ARGS__)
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
    return is_scatter(kind) || is_alltoall(kind) || is_reduce_scatter(kind);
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
    const bool to_root = is_gather(kind) || kind == REDUCE;
    if (kind == BARRIER || (to_root && rank != root) || (kind == BCAST && rank == root) ||
        (kind == EXSCAN && rank == 0))
        return 0;
    const bool from_each = is_gather(kind) || is_allgather(kind) || is_alltoall(kind);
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
    if (!is_reduction(kind))
        return input(kind == BCAST || is_scatter(kind) ? root : (int)(index / count), source);
    double sum = 0;
    for (int from = 0; from < (kind == SCAN ? rank + 1 : kind == EXSCAN ? rank : ranks); from++)
        sum += input(from, source);
    return sum;
}

void trial_check(const struct trial *trial, enum library library)
{
    const int root = ranks - 1;
    for (size_t i = 0; i < supplied(trial, root); i++)
        trial->in[i] = input(rank, i);
    for (size_t i = 0; i < received(trial, root); i++)
        trial->out[i] = -1;
    call(trial, library, root);
    for (size_t i = 0; i < received(trial, root); i++)
        if (trial->out[i] != expected(trial, root, i)) {
            say("%s gave a wrong %s on rank %d",
                library == HOST ? "the host MPI" : "the library under test", trial->name, rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
}

/* One store or load a cache line moves the line as surely as eight would. */
static void play(const struct trial *trial, enum library library, long rounds)
{
    double sum = 0;
    const bool moves = trial->root == MOVING_ROOT;
    for (int root = moves ? 0 : trial->root; rounds--;
         root = root + moves == ranks ? 0 : root + moves) {
        for (size_t i = 0, end = trial->touches * supplied(trial, root); i < end;
             i += DOUBLES_A_LINE)
            ((volatile double *)trial->in)[i] = (double)root;
        if (library != NONE)
            call(trial, library, root);
        for (size_t i = 0, end = trial->touches * received(trial, root); i < end;
             i += DOUBLES_A_LINE)
            sum += ((volatile double *)trial->out)[i];
    }
    sink = sum;
}

/* Untimed rounds first bring the caches to the state that the timed ones keep them in. */
double trial_time(const struct trial *trial, enum library library, long rounds)
{
    play(trial, library, 2);
    PMPI_Barrier(MPI_COMM_WORLD);
    const uint64_t start_time = clock_now();
    play(trial, library, rounds);
    double each = (double)(clock_now() - start_time) / (double)rounds;
    PMPI_Allreduce(MPI_IN_PLACE, &each, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return each;
}

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory) {
        say("rank %d cannot allocate %zu MiB", rank, bytes / MIB);
        MPI_Abort(MPI_COMM_WORLD, 1);
        abort();
    }
    return memory;
}

struct trial trial_open(struct bench_case what, size_t bytes)
{
    const size_t count = max_size(1, (bytes + sizeof(double) - 1) / sizeof(double));
    const size_t room = count * (size_t)ranks * sizeof(double);
    int *counts = allocate(2 * (size_t)ranks * sizeof *counts);
    struct trial trial = { what,
                           "",
                           what.kind == BARRIER ? 0 : bytes,
                           MOVING_ROOT,
                           true,
                           (int)count,
                           counts,
                           counts + ranks,
                           allocate(room),
                           allocate(room) };
    snprintf(trial.name, sizeof trial.name, "%s%s", what.nonblocking ? "i" : "",
             collective_name(what.kind));
    for (int i = 0; i < ranks; i++) {
        trial.counts[i] = trial.count;
        trial.displs[i] = trial.count * i;
    }
    return trial;
}

void trial_close(struct trial *trial)
{
    free(trial->in);
    free(trial->out);
    free(trial->counts);
}

void start_mpi(void)
{
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

bool can_be_timed(enum collective kind)
{
    return !is_typed(kind) && !is_neighbourly(kind);
}
