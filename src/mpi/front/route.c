#include "base/launcher.h"
#include "base/status.h"
#include "mpi/front/front.h"
#include "mpi/front/objects.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Libraries that a program loads privately, as Python does, may each have an MPI of their own. */
struct call_site {
    struct call_site *next;
    const void *caller;
    void *target;
};

static const char probe[] = "PMPI_Comm_rank"; /* every MPI has it; stubs, profilers and we do not */
static int objects_at_start;

static __attribute__((constructor)) void count_objects(void)
{
    objects_at_start = object_holding(nullptr).order + 1;
}

void explain_idleness(const char *format, ...)
{
    static _Atomic bool explained;
    char text[2 * ERROR_TEXT];
    if (!getenv("SHMCOLL_RUN") || launcher_world_rank() > 0 || atomic_exchange(&explained, true))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("this job is not accelerated: %s", text);
}

/* After a tail call or through a function pointer, the caller says nothing. An MPI beats stubs. */
static void *any_definition(const char *symbol)
{
    void *best = nullptr, *found;
    struct object object;
    for (int order = 1; (object = object_at(order)).path; order++)
        if ((found = object_own(object, symbol)) && !is_an_interposer(found)) {
            if (object_find(object, probe))
                return found;
            best = best ? best : found;
        }
    return best;
}

/* What the loader would have bound the caller to, when it was loaded. */
static void *definition_for(const char *symbol, const void *caller, bool *is_global)
{
    void *global = find_quietly(RTLD_NEXT, symbol);
    const int order = object_holding(global).order;
    void *own =
        global && order < objects_at_start ? nullptr : object_find(object_holding(caller), symbol);
    if (own && is_an_interposer(own))
        own = nullptr;
    *is_global = global && (!own || order <= object_holding(own).order);
    return *is_global ? global : own ? own : any_definition(symbol);
}

/* Intel MPI's draft of the standard ABI claims version 1 too, but lacks the later functions. */
static const char *family_of(struct object mpi)
{
    int (*get_version)(int *major, int *minor), major = -1, minor;
    *(void **)&get_version = object_own(mpi, "PMPI_Abi_get_version");
    if (get_version && get_version(&major, &minor) == 0 && major >= 0)
        return major == 1 && object_own(mpi, "PMPI_Abi_get_fortran_booleans") ? "mpiabi" : nullptr;
    if (object_find(mpi, "ompi_mpi_comm_world"))
        return "openmpi";
    return object_own(mpi, "MPIR_Dup_fn") ? "mpich" : nullptr;
}

static const struct family *load_family(const char *name, const char *mpi)
{
    char own[PATH_MAX] = "", path[PATH_MAX + 32];
    if (&own_family) {
        if (!strcmp(own_family.name, name))
            return &own_family;
        explain_idleness("%s is not of the family %s; leave out --mpi and SHMCOLL_MPI", mpi,
                         own_family.name);
        return nullptr;
    }
    void *self = object_pin(object_holding(probe));
    if (self)
        dlinfo(self, RTLD_DI_ORIGIN, own); /* absolute, even after a change of folder */
    snprintf(path, sizeof path, "%s/libshmcoll-%s.so", own, name);
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        explain_idleness("%s; build shmcoll with that MPI's compiler in MPICC", dlerror());
    return library ? find_quietly(library, "shmcoll_private_family") : nullptr;
}

static void *target_for(const char *symbol, const void *caller, bool *is_for_all)
{
    bool is_global;
    void *next = definition_for(symbol, caller, &is_global);
    void *in_mpi = !next || is_global ? definition_for(probe, caller, &(bool){})
                                      : object_find(object_holding(next), probe);
    const struct object mpi = object_holding(in_mpi);
    *is_for_all = is_global && object_holding(next).order < objects_at_start;
    if (!in_mpi || (next && is_an_interposer(next)))
        return next;
    const char *name = family_of(mpi);
    if (!name)
        explain_idleness("%s is not of Open MPI's, MPICH's or the standard ABI; use an MPI that is",
                         mpi.path);
    void *next_plain = *symbol == 'P' ? definition_for(symbol + 1, caller, &(bool){}) : next;
    const struct family *family = name ? load_family(name, mpi.path) : nullptr;
    void *served = family ? family->serve(symbol, next, next_plain, object_pin(mpi)) : nullptr;
    return served ? served : next;
}

static COLD void *resolve(struct export *export, const void *caller)
{
    const int error = errno;
    bool is_for_all;
    void *target = target_for(export->name, caller, &is_for_all);
    if (!target) {
        say("the program called %s, which its MPI library does not have", export->name);
        _exit(1);
    }
    struct call_site *site = is_for_all ? nullptr : malloc(sizeof *site);
    if (is_for_all)
        store_release(&export->target, target);
    if (site) {
        object_pin(object_holding(caller)); /* or other code might come to lie at its address */
        object_pin(object_holding(target));
        *site = (struct call_site){ load_relaxed(&export->sites), caller, target };
        while (!atomic_compare_exchange_weak(&export->sites, &site->next, site))
            continue;
    }
    errno = error;
    return target;
}

__attribute__((used)) void *front_choose(struct export *export, const void *caller)
{
    for (const struct call_site *site = load_acquire(&export->sites); site; site = site->next)
        if (site->caller == caller)
            return site->target;
    return resolve(export, caller);
}
