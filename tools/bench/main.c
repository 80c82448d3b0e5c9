#include "bench/bench.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { EXIT_USAGE = 2 };
constexpr size_t DEFAULT_FOOTPRINT = 64 * MIB; /* a rank's buffers, unless sizes are given */

static bool csv;

static shmcoll_status parse_options(int argc, char **argv, struct agenda *agenda)
{
    static const struct option flags[] = { { "csv", no_argument, nullptr, 'v' }, { 0 } };
    agenda->time = 20 * MILLISECOND;
    agenda_set(agenda, 'c', USUAL_CASES);
    for (size_t bytes = 8; bytes <= 16 * MIB && bytes * (size_t)ranks <= DEFAULT_FOOTPRINT;
         bytes *= 8)
        agenda->sizes[agenda->size_count++] = bytes;
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "c:s:t:", flags, nullptr)) != -1;) {
        if (option == '?')
            return refuse("option %s is unknown or lacks its value", argv[optind - 1]);
        if (option == 'v')
            csv = true;
        else
            TRY(agenda_set(agenda, option, optarg));
    }
    if (argc - optind != !strcmp(argv[0], "tune"))
        return optind < argc ? refuse("\"%s\" is not an option", argv[argc - 1])
                             : refuse("no file to write");
    return agenda->case_count && agenda->size_count ? SHMCOLL_SUCCESS : refuse("nothing to time");
}

/* A launcher hides whether this is a terminal, so it is a few whole lines. */
void show_progress(size_t done, size_t total)
{
    if (rank == 0 && done * 4 / total != (done - 1) * 4 / total)
        say("%zu of %zu cases timed", done, total);
}

static void bench(const struct agenda *agenda)
{
    double logarithms = 0;
    size_t cells = 0;
    if (rank == 0)
        puts(csv ? "collective,bytes,host_us,shmcoll_us,speedup"
                 : "collective                 bytes     host us  shmcoll us  speed-up");
    for (size_t i = 0; i < agenda->case_count; i++) {
        const struct bench_case what = agenda->cases[i];
        char name[32];
        snprintf(name, sizeof name, "%s%s", what.nonblocking ? "i" : "",
                 collective_name(what.kind));
        for (size_t j = 0; j < (what.kind == BARRIER ? 1 : agenda->size_count); j++, cells++) {
            const size_t bytes = what.kind == BARRIER ? 0 : agenda->sizes[j];
            const struct timing timing = measure(what, bytes, agenda->time);
            logarithms += log(timing.speedup);
            if (rank == 0)
                printf(csv ? "%s,%zu,%.4f,%.4f,%.3f\n" : "%-22s%10zu%12.3f%12.3f%9.2fx\n", name,
                       bytes, timing.host, timing.ours, timing.speedup);
            fflush(stdout);
        }
        if (csv) /* a table shows its own progress */
            show_progress(i + 1, agenda->case_count);
    }
    if (rank == 0 && !csv)
        printf("geometric mean on %d ranks: %.2fx\n", ranks, exp(logarithms / (double)cells));
}

/* The first argument is "bench" or "tune". */
int main(int argc, char **argv)
{
    start_mpi();
    struct agenda agenda = {};
    int status = EXIT_USAGE;
    if (argc < 2 || parse_options(argc - 1, argv + 1, &agenda)) {
        if (rank == 0)
            say("%s; see `shmcoll %s --help`", shmcoll_last_error(), argc < 2 ? "bench" : argv[1]);
    } else if (ranks < 2) {
        say("there is nothing to time on one rank; start this with mpirun -n RANKS");
    } else if (!strcmp(argv[1], "tune")) {
        status = tune(argv[argc - 1], &agenda);
    } else {
        bench(&agenda);
        status = 0;
    }
    MPI_Finalize();
    return status;
}
