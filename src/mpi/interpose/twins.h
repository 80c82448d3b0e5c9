/*
 * A request's twin is what the host and the program know of it. While it is active that is a
 * generalized request, so it looks pending to calls that reach the host without passing through us.
 * We tell the host of its end only if the host's progress engine has run meanwhile. Otherwise the
 * same generalized request serves the next call, and the host has had no work at all.
 *
 * Between its runs, a persistent request is named by the host's own request for the same call.
 */
#pragma once

#include "mpi/interposer.h"

struct twin {
    shmcoll_request *request; /* Null after MPI_Finalize has begun */
    MPI_Request active, resting;
    MPI_Request *started_at;
    bool told, collecting;
    int code;                     /* for the host to return */
    struct twin *previous, *next; /* in the ring of those that the hook serves, or null */
    unsigned uses;
};

extern struct handle_map twin_map;

/* Whether the host can be made to advance requests on this communicator. */
bool twins_can_serve(const shmcoll_comm *comm);
/* Names a prepared persistent request by `handle`. */
void twin_adopt(shmcoll_request *request, MPI_Request handle);
/*
 * Names a request that has just been started. With `disguised` the handle looks complete to the
 * host, for Open MPI's Fortran layer, which writes into any other as if it were its own.
 */
void twin_publish(shmcoll_request *request, MPI_Request *handle, bool disguised);
/* Completes a request that is DONE, as a Wait or Test does. `status` may be ignored. */
int twin_complete(struct twin *twin, MPI_Request *handle, MPI_Status *status);
/* Takes it out of the hook's care, before this thread waits for it. */
void twin_withdraw(struct twin *twin);
/* Forgets the host's own request for a persistent one, and returns that. */
MPI_Request twin_disown(struct twin *twin);
/* Puts back a persistent handle that the host has set to null in completing it. */
void twin_restore(MPI_Request *handle);
/* Whether it is inactive, and must be shown to the host as a null request. */
bool twin_would_hang_host(const struct twin *twin);
void twins_stop(void);
void status_set_empty(MPI_Status *status);

INLINE struct twin *twin_of(const MPI_Request *handle)
{
    return handle ? map_get(&twin_map, (uintptr_t)*handle) : nullptr;
}

/* The same, but it first mends a persistent handle whose run was completed through a copy. */
INLINE struct twin *settled_twin_of(MPI_Request *handle)
{
    struct twin *twin = twin_of(handle);
    if (unlikely(twin) && request_state(twin->request) == REQUEST_INACTIVE)
        *handle = twin->resting;
    return twin;
}

/* Ours, and started by us. In a forked child all are the host's. */
INLINE struct twin *started_twin_of(const MPI_Request *handle)
{
    struct twin *twin = twin_of(handle);
    return twin && request_state(twin->request) >= REQUEST_ACTIVE &&
                   !is_inherited(twin->request->comm->generation)
               ? twin
               : nullptr;
}
