/*
 * Each of our requests owns a persistent receive of the host's that is never started. That is a
 * real handle in every language, and the host treats it as inactive when it appears in an array.
 */
#pragma once

#include "mpi/interposer.h"

extern struct handle_map request_map;

/* The host's function for a Test call. */
typedef int test_all_function(int, MPI_Request[], int *, MPI_Status[]);
typedef int test_any_function(int, MPI_Request[], int *, int *, MPI_Status *);
typedef int test_some_function(int, MPI_Request[], int *, int[], MPI_Status[]);

/* Stand-ins for MPI_Request_get_status_all and its kin, for hosts without them. */
bool host_looks_at_arrays(void);
test_all_function look_at_all;
test_any_function look_at_any;
test_some_function look_at_some;

/* Completes a request that is DONE, as a Wait or Test does. `status` may be ignored. */
int request_complete(shmcoll_request *request, MPI_Request *handle, MPI_Status *status);
void status_set_empty(MPI_Status *status);
/* MPI_SUCCESS, unless the program kept a copy of a handle that has been completed. */
int request_check(const shmcoll_request *request);

INLINE shmcoll_request *request_of(const MPI_Request *handle)
{
    return handle ? map_get(&request_map, (uintptr_t)*handle) : NULL;
}

/* Ours, and started. */
INLINE shmcoll_request *started_request_of(const MPI_Request *handle)
{
    shmcoll_request *request = request_of(handle);
    return request && request_state(request) >= REQUEST_ACTIVE ? request : NULL;
}

INLINE MPI_Status *status_at(MPI_Status *statuses, int index)
{
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

/* One that the host has to complete. */
INLINE bool is_hosts(const MPI_Request *handle)
{
    return *handle != host.null_request && !request_of(handle);
}
