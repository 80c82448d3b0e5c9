/* The commands of `shmcoll`. Each takes the arguments from its own name on. */
#pragma once

#include <limits.h>

#include "base/settings.h"

/* Beside 0 and 1, as the shell has them. */
enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

int run_command(int argc, char **argv);
int launch_command(int argc, char **argv);
int info_command(int argc, char **argv);
int status_command(int argc, char **argv);
int bench_command(int argc, char **argv);

/* Says what is wrong with the arguments of `command`, and returns EXIT_USAGE. */
PRINTF(2) int usage_error(const char *command, const char *format, ...);
/* Returns, with an exit status, only if the program cannot be run. */
int execute(char **argv);
/* A FAMILY_, which is FAMILY_AUTO if the launcher does not tell. */
int family_of_launcher(void);
bool holds_its_own_mpi(const char *program);
/* Finds a family's file, relative to this executable. `pattern` has one %s, for the family. */
bool find_family_file(const char *pattern, int family, char path[PATH_MAX]);
/* Puts the family's interposer in LD_PRELOAD; for FAMILY_AUTO, the one that serves them all. */
bool preload_family(int family);
