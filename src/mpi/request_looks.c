#include "mpi/requests.h"

bool host_looks_at_arrays(void)
{
    static _Atomic int known = -1;
    if (load_relaxed(&known) < 0)
        store_relaxed(&known, host_has("PMPI_Request_get_status_all"));
    return load_relaxed(&known);
}

int look_at_all(int count, MPI_Request handles[], int *done, MPI_Status statuses[])
{
    int code = MPI_SUCCESS;
    *done = 1;
    for (int i = 0; i < count && *done && !code; i++)
        code = host.Request_get_status(handles[i], done, status_at(statuses, i));
    return code;
}

int look_at_any(int count, MPI_Request handles[], int *index, int *done, MPI_Status *status)
{
    *done = 1;
    for (*index = 0; *index < count; ++*index) {
        if (!is_hosts(&handles[*index]))
            continue;
        const int code = host.Request_get_status(handles[*index], done, status);
        if (code || *done)
            return code;
    }
    *index = MPI_UNDEFINED;
    if (*done)
        status_set_empty(status);
    return MPI_SUCCESS;
}

int look_at_some(int count, MPI_Request handles[], int *found, int indexes[], MPI_Status statuses[])
{
    int code = MPI_SUCCESS;
    *found = MPI_UNDEFINED;
    for (int i = 0, done; i < count && !code; i++) {
        if (!is_hosts(&handles[i]))
            continue;
        *found = *found == MPI_UNDEFINED ? 0 : *found;
        code = host.Request_get_status(handles[i], &done, status_at(statuses, *found));
        if (!code && done)
            indexes[(*found)++] = i;
    }
    return code;
}
