/*
 * The MPI under us. We link to none: a family's members have different sonames, and Python loads
 * its MPI late and privately. Everything is looked up in the loaded library at first use.
 */
#pragma once

#include "base/status.h"

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION < 1
#undef MPI_ABI_VERSION /* some say so that they are not the standard ABI */
#endif

#if defined(OPEN_MPI)
#define FAMILY "openmpi"
/* Its constants are addresses: slow to name, so `host` keeps those needed. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)host_global(#global))
enum { HOST_PROC_FAILED = 75, HOST_REVOKED = 77 }; /* ULFM, from release 5 */
#elif defined(MPI_ABI_VERSION)
#define FAMILY "mpiabi"
enum { HOST_PROC_FAILED = MPI_ERR_PROC_ABORTED, HOST_REVOKED = MPI_ERR_OTHER };
#else
#define FAMILY "mpich"
enum { HOST_PROC_FAILED = MPIX_ERR_PROC_FAILED, HOST_REVOKED = MPIX_ERR_REVOKED };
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
    X(Graph_neighbors) X(Graph_neighbors_count) X(Topo_test) X(Type_get_envelope) X(Type_get_contents) \
    X(Comm_remote_size) X(Initialized) X(Recv) X(Reduce) X(Send)
/* clang-format on */

#define HOST_MEMBER(name) typeof(PMPI_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
struct host {
    HOST_FUNCTIONS(HOST_MEMBER)
    /* Null before MPI 4. */
    int (*Type_get_envelope_c)(MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *, MPI_Count *,
                               int *);
    int (*Type_get_contents_c)(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int *,
                               MPI_Aint *, MPI_Count *, MPI_Datatype *);
    int (*Comm_is_revoked)(MPI_Comm comm, int *flag); /* Null without ULFM */
    int (*Comm_revoke)(MPI_Comm comm);
    int (*Comm_get_failed)(MPI_Comm comm, MPI_Group *failed);
    int (*Comm_iagree)(MPI_Comm comm, int *flag, MPI_Request *request);
    int (*Comm_shrink)(MPI_Comm comm, MPI_Comm *survivors);
    /* Ways to be called from its progress engine; each may be null. */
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

/* Takes a library's handle for the host. False if another has become that, or it is too old. */
bool host_adopt(void *library);
/* Fills in the rest of `host`, after MPI_Init. */
bool host_open(void);
void *host_global(const char *name);
/* In the host or a library that it needs. */
void *host_find(const char *name);
bool library_is_loaded(const char *name);
