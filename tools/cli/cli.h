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
/* The FAMILY_ of the MPI that a program uses, or FAMILY_AUTO if nothing tells. NULL is allowed. */
int detect_family(char **argv);
/* Finds a family's file, relative to this executable. `pattern` has one %s, for the family. */
bool find_family_file(const char *pattern, int family, char path[PATH_MAX]);
/* Puts the family's interposer in LD_PRELOAD. */
bool preload_family(int family);
