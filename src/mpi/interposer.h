/* What the parts of the interposer share. */
#pragma once

#include "comm/call.h"
#include "mpi/host/entry.h"
#include "mpi/host/handle_map.h"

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
    NO_PROGRESS_HOOK,
    NEIGHBOURS_ELSEWHERE,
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
    struct job *job;       /* Null while every call goes to the host */
    enum outcome inactive; /* and why */
    _Atomic bool has_calls_outside_init;
    unsigned report; /* the most that any rank asks for */
    bool attentive;  /* a setting wants a look at each call */
    /* What the host makes of a send buffer that is the receive buffer. */
    enum { ALIASES_PASS, REDUCTIONS_REJECT_ALIASES, ALL_REJECT_ALIASES } aliasing;
    MPI_Comm private_world, private_self; /* they return errors */
    struct transport *transport;          /* between nodes, on private_world */
    MPI_Group world_group;
    int world_rank;
    shmcoll_comm *alone; /* stands for every one-rank communicator */
};

extern struct interposer interposer;
/* The value is a shmcoll_comm, or an outcome for communicators that go to the host. */
extern struct handle_map comm_map;

/* Called before the host's MPI_Init. */
void roll_call_answer(void);
enum attendance { ALL_CAME, ONE_IS_MISSING, NOBODY_KNOWS };
/* Whether all ranks have the preload. Those that have it get the same answer. */
enum attendance roll_call_take(int world_size);
void roll_call_end(void);
/* Likewise, where that knows nothing. */
void census_answer(void);
enum attendance census_take(int world_size);
bool gpu_in_use(void);
void host_progress(void);
shmcoll_status host_find_fault(const shmcoll_comm *comm);
/* Call before the MPI communicator that `comm` stands for goes away. */
void transport_forget(const shmcoll_comm *comm);
void host_abandon(const shmcoll_comm *comm);
/* Under ULFM, waits until the host knows of the deaths that failed a call on `comm`. */
void host_await_deaths(const shmcoll_comm *comm, MPI_Comm handle);

/* A communicator's state, set up on the spot if the call is one that may wait. */
COLD void *comm_resolve(MPI_Comm handle, enum form form);
/* Takes on MPI_COMM_WORLD and MPI_COMM_SELF, and so all that descend from them. */
void comms_start(void);
void comms_stop(void);
/* Collective, through the host. `direct` is for shmcoll_mpi.h. */
shmcoll_status comm_from_host(MPI_Comm handle, bool direct, bool may_split, shmcoll_comm **comm);
/* Spawned or connected processes may not have shmcoll at all. */
bool lies_within_world(MPI_Comm handle, int size);
/* The rank in `to` of each rank of `from`, for the caller to free. */
int *translate_ranks(MPI_Group from, int size, MPI_Group to);
extern const struct recovery_calls recovery_calls;
const char *outcome_reason(enum outcome outcome);

/* Sends an error to the communicator's handler, and returns the MPI code. */
COLD int raise_status(const shmcoll_comm *comm, shmcoll_status status);
COLD int raise_code(const shmcoll_comm *comm, int code);

/* Runs a call and undoes it, so that the host can run it too. DECLINED if all went well. */
int verify_begin(shmcoll_comm *comm, struct op *op);
/* Compares the two results if a verification is under way, and keeps ours. */
int verify_end(int host_code);
/* Collective over the world. */
void verify_summarise(const struct job *job);

INLINE bool is_outcome(const void *state)
{
    return (uintptr_t)state < SMALL_STATES;
}

INLINE void *as_state(enum outcome outcome)
{
    return (void *)(uintptr_t)outcome;
}
