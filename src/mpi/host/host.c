#include "mpi/host/host.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct host host;
static void *library;

static const char *file_holding(const void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fname : NULL;
}

static const char *base_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static const char *find_mpi_file(void)
{
    static const char probe[] = "PMPI_Comm_rank"; /* which we do not define */
    const char *file = file_holding(dlsym(RTLD_NEXT, probe));
    for (const struct link_map *map = _r_debug.r_map; map && !file; map = map->l_next) {
        void *object = *map->l_name ? dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (object) {
            file = file_holding(dlsym(object, probe));
            dlclose(object);
        }
    }
    return file;
}

static void find_library(void)
{
    const char *file = find_mpi_file();
    library = file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!file)
        return;
    if (!library) {
        say("cannot open %s, although it is loaded", file);
        abort(); /* before MPI_Init, some launchers end the job only for a signal */
    }
    const char *family = strstr(base_name(file), "mpi_abi")      ? "mpiabi"
                         : dlsym(library, "ompi_mpi_comm_world") ? "openmpi"
                                                                 : "mpich";
    if (strcmp(family, FAMILY) != 0) { /* handles differ in size, so we cannot even pass calls on */
        say("this program uses %s, which needs libshmcoll-%s.so, but libshmcoll-" FAMILY
            ".so is preloaded; `shmcoll run` picks the right one",
            file, family);
        _exit(1);
    }
}

static void *in_library(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_library);
    return library ? dlsym(library, name) : NULL;
}

bool host_has(const char *name)
{
    return in_library(name);
}

static int has_name(struct dl_phdr_info *object, size_t size, void *name)
{
    (void)size;
    return strstr(object->dlpi_name, name) != NULL;
}

bool library_is_loaded(const char *name)
{
    return dl_iterate_phdr(has_name, (void *)name);
}

void *host_global(const char *name)
{
    void *copy = dlsym(RTLD_DEFAULT, name); /* an executable may hold the live copy */
    return copy ? copy : in_library(name);
}

#define RESOLVE(name) &&(*(void **)&host.name = in_library("PMPI_" #name))

#define RESOLVE_EXTENSION(name) (*(void **)&host.name = in_library("PMPIX_" #name))

static bool runs_with_ulfm(void)
{
#ifdef OPEN_MPI
    enum { FAULT_TOLERANCE_KEY = 12 }; /* MPI_FT, which the headers of release 4 lack */
    int *enabled, found = 0;
    return RESOLVE_EXTENSION(Comm_is_revoked) && RESOLVE_EXTENSION(Comm_revoke) &&
           RESOLVE_EXTENSION(Comm_get_failed) && RESOLVE_EXTENSION(Comm_iagree) &&
           RESOLVE_EXTENSION(Comm_shrink) &&
           !host.Comm_get_attr(host.world, FAULT_TOLERANCE_KEY, &enabled, &found) && found &&
           *enabled;
#else
    return false;
#endif
}

bool host_open(void)
{
    if (!(true HOST_FUNCTIONS(RESOLVE)))
        return false;
    host.world = MPI_COMM_WORLD;
    host.null_comm = MPI_COMM_NULL;
    host.byte = MPI_BYTE;
    host.null_type = MPI_DATATYPE_NULL;
    host.null_request = MPI_REQUEST_NULL;
    host.survives_failures = runs_with_ulfm();
    *(void **)&host.progress_register = in_library("opal_progress_register");
    *(void **)&host.progress_unregister = in_library("opal_progress_unregister");
#if defined(MPICH) && \
    !defined(MPI_ABI) /* its library for the standard ABI exports these with other handles */
    RESOLVE_EXTENSION(Async_start);
    *(void **)&host.Grequest_start_polled = in_library("PMPIX_Grequest_start");
#endif
    int level;
    host.has_threads = !host.Query_thread(&level) && level == MPI_THREAD_MULTIPLE;
    return true;
}

void (*entry_resolve(struct entry *entry, bool profiled))(void)
{
    char own[64], extension[64];
    snprintf(own, sizeof own, "%s%s", profiled ? "P" : "", entry->name_text);
    snprintf(extension, sizeof extension, "PMPIX%s", strchr(entry->name_text, '_'));
    void *in_host = in_library(own), *next = profiled ? NULL : dlsym(RTLD_NEXT, own);
    /* Open MPI 4 has the persistent collectives as extensions. */
    void *found = next ? next : in_host ? in_host : in_library(extension);
    if (!found) {
        say("the program called %s, which its MPI library does not have", own);
        _exit(1);
    }
    void (*target)(void);
    memcpy(&target, &found, sizeof target);
    store_relaxed(profiled ? &entry->profiled : &entry->next, target);
    return target;
}

static bool is_fortran_binding(const char *file)
{
    static const char *const names[] = { "libmpifort", "libmpichfort", "libmpi_mpifh",
                                         "libmpi_usempi" };
    for (size_t i = 0; file && i < LENGTH(names); i++)
        if (strncmp(base_name(file), names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

bool entry_classify_caller(struct entry *entry, const void *caller)
{
    const char *ours = file_holding(&library);
    const char *first = file_holding(dlsym(RTLD_DEFAULT, entry->name_text));
    /* Behind a profiler the caller says nothing, since it may have made a tail call. */
    const bool serves = (first && first != ours) || is_fortran_binding(file_holding(caller));
    store_relaxed(serves ? &entry->last_fortran_caller : &entry->last_other_caller, caller);
    return serves;
}
