/* What the parts of the interposer share. */
#pragma once

#include "comm/call.h"
#include "mpi/handle_map.h"
#include "mpi/host.h"

enum { DECLINED = -1 }; /* in place of an MPI error code: the host gets the call */

enum { CALLS_A_PROGRESS = 256 }; /* a loop of calls that never wait must not starve the host */

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

/* What became of a call. All ranks of a correct program reach the same one. */
enum outcome {
    ACCELERATED,
    NOT_INITIALISED,
    SETUP_FAILED,
    PRELOAD_MISSING,
    GPU_PRESENT,
    NOTHING_SHARED,
    INTERCOMMUNICATOR,
    FOREIGN_RANKS,
    SEVERAL_NODES,
    MEMORY_CAP,
    NOT_YET_SET_UP,
    DISABLED,
    TUNED_OFF,
    UNSUPPORTED_ARGUMENT,
    USER_OP_IN_BACKGROUND,
    OUTCOMES
};

enum { SMALL_STATES = 64 };

struct interposer {
    struct job *job;       /* NULL while every call goes to the host */
    enum outcome inactive; /* and why */
    bool attentive;        /* a setting wants a look at each call */
    bool rejects_aliasing; /* the host refuses a reduction into its own input */
    /* Open MPI's Fortran layer writes into the request that a persistent v form returns. */
    bool binding_writes_requests;
    MPI_Comm private_world; /* it returns errors */
    MPI_Group world_group;
    int world_rank, node; /* a node is named by its lowest world rank */
    shmcoll_comm *alone;  /* stands for every one-rank communicator */
};

extern struct interposer interposer;
/* The value is a shmcoll_comm, or an outcome for communicators that go to the host. */
extern struct handle_map comm_map;

/* Called before the host's MPI_Init. */
void roll_call_answer(void);
/* The rank that is known to lack the preload, or -1. */
int roll_call_find_absent(int world_size);
void roll_call_end(void);
bool gpu_in_use(void);
void host_progress(void);
shmcoll_status host_find_fault(const shmcoll_comm *comm);

/* A communicator's state, set up on the spot if the call is one that may wait. */
COLD void *comm_resolve(MPI_Comm handle, enum form form);
/* Which placements of a communicator's ranks are worth connecting. */
enum reach { ONE_NODE, SHARED_NODES, ANY_NODES };
/* Collective. Returns a shmcoll_comm or an outcome. */
void *comm_connect_mpi(MPI_Comm handle, int size, enum reach reach);
/* Spawned or connected processes may not have shmcoll at all. */
bool lies_within_world(MPI_Comm handle, int size);
/* The rank in `to` of each rank of `from`, for the caller to free. */
int *translate_ranks(MPI_Group from, int size, MPI_Group to);
/* shmcoll_comm_from_mpi, without its checks. */
shmcoll_status comm_from_host(MPI_Comm handle, shmcoll_comm **comm);
extern const struct spanning_calls spanning_calls;
/* Ends the process if `memory` is NULL: for small allocations that other ranks are waiting on. */
__attribute__((returns_nonnull)) void *or_abort(void *memory);
const char *outcome_reason(enum outcome outcome);

/* Sends an error to the communicator's handler, and returns the MPI code. */
COLD int raise_status(const shmcoll_comm *comm, shmcoll_status status);
COLD int raise_code(const shmcoll_comm *comm, int code);

/* Gives a prepared request an MPI handle. */
int request_publish(shmcoll_request *request, MPI_Request *handle);
void request_handles_free(void);

struct call_record {
    enum collective kind;
    enum form form;
    enum outcome outcome;
    size_t bytes;
    uint64_t nanoseconds;
    int last_rank; /* the node rank that was waited for last, or NOBODY */
};
void report_count(struct call_record record);
/* `job` may be NULL. */
void report_print(const struct job *job);

/* Runs a call and undoes it, so that the host can run it too. DECLINED if all went well. */
int verify_begin(shmcoll_comm *comm, struct op *op);
/* Compares the two results if a verification is under way, and keeps ours. */
int verify_end(int host_code);
uint64_t verify_differences(void);

INLINE bool is_outcome(const void *state)
{
    return (uintptr_t)state < SMALL_STATES;
}

INLINE void *as_state(enum outcome outcome)
{
    return (void *)(uintptr_t)outcome;
}
