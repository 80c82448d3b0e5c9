/* SHMCOLL_VERIFY: runs a blocking call through both libraries and compares the results. */
#include "mpi/interpose/dispatch.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MESSAGES = 10 };

static thread_local struct verification {
    char *ours; /* packed; null unless the host is about to run the call */
    size_t bytes;
    int blocks, ranks;
    struct op op;
    struct view only; /* a one-rank v form keeps its view on the caller's stack */
    double largest_operand;
} current;
static _Atomic uint64_t differences, comparisons;

/* How a type's numbers are compared. `epsilon` is 0 where bits must be equal. */
struct precision {
    size_t bytes;
    double epsilon;
};

static struct precision precision_of(const struct op *op)
{
    if (is_reduction(op->kind) && op->reducer.kernel)
        switch (op->reducer.type) {
        case SHMCOLL_FLOAT:
        case SHMCOLL_FLOAT_COMPLEX: return (struct precision){ sizeof(float), FLT_EPSILON };
        case SHMCOLL_DOUBLE:
        case SHMCOLL_DOUBLE_COMPLEX: return (struct precision){ sizeof(double), DBL_EPSILON };
        case SHMCOLL_LONG_DOUBLE:
        case SHMCOLL_LONG_DOUBLE_COMPLEX:
            return (struct precision){ sizeof(long double), DBL_EPSILON };
        default: break;
        }
    return (struct precision){ 1, 0 };
}

static double number_in(const char *bytes, struct precision precision)
{
    union {
        float single;
        double twice;
        long double extended;
    } number;
    memcpy(&number, bytes, precision.bytes);
    return precision.bytes == sizeof(float)    ? number.single
           : precision.bytes == sizeof(double) ? number.twice
                                               : (double)number.extended;
}

/* Copies the receive buffer to or from `packed`, if given, and returns its bytes. */
static size_t transfer(char *packed, bool restore)
{
    size_t done = 0;
    for (int rank = 0; rank < current.blocks; rank++) {
        const struct view block = block_of(&current.op.recv, rank);
        if (packed && restore)
            view_write(&block, 0, block.bytes, packed + done);
        else if (packed)
            view_read(&block, 0, block.bytes, packed + done);
        done += block.bytes;
    }
    return done;
}

/* Rounding errors grow with the operands, which may cancel, not with their sum. */
static void find_largest_operand(const shmcoll_comm *comm, const struct op *op)
{
    const struct precision precision = precision_of(op);
    current.largest_operand = 0;
    if (!op->bytes || precision.epsilon == 0 || op->reducer.builtin != OP_SUM)
        return;
    for (size_t at = 0; at < op->bytes; at += precision.bytes) {
        const double size = fabs(number_in(op->operand.base + at, precision));
        if (size > current.largest_operand)
            current.largest_operand = size;
    }
    if (comm->host)
        host.Allreduce(MPI_IN_PLACE, &current.largest_operand, 1, MPI_DOUBLE, MPI_MAX,
                       (MPI_Comm)comm->host);
}

int verify_begin(shmcoll_comm *comm, struct op *op)
{
    /* Whether a user's operation rounds is its own affair. */
    if (is_reduction(op->kind) && !op->reducer.kernel)
        return run_prepared(comm, op, op->kind);
    current.op = *op;
    current.ranks = comm->size;
    current.blocks = !op->recv.each && !op->recv.stride ? 1
                     : is_neighbourly(op->kind)         ? op->team->neighbourhood->sources
                                                        : comm->size;
    if (op->recv.each && comm->size == 1) {
        current.only = op->recv.each[0];
        current.op.recv.each = &current.only;
    }
    current.bytes = transfer(nullptr, false);
    char *ours = malloc(2 * current.bytes + 1);
    if (!ours)
        return raise_status(comm, out_of_memory());
    char *before = ours + current.bytes;
    find_largest_operand(comm, op);
    transfer(before, false);
    const int code = run_prepared(comm, op, op->kind);
    if (code != MPI_SUCCESS) {
        free(ours);
        return code;
    }
    transfer(ours, false);
    transfer(before, true);
    current.ours = ours;
    return DECLINED;
}

static bool agree(const char *ours, const char *theirs, struct precision precision)
{
    if (precision.epsilon == 0)
        return *ours == *theirs;
    const double a = number_in(ours, precision), b = number_in(theirs, precision);
    const double scale = fabs(a) + current.largest_operand * current.ranks;
    return a == b || (isnan(a) && isnan(b)) ||
           fabs(a - b) <= 4 * precision.epsilon * current.ranks * scale;
}

int verify_end(int host_code)
{
    if (!interposer.attentive || !current.ours)
        return host_code;
    char *ours = current.ours, *theirs = ours + current.bytes;
    const struct precision precision = precision_of(&current.op);
    transfer(theirs, false);
    size_t at = 0;
    comparisons++;
    while (at < current.bytes && agree(ours + at, theirs + at, precision))
        at += precision.bytes;
    if (at < current.bytes && atomic_fetch_add(&differences, 1) < MESSAGES)
        say("on rank %d, %s differs from the host MPI's result at byte %zu of %zu",
            interposer.world_rank, collective_name(current.op.kind), at, current.bytes);
    transfer(ours, true);
    free(ours);
    current.ours = nullptr;
    return host_code;
}

/* glibc goes on with the other handlers, and ends with the later status. */
static void fail_at_exit(int status, void *generation)
{
    if (status == 0 && (uintptr_t)generation == process_generation)
        exit(EXIT_FAILURE);
}

void verify_summarise(const struct job *job)
{
    const uint64_t mode = settings_get()->value[SET_VERIFY];
    uint64_t totals[] = { differences, comparisons };
    if (!mode || (job && host.Allreduce(MPI_IN_PLACE, totals, 2, MPI_UINT64_T, MPI_SUM,
                                        interposer.private_world)))
        return;
    if (interposer.world_rank == 0)
        say("over all ranks, %" PRIu64 " calls differed from the host MPI's result, of %" PRIu64
            " compared",
            totals[0], totals[1]);
    if (totals[0] && mode == VERIFY_FAIL && interposer.world_rank == 0)
        on_exit(fail_at_exit, (void *)(uintptr_t)process_generation);
}
