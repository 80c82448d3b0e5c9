#include "bench/bench.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { EXIT_USAGE = 2 };
#define DEFAULT_FOOTPRINT (64 * MIB) /* a rank's buffers, unless sizes are given */

int rank, ranks;

static shmcoll_status parse_cases(struct text list, struct options *options)
{
    static const char *const names[] = { COLLECTIVE_NAMES };
    options->case_count = 0;
    for (struct text word; (word = text_next_word(&list)).length;) {
        const bool nonblocking = *word.start == 'i' || *word.start == 'I';
        const int kind = parse_choice(
            (struct text){ word.start + nonblocking, word.length - nonblocking }, names);
        if (options->case_count == MAX_CASES)
            return refuse("-c: more than %d collectives", MAX_CASES);
        if (kind < 0 || kind == ALLTOALLW)
            return refuse("-c: \"%.*s\" is not a collective that can be timed", (int)word.length,
                          word.start);
        options->cases[options->case_count++] = (struct bench_case){ kind, nonblocking };
    }
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_sizes(const char *list, struct options *options)
{
    options->size_count = 0;
    for (const char *next = list; *next; next += *next == ',') {
        const struct text word = { next, strcspn(next, ",") };
        uint64_t bytes;
        if (options->size_count == MAX_SIZES)
            return refuse("-s: more than %d sizes", MAX_SIZES);
        if (!parse_bytes(word, &bytes) || bytes / sizeof(double) >= (size_t)(INT_MAX / ranks))
            return refuse("-s: \"%.*s\" is not a size that MPI can count", (int)word.length,
                          word.start);
        options->sizes[options->size_count++] = bytes;
        next += word.length;
    }
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_options(int argc, char **argv, struct options *options)
{
    static const struct option flags[] = { { "csv", no_argument, NULL, 'v' },
                                           { "heap", no_argument, NULL, 'p' },
                                           { 0 } };
    options->time = 20 * MILLISECOND;
    parse_cases(
        text_of("barrier bcast reduce allreduce gather scatter allgather alltoall "
                "reduce_scatter scan gatherv allgatherv alltoallv iallreduce ibcast igather"),
        options);
    for (size_t bytes = 8; bytes <= 16 * MIB && bytes * (size_t)ranks <= DEFAULT_FOOTPRINT;
         bytes *= 8)
        options->sizes[options->size_count++] = bytes;
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "c:s:t:", flags, NULL)) != -1;) {
        options->csv |= option == 'v';
        options->heap |= option == 'p';
        if (option == 'c')
            TRY(parse_cases(text_of(optarg), options));
        else if (option == 's')
            TRY(parse_sizes(optarg, options));
        else if (option == 't' && !parse_duration(text_of(optarg), &options->time))
            return refuse("-t %s is not a time, such as 50ms", optarg);
        else if (option == '?')
            return refuse("option %s is unknown or lacks its value", argv[optind - 1]);
    }
    if (argc - optind != !strcmp(argv[0], "tune"))
        return optind < argc ? refuse("\"%s\" is not an option", argv[argc - 1])
                             : refuse("no file to write");
    return options->case_count && options->size_count ? SHMCOLL_SUCCESS : refuse("nothing to time");
}

/* A launcher hides whether this is a terminal, so it is a few whole lines. */
void show_progress(size_t done, size_t total)
{
    if (rank == 0 && done * 4 / total != (done - 1) * 4 / total)
        say("%zu of %zu cases timed", done, total);
}

static void bench(const struct options *options)
{
    double logarithms = 0;
    size_t cells = 0;
    if (rank == 0)
        puts(options->csv ? "collective,bytes,host_us,shmcoll_us,speedup"
                          : "collective                 bytes     host us  shmcoll us  speed-up");
    for (size_t i = 0; i < options->case_count; i++) {
        const struct bench_case what = options->cases[i];
        char name[32];
        snprintf(name, sizeof name, "%s%s", what.nonblocking ? "i" : "",
                 collective_name(what.kind));
        for (size_t j = 0; j < (what.kind == BARRIER ? 1 : options->size_count); j++, cells++) {
            const size_t bytes = what.kind == BARRIER ? 0 : options->sizes[j];
            const struct timing timing = measure(what, bytes, options);
            logarithms += log(timing.speedup);
            if (rank == 0)
                printf(options->csv ? "%s,%zu,%.4f,%.4f,%.3f\n" : "%-22s%10zu%12.3f%12.3f%9.2fx\n",
                       name, bytes, timing.host, timing.ours, timing.speedup);
            fflush(stdout);
        }
        if (options->csv) /* a table shows its own progress */
            show_progress(i + 1, options->case_count);
    }
    if (rank == 0 && !options->csv)
        printf("geometric mean on %d ranks: %.2fx\n", ranks, exp(logarithms / (double)cells));
}

/* The first argument is "bench" or "tune". */
int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    struct options options = { 0 };
    int status = EXIT_USAGE;
    if (argc < 2 || parse_options(argc - 1, argv + 1, &options)) {
        if (rank == 0)
            say("%s; see `shmcoll %s --help`", shmcoll_last_error(), argc < 2 ? "bench" : argv[1]);
    } else if (ranks < 2) {
        say("there is nothing to time on one rank; start this with mpirun -n RANKS");
    } else if (!strcmp(argv[1], "tune")) {
        status = tune(argv[argc - 1], &options);
    } else {
        bench(&options);
        status = 0;
    }
    MPI_Finalize();
    return status;
}
