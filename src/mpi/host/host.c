#include "mpi/host/host.h"
#include "mpi/front/front.h"
#include "mpi/front/objects.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

struct host host;
static _Atomic(void *) library;
static bool is_whole;

void *host_find(const char *name)
{
    return find_quietly(load_relaxed(&library), name);
}

static int has_name(struct dl_phdr_info *object, size_t, void *name)
{
    return strstr(object->dlpi_name, name) != nullptr;
}

bool library_is_loaded(const char *name)
{
    return dl_iterate_phdr(has_name, (void *)name);
}

void *host_global(const char *name)
{
    void *copy = find_quietly(RTLD_DEFAULT, name); /* an executable may hold the live copy */
    return copy ? copy : host_find(name);
}

#define RESOLVE(name) &&(*(void **)&host.name = host_find("PMPI_" #name))

#define RESOLVE_EXTENSION(name) (*(void **)&host.name = host_find("PMPIX_" #name))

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

static void find_functions(void)
{
    is_whole = true HOST_FUNCTIONS(RESOLVE);
    (void)(true RESOLVE(Type_get_envelope_c) RESOLVE(Type_get_contents_c));
    host.world = MPI_COMM_WORLD;
    host.null_comm = MPI_COMM_NULL;
    host.byte = MPI_BYTE;
    host.null_type = MPI_DATATYPE_NULL;
    host.null_request = MPI_REQUEST_NULL;
}

bool host_adopt(void *handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *adopted = nullptr;
    if (!handle ||
        !(atomic_compare_exchange_strong(&library, &adopted, handle) || adopted == handle))
        return false;
    pthread_once(&once, find_functions);
    if (!is_whole)
        explain_idleness("its MPI lacks functions of MPI 3; use a newer one");
    return is_whole;
}

bool host_open(void)
{
    int initialised = 0; /* the MPI_Init that was called may have been a stub's */
    if (host.Initialized(&initialised) || !initialised)
        return false;
    host.survives_failures = runs_with_ulfm();
    *(void **)&host.progress_register = host_find("opal_progress_register");
    *(void **)&host.progress_unregister = host_find("opal_progress_unregister");
#if defined(MPICH) && \
    !defined( \
        MPI_ABI_VERSION) /* its library for the standard ABI exports these with other handles */
    RESOLVE_EXTENSION(Async_start);
    *(void **)&host.Grequest_start_polled = host_find("PMPIX_Grequest_start");
#endif
    int level;
    host.has_threads = !host.Query_thread(&level) && level == MPI_THREAD_MULTIPLE;
    return true;
}
