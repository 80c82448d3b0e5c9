/* The functions that the front sends calls to, and where they send those that they decline. */
#pragma once

#include "mpi/host/host.h"

typedef void any_function(void);

enum entry_flags {
    SERVES_ALL = 1,   /* also PMPI_ callers, whoever they are */
    GOES_FIRST = 2,   /* before a profiler, which might never call PMPI_ */
    IS_VERIFIED = 4,  /* likewise in verify mode, which passes every call on */
    IS_SUBSTITUTE = 8 /* it serves only where the host lacks the function */
};

struct entry {
    const char *name_text; /* with MPI_ or MPIX_ */
    any_function *plain, *for_profilers,
        *for_all_callers; /* the MPI_ name, and two ways for PMPI_ */
    unsigned flags;
    _Atomic(any_function *) next, profiled;
    _Atomic(const void *) last_fortran_caller, last_other_caller;
};

#define REGISTER_ENTRY(its) \
    static struct entry *const its##_listing __attribute__((used, section("entries"))) = &(its);

COLD any_function *entry_resolve(struct entry *entry, bool profiled);
COLD bool entry_classify_caller(struct entry *entry, const void *caller);

/* The next MPI_ function, which may be a profiler's, or the host's own PMPI_ one. */
INLINE any_function *entry_target(struct entry *entry, bool profiled)
{
    any_function *target = load_relaxed(profiled ? &entry->profiled : &entry->next);
    return likely(target) ? target : entry_resolve(entry, profiled);
}

/*
 * Whether a PMPI_ call is the program's own. Fortran bindings convert their arguments and call
 * PMPI_, as does a profiler. Anyone else asks for the host on purpose.
 */
INLINE bool entry_serves_caller(struct entry *entry, const void *caller)
{
    return caller == load_relaxed(&entry->last_fortran_caller) ||
           (caller != load_relaxed(&entry->last_other_caller) &&
            entry_classify_caller(entry, caller));
}

#define UNWRAP(...) __VA_ARGS__
#define EXPORTED __attribute__((visibility("default")))

/*
 * Defines serve_##label for prefix##name, which front/exports.c must list, and its twin for PMPI_.
 * It opens the body that serves both. There, HOST(label) is the function to pass the call to.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are lists of parameters */
#define INTERPOSE_LABELLED(prefix, label, name, its_flags, parameters, arguments) \
    typedef int label##_function parameters; \
    label##_function serve_##label; \
    static label##_function label##_for_profilers, label##_profiled; \
    static struct entry label##_entry = { #prefix #name, (any_function *)serve_##label, \
                                          (any_function *)label##_for_profilers, \
                                          (any_function *)label##_profiled, .flags = its_flags }; \
    REGISTER_ENTRY(label##_entry) \
    INLINE int label##_body(UNWRAP parameters, bool profiled); \
    static __attribute__((noinline)) int label##_profiled parameters \
    { \
        return label##_body(UNWRAP arguments, true); \
    } \
    int serve_##label parameters \
    { \
        return label##_body(UNWRAP arguments, false); \
    } \
    static int label##_for_profilers parameters \
    { \
        if ((its_flags) & SERVES_ALL || \
            entry_serves_caller(&label##_entry, __builtin_return_address(0))) \
            return label##_profiled arguments; \
        return ((label##_function *)entry_target(&label##_entry, true))arguments; \
    } \
    INLINE int label##_body(UNWRAP parameters, bool profiled)

/* NOLINTEND(bugprone-macro-parentheses) */
#define INTERPOSE_AS(prefix, name, ...) INTERPOSE_LABELLED(prefix, name, name, __VA_ARGS__)
#define INTERPOSE(name, parameters, arguments) \
    INTERPOSE_AS(MPI_, name, SERVES_ALL, parameters, arguments)
#define HOST(name) ((name##_function *)entry_target(&name##_entry, profiled))
