#include "mpi/interpose/report.h"

#include <errno.h>

static struct totals totals;
static _Atomic uint64_t *waited_for; /* by world rank */
static int world_size;
static uint64_t began;

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    if (amount)
        atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void report_begin(void)
{
    host.Comm_size(host.world, &world_size);
    if (interposer.report == REPORT_FULL)
        waited_for = or_abort(calloc((size_t)world_size, sizeof *waited_for));
    began = clock_now();
}

const struct algorithm *algorithm_numbered(size_t number)
{
    const struct algorithm *const *lists[] = { node_algorithms, network_algorithms };
    for (size_t i = 0; i < 2; i++)
        for (const struct algorithm *const *each = lists[i]; *each; each++)
            if (number-- == 0)
                return *each;
    return nullptr;
}

void report_algorithm(const shmcoll_comm *comm, const struct op *op, enum form form)
{
    if (interposer.report != REPORT_FULL || seat_in(comm) != SEAT_FIRST || !op->algorithm)
        return;
    for (size_t number = 0; number < MOST_ALGORITHMS; number++)
        if (algorithm_numbered(number) == op->algorithm) {
            add(&totals.tallies[op->kind][form].uses[number], 1);
            return;
        }
}

void report_count(struct call_record record)
{
    struct tally *tally = &totals.tallies[record.kind][record.form];
    if (!interposer.report)
        return;
    add(&totals.calls_alone, record.seat == SEAT_ALONE);
    add(&tally->calls[record.outcome], record.seat == SEAT_FIRST);
    add(&tally->bytes, record.seat == SEAT_FIRST ? record.bytes : 0);
    add(&tally->nanoseconds, record.nanoseconds);
    add(&tally->waited, record.waited);
    if (record.waited && record.late_rank != NOBODY)
        add(&waited_for[record.late_rank], record.waited);
}

/* A rank's own figures stay if that fails. */
static void sum_over_ranks(void *counters, size_t count)
{
    uint64_t *sums = or_abort(malloc(count * sizeof *sums));
    if (interposer.private_world != host.null_comm &&
        !host.Reduce(counters, sums, (int)count, MPI_UINT64_T, MPI_SUM, 0,
                     interposer.private_world) &&
        interposer.world_rank == 0)
        memcpy(counters, sums, count * sizeof *sums);
    free(sums);
}

static void print(const struct report *report, bool in_full)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length); /* one write */
    if (!out)
        return;
    report_write_text(out, report, in_full);
    fclose(out);
    fputs(text, stderr);
    free(text);
}

static void save(const struct report *report, const char *path)
{
    FILE *out = fopen(path, "we");
    if (out)
        report_write_json(out, report);
    if (out && !ferror(out) & !fclose(out))
        return;
    say("cannot write SHMCOLL_REPORT_FILE=%s: %s; the report follows", path, strerror(errno));
    print(report, true);
}

void report_end(const struct job *job)
{
    const struct settings *settings = settings_get();
    struct report report = { &totals, job, NOBODY, 0 };
    if (!interposer.report)
        return;
    totals.wall_nanoseconds = clock_now() - began;
    totals.ranks = 1;
    sum_over_ranks(&totals, sizeof totals / sizeof(uint64_t));
    if (waited_for)
        sum_over_ranks((void *)waited_for, (size_t)world_size);
    for (int rank = 0; waited_for && rank < world_size; rank++)
        if (waited_for[rank] > report.late_by)
            report.late_by = waited_for[report.late_rank = rank];
    if (interposer.world_rank == 0 && settings->text[SET_REPORT_FILE])
        save(&report, settings->text[SET_REPORT_FILE]);
    if (interposer.world_rank == 0 && settings->value[SET_REPORT])
        print(&report, settings->value[SET_REPORT] == REPORT_FULL);
}
