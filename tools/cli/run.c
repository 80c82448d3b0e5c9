/* `shmcoll run`, and the two commands that run our own MPI program the same way. */
#include "base/launcher.h"
#include "cli/cli.h"

#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void stay_quiet(const char *message)
{
    (void)message; /* the preloaded library will say it */
}

static const struct settings *quiet_settings(void)
{
    static struct settings settings;
    settings_read(&settings, environ, stay_quiet);
    return &settings;
}

int run_command(int argc, char **argv)
{
    static const struct option options[] = { { "mpi", required_argument, nullptr, 'm' }, { 0 } };
    int family = FAMILY_AUTO;
    for (int option; (option = getopt_long(argc, argv, "+", options, nullptr)) != -1;) {
        if (option != 'm')
            return usage_error("run", "option %s is unknown or lacks its value", argv[optind - 1]);
        if ((family = parse_choice(text_trim(text_of(optarg)), setting_specs[SET_MPI].choices)) < 0)
            return usage_error("run", "--mpi %s is not one of openmpi, mpich, mpiabi", optarg);
    }
    char **program = argv + optind;
    if (!*program)
        return usage_error("run", "no program to run");
    if (strchr(*program, '/') && access(*program, X_OK) != 0)
        return execute(program);
    const struct settings *settings = quiet_settings();
    if (settings->source[SET_REPORT] == FROM_DEFAULT || settings->value[SET_REPORT]) {
        setenv("SHMCOLL_RUN", "1", 1);
        if (launcher_world_rank() <= 0 && holds_its_own_mpi(*program))
            say("this job is not accelerated: %s has its MPI linked in; link it to the shared "
                "library",
                *program);
    }
    family = family == FAMILY_AUTO ? (int)settings->value[SET_MPI] : family;
    return preload_family(family) ? execute(program) : 1;
}

int bench_command(int, char **argv)
{
    char program[PATH_MAX];
    const int chosen = (int)quiet_settings()->value[SET_MPI];
    const int family = chosen == FAMILY_AUTO ? family_of_launcher() : chosen;
    if (family == FAMILY_AUTO)
        return usage_error(argv[0], "start this with mpirun, or set SHMCOLL_MPI under srun");
    if (!find_family_file("shmcoll/bench-%s", family, program) || !preload_family(family))
        return 1;
    argv[-1] = program; /* in place of our own name, so that it sees "bench" or "tune" */
    return execute(argv - 1);
}
