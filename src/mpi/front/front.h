/*
 * The front of an interposer: it exports the MPI names, and knows no MPI's types. At a name's first
 * call it finds out what the caller would have reached without us, and lets the library of that
 * MPI's family say where the call goes. What no family can serve goes on untouched.
 */
#pragma once

#include "base/basics.h"

/* An exported name jumps to its target, with this in a scratch register. */
struct export
{
    _Atomic(void *) target; /* front_detour, until one target is right for every caller */
    const char *name;
    _Atomic(struct call_site *) sites;
};

/* Saves the arguments, asks front_choose, and jumps there. */
void front_detour(void);
void *front_choose(struct export *export, const void *caller);

struct family {
    const char *name;
    /*
     * Where calls of `symbol` go, or null if it cannot say. `next` is what they would have reached,
     * if anything, `next_plain` the same for its MPI_ name, and `library` the MPI's own handle.
     */
    void *(*serve)(const char *symbol, void *next, void *next_plain, void *library);
};

/* Absent from libshmcoll-mpi.so, which takes shmcoll_private_family from one of its siblings. */
extern const struct family own_family __attribute__((weak, visibility("hidden")));

/* Under `shmcoll run`, one rank says why its job gets nothing from us. */
PRINTF(1) void explain_idleness(const char *format, ...);
