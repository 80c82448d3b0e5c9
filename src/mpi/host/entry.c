/* Tells the front where each name's calls go. */
#include "mpi/host/entry.h"
#include "base/settings.h"
#include "mpi/front/front.h"
#include "mpi/front/objects.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* The linker marks the ends of the section. */
extern struct entry *const first_entry[] __asm__("__start_entries");
extern struct entry *const end_of_entries[] __asm__("__stop_entries");

static any_function *as_function(void *address)
{
    any_function *function;
    memcpy(&function, &address, sizeof function);
    return function;
}

static void *as_address(any_function *function)
{
    void *address;
    memcpy(&address, &function, sizeof address);
    return address;
}

static struct entry *entry_named(const char *name, bool substitute)
{
    for (struct entry *const *entry = first_entry; entry < end_of_entries; entry++)
        if (!strcmp((*entry)->name_text, name) && !((*entry)->flags & IS_SUBSTITUTE) != substitute)
            return *entry;
    return nullptr;
}

/* Open MPI 4 has the persistent collectives as extensions. */
static void *in_host(const char *name, bool profiled)
{
    char own[64], extension[64];
    snprintf(own, sizeof own, "%s%s", profiled ? "P" : "", name);
    snprintf(extension, sizeof extension, "PMPIX%s", strchr(name, '_'));
    return host_find(own) ? host_find(own) : host_find(extension);
}

/* A program that takes the existence of our name for the host's gets here. */
static int unsupported(void)
{
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

any_function *entry_resolve(struct entry *entry, bool profiled)
{
    void *found = in_host(entry->name_text, profiled);
    any_function *target = found ? as_function(found) : (any_function *)unsupported;
    store_relaxed(profiled ? &entry->profiled : &entry->next, target);
    return target;
}

static void *serve(const char *symbol, void *next, void *next_plain, void *library)
{
    const bool profiled = *symbol == 'P';
    const char *name = symbol + profiled;
    if (!host_adopt(library))
        return nullptr;
    const uint64_t *setting = settings_get()->value;
    struct entry *entry = entry_named(name, false), *substitute = entry_named(name, true);
    if (!setting[SET_ENABLE])
        explain_idleness("SHMCOLL_ENABLE is off; turn it on");
    if (!next && substitute && !in_host(name, profiled))
        return as_address(substitute->plain);
    if (!entry || (next && !setting[SET_ENABLE]))
        return next ? next : as_address((any_function *)unsupported);
    const bool goes_first =
        entry->flags & GOES_FIRST || (entry->flags & IS_VERIFIED && setting[SET_VERIFY]);
    /* A profiler behind us gets the call, and we serve its PMPI_ one. */
    if (next_plain && next_plain != in_host(name, false) && !goes_first)
        return profiled ? as_address(entry->for_all_callers) : next;
    if (profiled)
        return as_address(entry->for_profilers);
    if (next)
        store_relaxed(&entry->next, as_function(next));
    return as_address(entry->plain);
}

const struct family own_family = { FAMILY, serve };
EXPORTED const struct family shmcoll_private_family = { FAMILY, serve };

static bool is_fortran_binding(const char *path)
{
    static const char *const names[] = { "libmpifort", "libmpichfort", "libmpi_mpifh",
                                         "libmpi_usempi" };
    const char *file = path && strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = 0; file && i < LENGTH(names); i++)
        if (strncmp(file, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

bool entry_classify_caller(struct entry *entry, const void *caller)
{
    const void *first = find_quietly(RTLD_DEFAULT, entry->name_text);
    /* Behind a profiler the caller says nothing, since it may have made a tail call. */
    const bool serves =
        (first && !is_an_interposer(first)) || is_fortran_binding(object_holding(caller).path);
    store_relaxed(serves ? &entry->last_fortran_caller : &entry->last_other_caller, caller);
    return serves;
}
