/* Tells which MPI a program uses, and finds what we built for it. */
#include "cli/cli.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

static bool find_on_path(const char *program, char *path, size_t room)
{
    const char *folders = getenv("PATH");
    snprintf(path, room, "%s", program);
    if (strchr(program, '/'))
        return access(path, X_OK) == 0;
    for (; folders; folders = strchr(folders, ':') ? strchr(folders, ':') + 1 : NULL) {
        const int length = (int)strcspn(folders, ":");
        snprintf(path, room, "%.*s/%s", length ? length : 1, length ? folders : ".", program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static int family_of_soname(const char *line)
{
    static const struct {
        const char *soname;
        int family;
    } known[] = {
        { "libmpi_abi.so", FAMILY_MPIABI }, { "libmpi.so.40 ", FAMILY_OPENMPI },
        { "libmpi.so.12 ", FAMILY_MPICH },  { "libmpi.so.0 ", FAMILY_MPICH },
        { "libmpich.so", FAMILY_MPICH },
    };
    for (size_t i = 0; i < LENGTH(known); i++)
        if (strstr(line, known[i].soname))
            return known[i].family;
    return FAMILY_AUTO;
}

/* Asks the dynamic loader what it would load. That runs none of the program's code. */
static int family_of_executable(const char *program)
{
    char path[PATH_MAX];
    Dl_info loader;
    int ends[2], family = FAMILY_AUTO;
    if (!find_on_path(program, path, sizeof path) || !dladdr((void *)getauxval(AT_BASE), &loader) ||
        pipe2(ends, O_CLOEXEC) != 0)
        return FAMILY_AUTO;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    char *real = realpath(path, NULL); /* for $ORIGIN */
    char *arguments[] = { (char *)loader.dli_fname, (char *)"--list", real ? real : path, NULL };
    pid_t child;
    const bool spawned = !posix_spawn(&child, loader.dli_fname, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    free(real);
    close(ends[1]);
    FILE *listing = fdopen(ends[0], "r");
    for (char line[PATH_MAX]; listing && fgets(line, sizeof line, listing);)
        if (family == FAMILY_AUTO)
            family = family_of_soname(line);
    if (listing)
        fclose(listing);
    if (spawned)
        waitpid(child, NULL, 0);
    return family;
}

/* A script or an interpreter loads its MPI later, so then we go by who launched it. */
int detect_family(char **argv)
{
    /* Wrappers such as env, numactl and gdb have the program among their first arguments. */
    for (int i = 0; argv && argv[i] && i < 8; i++) {
        const int family = family_of_executable(argv[i]);
        if (family != FAMILY_AUTO)
            return family;
    }
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return FAMILY_OPENMPI;
    return getenv("MPI_LOCALNRANKS") ? FAMILY_MPICH : FAMILY_AUTO;
}

bool find_family_file(const char *pattern, int family, char path[PATH_MAX])
{
    const char *name = setting_specs[SET_MPI].choices[family], *mark = strstr(pattern, "%s");
    char self[PATH_MAX], wanted[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        say("cannot find this executable: /proc is not mounted");
        return false;
    }
    *strrchr(self, '/') = 0;
    snprintf(wanted, sizeof wanted, "%s/" LIBRARY_FROM_BINARY "/%.*s%s%s", self,
             (int)(mark - pattern), pattern, name, mark + 2);
    if (realpath(wanted, path))
        return true;
    say("%s is missing; build shmcoll with that MPI's headers installed", wanted);
    return false;
}

bool preload_family(int family)
{
    char path[PATH_MAX];
    if (!find_family_file("libshmcoll-%s.so", family, path))
        return false;
    const char *entry = path;
    char *joined;
    if (strchr(path, ' ') && !strchr(path, ':')) { /* LD_PRELOAD has no way to quote a space */
        char *slash = strrchr(path, '/');
        const char *folders = getenv("LD_LIBRARY_PATH");
        if (asprintf(&joined, "%s%s%.*s", folders ? folders : "", folders && *folders ? ":" : "",
                     (int)(slash - path), path) < 0)
            return false;
        setenv("LD_LIBRARY_PATH", joined, 1);
        free(joined);
        entry = slash + 1;
    }
    /* Last, since a sanitizer's runtime must stay first. */
    const char *before = getenv("LD_PRELOAD");
    before = before ? before : "";
    if (strstr(before, entry))
        return true;
    if (asprintf(&joined, "%s%s%s", before, *before ? ":" : "", entry) < 0)
        return false;
    setenv("LD_PRELOAD", joined, 1);
    free(joined);
    return true;
}
