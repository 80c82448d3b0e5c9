/* What SHMCOLL_REPORT prints at exit: rank 0's own calls. */
#include "mpi/interposer.h"
#include "shm/placement.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const reasons[OUTCOMES] = {
    [NOT_INITIALISED] = "outside MPI_Init and MPI_Finalize",
    [SETUP_FAILED] = "set-up failed",
    [PRELOAD_MISSING] = "a rank lacks the preload",
    [GPU_PRESENT] = "buffers may be on a GPU, see SHMCOLL_GPU",
    [NOTHING_SHARED] = "no two ranks share a node",
    [INTERCOMMUNICATOR] = "intercommunicator",
    [FOREIGN_RANKS] = "from a session, an unseen constructor or another MPI_COMM_WORLD",
    [NO_PROGRESS_HOOK] = "the host MPI has no progress hook",
    [NEIGHBOURS_ELSEWHERE] = "a graph across nodes, or of one rank",
    [MEMORY_CAP] = "SHMCOLL_MEMORY is used up",
    [NOT_YET_SET_UP] = "communicator not set up",
    [DISABLED] = "SHMCOLL_DISABLE",
    [TUNED_OFF] = "the tuning file prefers the host",
    [UNSUPPORTED_ARGUMENT] = "unsupported or erroneous argument",
    [USER_OP_IN_BACKGROUND] = "user operation in a request",
};

static struct tally {
    _Atomic uint64_t calls[OUTCOMES], bytes, nanoseconds;
    struct use {
        _Atomic(const struct algorithm *) algorithm;
        _Atomic uint64_t calls;
    } uses[2 * MOST_DEFAULT_CHOICES + 1]; /* within nodes, across them, and alone */
} tallies[COLLECTIVES][FORMS];
static _Atomic uint64_t times_last[SHMCOLL_MAX_RANKS];

const char *outcome_reason(enum outcome outcome)
{
    return reasons[outcome];
}

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    if (amount)
        atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static uint64_t wanted(void)
{
    return interposer.world_rank == 0 ? settings_get()->value[SET_REPORT] : REPORT_OFF;
}

static void count_use(struct tally *tally, const struct algorithm *algorithm)
{
    for (struct use *use = tally->uses; use < tally->uses + LENGTH(tally->uses); use++) {
        const struct algorithm *listed = NULL;
        if (atomic_compare_exchange_strong(&use->algorithm, &listed, algorithm) ||
            listed == algorithm) {
            add(&use->calls, 1);
            return;
        }
    }
}

void report_algorithm(const struct op *op, enum form form)
{
    if (wanted() == REPORT_FULL && op->algorithm)
        count_use(&tallies[op->kind][form], op->algorithm);
}

void report_count(struct call_record record)
{
    if (!wanted())
        return;
    struct tally *tally = &tallies[record.kind][record.form];
    add(&tally->calls[record.outcome], 1);
    add(&tally->bytes, record.bytes);
    add(&tally->nanoseconds, record.nanoseconds);
    if (record.last_rank != NOBODY)
        add(&times_last[record.last_rank], 1);
}

static void describe_pages(FILE *out, const struct segment *segment, int rank)
{
    unsigned pages[MAX_NUMA_NODES];
    if (!placement_count(segment, rank, pages))
        return;
    fprintf(out, "shmcoll: pages of rank %d:", segment_member(segment, rank)->world_rank);
    for (int node = 0; node < MAX_NUMA_NODES; node++)
        if (pages[node])
            fprintf(out, " %u on NUMA node %d", pages[node], node);
    fputc('\n', out);
}

static void describe_job(FILE *out, const struct job *job)
{
    int slowest = 0;
    for (int rank = 0; rank < (wanted() == REPORT_FULL ? job->segment.size : 1); rank++) {
        describe_pages(out, &job->segment, rank);
        slowest = times_last[rank] > times_last[slowest] ? rank : slowest;
    }
    if (wanted() == REPORT_FULL) {
        fprintf(out, "shmcoll: pieces are at most %zu KiB\n", job->segment.geometry.chunk / KIB);
        copy_print_choices(out);
    }
    if (job->segment.size > 1 && !job->crowded &&
        topology_is_hidden(&job->segment.header->topology,
                           segment_member(&job->segment, job->segment.rank)->place))
        fputs("shmcoll: the binding hides which ranks share a cache; bind them to cores\n", out);
    if (times_last[slowest])
        fprintf(out, "shmcoll: rank %d was most often last, in %" PRIu64 " calls\n",
                segment_member(&job->segment, slowest)->world_rank, times_last[slowest]);
}

/* Returns the calls that went to the host. */
static uint64_t print_row(FILE *out, enum collective kind, enum form form)
{
    const struct tally *tally = &tallies[kind][form];
    const uint64_t accelerated = tally->calls[ACCELERATED];
    uint64_t passed = 0;
    for (int outcome = ACCELERATED + 1; outcome < OUTCOMES; outcome++)
        passed += tally->calls[outcome];
    if (accelerated + passed == 0)
        return 0;
    char name[32];
    snprintf(name, sizeof name, "%s%s%s", form == NONBLOCKING ? "i" : "", collective_name(kind),
             form == PERSISTENT ? "_init" : "");
    fprintf(out, "shmcoll: %-28s%12" PRIu64 "%12" PRIu64, name, accelerated, passed);
    if (wanted() == REPORT_FULL)
        fprintf(out, "%12" PRIu64 "%12.6f", tally->bytes / max_size(accelerated, 1),
                (double)tally->nanoseconds / (double)SECOND);
    for (size_t i = 0; i < LENGTH(tally->uses) && tally->uses[i].algorithm; i++)
        fprintf(out, "  %s (%" PRIu64 ")", tally->uses[i].algorithm->name, tally->uses[i].calls);
    for (int outcome = ACCELERATED + 1; outcome < OUTCOMES; outcome++)
        if (tally->calls[outcome])
            fprintf(out, "  %s (%" PRIu64 ")", reasons[outcome], tally->calls[outcome]);
    fputc('\n', out);
    return passed;
}

void report_print(const struct job *job)
{
    char *text;
    size_t length;
    FILE *out = wanted() ? open_memstream(&text, &length) : NULL; /* one write */
    if (!out)
        return;
    fprintf(out, "shmcoll: %-28s%12s%12s%s\n", "collective", "accelerated", "to MPI",
            wanted() == REPORT_FULL ? "  mean bytes     seconds  how, or why" : "  why");
    uint64_t accelerated = 0, passed = 0;
    for (enum collective kind = 0; kind < COLLECTIVES; kind++)
        for (enum form form = 0; form < FORMS; form++) {
            accelerated += tallies[kind][form].calls[ACCELERATED];
            passed += print_row(out, kind, form);
        }
    if (job)
        describe_job(out, job);
    fprintf(out, "shmcoll: accelerated %" PRIu64 " of %" PRIu64 " collective calls\n", accelerated,
            accelerated + passed);
    fclose(out);
    fputs(text, stderr);
    free(text);
}
