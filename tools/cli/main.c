#include "cli/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *arguments, *summary, *details, *example;
} commands[] = {
    { "run", run_command, "[--mpi FAMILY] PROGRAM [ARGUMENT...]",
      "Run an MPI program with its collectives accelerated",
      "  --mpi FAMILY   serve only openmpi, mpich or mpiabi\n", "mpirun -n 64 shmcoll run ./app" },
    { "launch", launch_command, "-n RANKS [--keep-going] [--no-bind] PROGRAM [ARGUMENT...]",
      "Start the ranks of a program that uses the direct API",
      "  -n RANKS       how many, from 1 to 1024\n"
      "  --keep-going   leave the others running when a rank fails; succeed if one does\n"
      "  --no-bind      do not pin ranks to CPUs of their own\n",
      "shmcoll launch -n 8 ./app" },
    { "info", info_command, "[-n RANKS] [--algorithms] [--markdown]",
      "Show the topology, the tree, the kernels and the settings",
      "  -n RANKS       draw the tree for this many ranks, one to a CPU\n"
      "  --algorithms   list only the algorithms, and when each is chosen\n"
      "  --markdown     print only the reference table of settings\n",
      "SHMCOLL_RADIX=4 shmcoll info -n 16" },
    { "status", status_command, "[--json] [--watch[=SECONDS]]",
      "Show what your live ranks, or for root all users', are doing",
      "  --json         one JSON array for each look\n"
      "  --watch        look again every second, or as often as given\n",
      "shmcoll status --watch" },
    { "bench", bench_command, "[--csv] [-c COLLECTIVES] [-s SIZES] [-t TIME]",
      "Time the host MPI and shmcoll side by side, under a launcher",
      "  --csv          print CSV instead of a table\n"
      "  -c LIST        collectives, such as allreduce,ibcast\n"
      "  -s LIST        bytes of a rank's block, such as 8,4k,1m\n"
      "  -t TIME        time for each case, 20ms unless given\n",
      "mpirun -n 64 shmcoll bench -c allreduce" },
    { "tune", bench_command, "[-t TIME] FILE",
      "Find what beats the defaults for this job's shape, and write it for SHMCOLL_TUNING",
      "  -t TIME        time for each case, 20ms unless given\n",
      "mpirun -n 64 shmcoll tune node.tuning" },
};

int usage_error(const char *command, const char *format, ...)
{
    char text[ERROR_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("%s; see `shmcoll %s%s--help`", text, command, *command ? " " : "");
    return EXIT_USAGE;
}

int execute(char **argv)
{
    execvp(argv[0], argv);
    const int error = errno;
    say("cannot run %s: %s", argv[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static bool asks_for_help(const char *word)
{
    return word && (!strcmp(word, "--help") || !strcmp(word, "-h"));
}

static void print_overview(FILE *out)
{
    fputs("Usage: shmcoll COMMAND [ARGUMENT...]\n\nCollectives over shared memory.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < LENGTH(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fprintf(out, "\nEach command has --help.\n\nExample:\n  %s\n", commands[0].example);
}

int main(int argc, char **argv)
{
    if (argc < 2 || asks_for_help(argv[1]) || !strcmp(argv[1], "help")) {
        print_overview(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_USAGE : 0;
    }
    if (!strcmp(argv[1], "--version"))
        return puts("shmcoll " SHMCOLL_VERSION) < 0;
    opterr = 0;
    for (const struct command *command = commands; command < commands + LENGTH(commands);
         command++) {
        if (strcmp(argv[1], command->name) != 0)
            continue;
        if (!asks_for_help(argv[2]))
            return command->main(argc - 1, argv + 1);
        printf("Usage: shmcoll %s %s\n\n%s.\n\nOptions:\n%s\nExample:\n  %s\n", command->name,
               command->arguments, command->summary, command->details, command->example);
        return 0;
    }
    return usage_error("", "\"%s\" is not a command", argv[1]);
}
