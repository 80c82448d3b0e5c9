/* Finds what we built for MPI programs, and preloads it. */
#include "cli/cli.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool find_on_path(const char *program, char *path, size_t room)
{
    const char *folders = getenv("PATH");
    snprintf(path, room, "%s", program);
    if (strchr(program, '/'))
        return access(path, X_OK) == 0;
    for (; folders; folders = strchr(folders, ':') ? strchr(folders, ':') + 1 : nullptr) {
        const int length = (int)strcspn(folders, ":");
        snprintf(path, room, "%.*s/%s", length ? length : 1, length ? folders : ".", program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

/* It names PMPI_Init, but no library that would have it. */
bool holds_its_own_mpi(const char *program)
{
    char path[PATH_MAX];
    const int fd = find_on_path(program, path, sizeof path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    const size_t bytes = (size_t)lseek(fd, 0, SEEK_END);
    char *file = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (file == MAP_FAILED)
        return false;
    const bool holds = !strncmp(file, "\177ELF", 4) && !memmem(file, bytes, "\0libmpi", 7) &&
                       memmem(file, bytes, "PMPI_Init", 9);
    munmap(file, bytes);
    return holds;
}

int family_of_launcher(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return FAMILY_OPENMPI;
    return getenv("MPI_LOCALNRANKS") ? FAMILY_MPICH : FAMILY_AUTO;
}

bool find_family_file(const char *pattern, int family, char path[PATH_MAX])
{
    const char *name = family == FAMILY_AUTO ? "mpi" : setting_specs[SET_MPI].choices[family];
    const char *mark = strstr(pattern, "%s");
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
