/* The report as text and as JSON. */
#include "mpi/interpose/report.h"
#include "shm/placement.h"

#include <inttypes.h>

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

const char *outcome_reason(enum outcome outcome)
{
    return reasons[outcome];
}

/* One form of one collective, or all of them. */
struct row {
    char name[32];
    const struct tally *tally;
    uint64_t accelerated, passed, mean_bytes;
    double waiting, moving; /* shares of wall time */
};

/* Finds the next with any calls, from `*index`, and adds it to `all`. */
static bool next_row(const struct totals *totals, int *index, struct row *row, struct row *all)
{
    const double wall = (double)max_size(totals->wall_nanoseconds, 1);
    while (*index < COLLECTIVES * FORMS) {
        const int kind = *index / FORMS, form = (*index)++ % FORMS;
        const struct tally *tally = &totals->tallies[kind][form];
        *row = (struct row){ "",
                             tally,
                             tally->calls[ACCELERATED],
                             0,
                             tally->bytes / max_size(tally->calls[ACCELERATED], 1),
                             (double)tally->waited / wall,
                             (double)(tally->nanoseconds - tally->waited) / wall };
        for (int outcome = 0; outcome < OUTCOMES; outcome++)
            row->passed += outcome == ACCELERATED ? 0 : tally->calls[outcome];
        snprintf(row->name, sizeof row->name, "%s%s%s", form == NONBLOCKING ? "i" : "",
                 collective_name((enum collective)kind), form == PERSISTENT ? "_init" : "");
        all->accelerated += row->accelerated;
        all->passed += row->passed;
        all->waiting += row->waiting;
        all->moving += row->moving;
        if (row->accelerated + row->passed)
            return true;
    }
    return false;
}

/* `format` takes a separator, a name and a count. */
static void list_algorithms(FILE *out, const struct tally *tally, const char *format,
                            const char *separator)
{
    for (size_t number = 0, listed = 0; number < MOST_ALGORITHMS; number++)
        if (tally->uses[number])
            fprintf(out, format, listed++ ? separator : "", algorithm_numbered(number)->name,
                    tally->uses[number]);
}

static void list_reasons(FILE *out, const struct tally *tally, const char *format,
                         const char *separator)
{
    for (int outcome = 0, listed = 0; outcome < OUTCOMES; outcome++)
        if (outcome != ACCELERATED && tally->calls[outcome])
            fprintf(out, format, listed++ ? separator : "", reasons[outcome],
                    tally->calls[outcome]);
}

static double mean_seconds(const struct totals *totals, uint64_t nanoseconds)
{
    return (double)nanoseconds / (double)totals->ranks / (double)SECOND;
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

static void describe_node(FILE *out, const struct job *job, bool in_full)
{
    for (int rank = 0; rank < (in_full ? job->segment.size : 1); rank++)
        describe_pages(out, &job->segment, rank);
    if (in_full) {
        fprintf(out, "shmcoll: pieces are at most %zu KiB\n", job->segment.geometry.chunk / KIB);
        copy_print_choices(out);
    }
    if (job->segment.size > 1 && !job->crowded &&
        topology_is_hidden(&job->segment.header->topology,
                           segment_member(&job->segment, job->segment.rank)->place))
        fputs("shmcoll: the binding hides which ranks share a cache; bind them to cores\n", out);
}

void report_write_text(FILE *out, const struct report *report, bool in_full)
{
    const struct totals *totals = report->totals;
    struct row row, all = {};
    fprintf(out, "shmcoll: %-28s%12s%12s%s\n", "collective", "accelerated", "to MPI",
            in_full ? "  mean bytes  waiting   moving  how, or why" : "  why");
    for (int index = 0; next_row(totals, &index, &row, &all); fputc('\n', out)) {
        fprintf(out, "shmcoll: %-28s%12" PRIu64 "%12" PRIu64, row.name, row.accelerated,
                row.passed);
        if (in_full) {
            fprintf(out, "%12" PRIu64 "%8.2f%%%8.2f%%", row.mean_bytes, 100 * row.waiting,
                    100 * row.moving);
            list_algorithms(out, row.tally, "%s  %s (%" PRIu64 ")", "");
        }
        list_reasons(out, row.tally, "%s  %s (%" PRIu64 ")", "");
    }
    if (report->job)
        describe_node(out, report->job, in_full);
    if (in_full)
        fprintf(out,
                "shmcoll: of %.3f s, blocking calls spent %.2f%% waiting for late ranks and %.2f%% "
                "moving data\n",
                mean_seconds(totals, totals->wall_nanoseconds), 100 * all.waiting,
                100 * all.moving);
    if (in_full && report->late_rank != NOBODY)
        fprintf(out, "shmcoll: rank %d was waited for longest, %.3f s by the mean rank\n",
                report->late_rank, mean_seconds(totals, report->late_by));
    if (totals->calls_alone)
        fprintf(out, "shmcoll: %" PRIu64 " more calls were on communicators of one rank\n",
                totals->calls_alone);
    fprintf(out, "shmcoll: accelerated %" PRIu64 " of %" PRIu64 " collective calls\n",
            all.accelerated, all.accelerated + all.passed);
}

/* Times are integers, since a program's locale may write fractions with a comma. */
void report_write_json(FILE *out, const struct report *report)
{
    const struct totals *totals = report->totals;
    struct row row, all = {};
    fputs("{\"collectives\": [", out);
    for (int index = 0, rows = 0; next_row(totals, &index, &row, &all); fputs("}}", out)) {
        fprintf(out,
                "%s\n  {\"name\": \"%s\", \"accelerated\": %" PRIu64 ", \"to_mpi\": %" PRIu64
                ", \"mean_bytes\": %" PRIu64 ", \"waiting_ns\": %" PRIu64
                ", \"moving_ns\": %" PRIu64 ", \"algorithms\": {",
                rows++ ? "," : "", row.name, row.accelerated, row.passed, row.mean_bytes,
                row.tally->waited / totals->ranks,
                (row.tally->nanoseconds - row.tally->waited) / totals->ranks);
        list_algorithms(out, row.tally, "%s\"%s\": %" PRIu64, ", ");
        fputs("}, \"reasons\": {", out);
        list_reasons(out, row.tally, "%s\"%s\": %" PRIu64, ", ");
    }
    fprintf(out,
            "],\n \"version\": \"" SHMCOLL_VERSION "\", \"ranks\": %" PRIu64
            ", \"wall_ns\": %" PRIu64 ", \"accelerated\": %" PRIu64 ", \"to_mpi\": %" PRIu64
            ", \"one_rank_calls\": %" PRIu64 ", \"latest_rank\": %d}\n",
            totals->ranks, totals->wall_nanoseconds / totals->ranks, all.accelerated, all.passed,
            totals->calls_alone, report->late_rank);
}
