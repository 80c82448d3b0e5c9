/*
 * The MPI under us. We link to none: a family's members have different sonames, and Python loads
 * its MPI late and privately. Everything is looked up in the loaded library at first use.
 */
#pragma once

#include "base/status.h"

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#if defined(OPEN_MPI)
#define FAMILY "openmpi"
/* Its constants are addresses: slow to name, so `host` keeps those needed. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)host_global(#global))
enum { HOST_PROC_FAILED = 75, HOST_REVOKED = 77 }; /* ULFM, from release 5 */
#elif defined(MPI_ABI)
#define FAMILY "mpiabi"
#define LARGE_COUNTS
enum { HOST_PROC_FAILED = MPI_ERR_PROC_ABORTED, HOST_REVOKED = MPI_ERR_OTHER };
#else
#define FAMILY "mpich"
#define LARGE_COUNTS
enum { HOST_PROC_FAILED = MPIX_ERR_PROC_FAILED, HOST_REVOKED = MPIX_ERR_REVOKED };
#endif

#ifdef LARGE_COUNTS
#define DECODING_FUNCTIONS(X) X(Type_get_envelope_c) X(Type_get_contents_c)
#else
#define DECODING_FUNCTIONS(X) X(Type_get_envelope) X(Type_get_contents)
#endif

/* clang-format off */
#define HOST_FUNCTIONS(X) \
    X(Abort) X(Allgather) X(Allreduce) X(Bcast) X(Cancel) X(Comm_call_errhandler) \
    X(Comm_create_group) X(Comm_create_keyval) X(Comm_free) X(Comm_free_keyval) X(Comm_get_attr) \
    X(Comm_get_errhandler) X(Comm_group) X(Comm_rank) X(Comm_set_attr) X(Comm_set_errhandler) \
    X(Comm_size) X(Comm_split) X(Comm_split_type) X(Comm_test_inter) X(Errhandler_free) \
    X(Error_class) X(Error_string) X(Get_count) X(Grequest_complete) X(Grequest_start) \
    X(Group_free) X(Group_incl) X(Group_size) X(Group_translate_ranks) X(Ibarrier) X(Irecv) \
    X(Isend) X(Issend) X(Op_commutative) X(Op_free) X(Pack) X(Pack_size) X(Query_thread) X(Recv_init) \
    X(Reduce_local) X(Request_free) X(Request_get_status) X(Status_set_cancelled) \
    X(Status_set_elements) X(Test) X(Type_create_keyval) X(Type_free) X(Type_get_extent) \
    X(Type_get_true_extent) X(Type_set_attr) X(Type_size) X(Type_size_x) X(Wait) \
    X(Cart_shift) X(Cartdim_get) X(Dist_graph_neighbors) X(Dist_graph_neighbors_count) \
    X(Graph_neighbors) X(Graph_neighbors_count) X(Topo_test) DECODING_FUNCTIONS(X)
/* clang-format on */

#define HOST_MEMBER(name) __typeof__(PMPI_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
struct host {
    HOST_FUNCTIONS(HOST_MEMBER)
    int (*Comm_is_revoked)(MPI_Comm comm, int *flag); /* NULL without ULFM */
    int (*Comm_revoke)(MPI_Comm comm);
    int (*Comm_get_failed)(MPI_Comm comm, MPI_Group *failed);
    int (*Comm_iagree)(MPI_Comm comm, int *flag, MPI_Request *request);
    int (*Comm_shrink)(MPI_Comm comm, MPI_Comm *survivors);
    /* Ways to be called from its progress engine; each may be NULL. */
    int (*progress_register)(int (*callback)(void));
    int (*progress_unregister)(int (*callback)(void));
    int (*Async_start)(int (*poll)(void *thing), void *state, int stream);
    int (*Grequest_start_polled)(MPI_Grequest_query_function *, MPI_Grequest_free_function *,
                                 MPI_Grequest_cancel_function *, int (*poll)(void *, MPI_Status *),
                                 int (*wait)(int, void **, double, MPI_Status *), void *state,
                                 MPI_Request *request);
    bool has_threads;       /* MPI_THREAD_MULTIPLE */
    bool survives_failures; /* it has ULFM, and the job was started with it */
    MPI_Comm world, null_comm;
    MPI_Datatype byte, null_type;
    MPI_Request null_request;
};
extern struct host host;

/* Fills in `host`. False if the loaded library is not a whole MPI. */
bool host_open(void);
void *host_global(const char *name);
bool host_has(const char *name);
bool library_is_loaded(const char *name);

/* One of our exported functions, and where it sends the calls that it declines. */
struct entry {
    const char *name_text; /* with MPI_ or MPIX_ */
    _Atomic(void (*)(void)) next, profiled;
    _Atomic(const void *) last_fortran_caller, last_other_caller;
};

COLD void (*entry_resolve(struct entry *entry, bool profiled))(void);
COLD bool entry_classify_caller(struct entry *entry, const void *caller);

/* The next MPI_ function, which may be a profiler's, or the host's own PMPI_ one. */
INLINE void (*entry_target(struct entry *entry, bool profiled))(void)
{
    void (*target)(void) = load_relaxed(profiled ? &entry->profiled : &entry->next);
    return likely(target) ? target : entry_resolve(entry, profiled);
}

/*
 * Whether a PMPI_ call is the program's own. Fortran bindings convert their arguments and call
 * PMPI_, as does a profiler in front of us. Anyone else asks for the host on purpose.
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
 * Defines prefix##name and its PMPI_ twin, and opens the body that serves both. There,
 * HOST(label) is the function to pass the call to. With `always`, it serves every PMPI_ caller.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are lists of parameters */
#define INTERPOSE_LABELLED(prefix, label, name, always, parameters, arguments) \
    typedef int label##_function parameters; \
    static struct entry label##_entry = { .name_text = #prefix #name }; \
    INLINE int label##_body(UNWRAP parameters, bool profiled); \
    static __attribute__((noinline)) int label##_profiled parameters \
    { \
        return label##_body(UNWRAP arguments, true); \
    } \
    EXPORTED label##_function prefix##name, P##prefix##name; \
    int prefix##name parameters \
    { \
        return label##_body(UNWRAP arguments, false); \
    } \
    int P##prefix##name parameters \
    { \
        if ((always) || entry_serves_caller(&label##_entry, __builtin_return_address(0))) \
            return label##_profiled arguments; \
        return ((label##_function *)entry_target(&label##_entry, true))arguments; \
    } \
    INLINE int label##_body(UNWRAP parameters, bool profiled)

/* NOLINTEND(bugprone-macro-parentheses) */
#define INTERPOSE_AS(prefix, name, ...) INTERPOSE_LABELLED(prefix, name, name, __VA_ARGS__)
#define INTERPOSE(name, parameters, arguments) INTERPOSE_AS(MPI_, name, true, parameters, arguments)
#define HOST(name) ((name##_function *)entry_target(&name##_entry, profiled))
