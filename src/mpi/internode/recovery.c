/* Splitting and recovery for the communicators of shmcoll_mpi.h that span nodes under ULFM. */
#include "mpi/internode/transport.h"

#include <stdlib.h>

static MPI_Comm ranks_of(const shmcoll_comm *comm)
{
    return transport_of(comm)->ranks;
}

/* Advances our own requests meanwhile. The wait ends early if `watched`, unless null, fails. */
static int await_host(MPI_Request *request, const shmcoll_comm *watched)
{
    struct waiter waiter = {};
    int code, done;
    while (!(code = host.Test(request, &done, MPI_STATUS_IGNORE)) && !done)
        if (waiter_pause(&waiter, interposer.job, 0) != POLL_HOT && watched &&
            host_find_fault(watched))
            host.Comm_revoke(ranks_of(watched));
    return code;
}

/* Connects what a constructor made, and ends the waits of any rank that a failure left behind. */
static shmcoll_status adopt(MPI_Comm handle, shmcoll_comm **result)
{
    const shmcoll_status status = comm_from_host(handle, true, true, result);
    if (status && status != SHMCOLL_ERR_MEMORY)
        host.Comm_revoke(handle);
    return status;
}

static shmcoll_status finish_making(shmcoll_comm *parent, int code, MPI_Comm handle,
                                    shmcoll_comm **result)
{
    if (code != MPI_SUCCESS) {
        host.Comm_revoke(ranks_of(parent)); /* nothing less gets the others out of the host */
        TRY(host_find_fault(parent));
        return status_of_host(code);
    }
    if (handle == host.null_comm)
        return SHMCOLL_SUCCESS;
    const shmcoll_status status = adopt(handle, result);
    if (!host_has_spoilt(handle))
        host.Comm_free(&handle);
    return status;
}

static shmcoll_status split(shmcoll_comm *comm, int colour, int key, shmcoll_comm **result)
{
    MPI_Comm handle = host.null_comm;
    TRY(shmcoll_barrier(comm)); /* our requests stand still once we wait inside the host */
    const int code = host.Comm_split(
        ranks_of(comm), colour == SHMCOLL_UNDEFINED ? MPI_UNDEFINED : colour, key, &handle);
    return finish_making(comm, code, handle, result);
}

enum { MEETING_TAG = 1, CREATION_TAG }; /* below the transport's */

/* A barrier of the members alone, in which our requests advance as they would not in the host. */
static int meet(const shmcoll_comm *comm, const int *ranks, int size)
{
    int own = 0, code = MPI_SUCCESS;
    while (ranks[own] != comm->rank)
        own++;
    for (int distance = 1; distance < size && !code; distance *= 2) {
        const int to = ranks[(own + distance) % size], from = ranks[(own + size - distance) % size];
        MPI_Request request;
        if (!(code =
                  host.Isend(nullptr, 0, host.byte, to, MEETING_TAG, ranks_of(comm), &request)) &&
            !(code = host.Request_free(&request)) &&
            !(code =
                  host.Irecv(nullptr, 0, host.byte, from, MEETING_TAG, ranks_of(comm), &request)))
            code = await_host(&request, comm);
    }
    return code;
}

static shmcoll_status create(shmcoll_comm *comm, const int *ranks, int size, shmcoll_comm **result)
{
    MPI_Comm handle = host.null_comm;
    MPI_Group all, chosen;
    host.Comm_group(ranks_of(comm), &all);
    host.Group_incl(all, size, ranks, &chosen);
    int code = meet(comm, ranks, size);
    if (code == MPI_SUCCESS)
        code = host.Comm_create_group(ranks_of(comm), chosen, CREATION_TAG, &handle);
    host.Group_free(&chosen);
    host.Group_free(&all);
    return finish_making(comm, code, handle, result);
}

static shmcoll_status revoke_everywhere(shmcoll_comm *comm)
{
    return status_of_host(host.Comm_revoke(transport_of(comm)->signal));
}

/* ULFM reports the deaths that it meets as an error, and still agrees. */
static shmcoll_status agree_over(MPI_Comm handle, uint32_t *flag)
{
    MPI_Request request;
    const int code = host.Comm_iagree(handle, (int *)flag, &request);
    const shmcoll_status status = status_of_host(code ? code : await_host(&request, nullptr));
    return status == SHMCOLL_ERR_PROC_FAILED ? SHMCOLL_SUCCESS : status;
}

static shmcoll_status agree(shmcoll_comm *comm, uint32_t *flag)
{
    comm_status(comm); /* a rank that still waits for us in a broken call must get here too */
    return agree_over(ranks_of(comm), flag);
}

static shmcoll_status shrink_host(MPI_Comm handle, MPI_Comm *survivors)
{
    TRY(status_of_host(host.Comm_shrink(handle, survivors)));
    return status_of_host(host.Comm_set_errhandler(*survivors, MPI_ERRORS_RETURN));
}

/* Marks the ranks of `comm` that are in `group`, or those that are not. */
static void mark(const shmcoll_comm *comm, MPI_Group group, bool inside, uint64_t *bitmap)
{
    MPI_Group all;
    host.Comm_group(ranks_of(comm), &all);
    int *places = translate_ranks(all, comm->size, group);
    for (int rank = 0; rank < comm->size; rank++)
        if ((places[rank] != MPI_UNDEFINED) == inside)
            bitmap_add(bitmap, (size_t)rank);
    free(places);
    host.Group_free(&all);
    host.Group_free(&group);
}

static shmcoll_status mark_known_failed(shmcoll_comm *comm, uint64_t *failed)
{
    MPI_Group group;
    host_progress();
    TRY(status_of_host(host.Comm_get_failed(ranks_of(comm), &group)));
    mark(comm, group, true, failed);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status mark_agreed_failed(shmcoll_comm *comm, uint64_t *failed)
{
    MPI_Comm survivors;
    MPI_Group group;
    TRY(agree(comm, &(uint32_t){}));
    TRY(shrink_host(ranks_of(comm), &survivors));
    host.Comm_group(survivors, &group);
    mark(comm, group, false, failed);
    host.Comm_free(&survivors);
    return SHMCOLL_SUCCESS;
}

/* A death while the survivors connect fails only some of them, so they vote, and all try again. */
static shmcoll_status shrink(shmcoll_comm *comm, shmcoll_comm **result)
{
    enum { CONNECTED = 1, HAS_MEMORY = 2, ATTEMPTS = 64 };
    TRY(agree(comm, &(uint32_t){}));
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        MPI_Comm survivors;
        TRY(shrink_host(ranks_of(comm), &survivors));
        shmcoll_comm *fresh;
        const shmcoll_status own = adopt(survivors, &fresh);
        uint32_t votes = (own ? 0 : CONNECTED) | (own == SHMCOLL_ERR_MEMORY ? 0 : HAS_MEMORY);
        const shmcoll_status status = agree_over(survivors, &votes);
        if (!host_has_spoilt(survivors))
            host.Comm_free(&survivors);
        if (!status && votes & CONNECTED) {
            *result = fresh;
            return SHMCOLL_SUCCESS;
        }
        shmcoll_comm_free(&fresh);
        TRY(status);
        if (!(votes & HAS_MEMORY))
            return fail(SHMCOLL_ERR_MEMORY, "a survivor has no room for another communicator");
    }
    return fail(SHMCOLL_ERR_SYSTEM, "the survivors could not connect in %d attempts", ATTEMPTS);
}

const struct recovery_calls recovery_calls = {
    .split = split,
    .create = create,
    .revoke = revoke_everywhere,
    .agree = agree,
    .mark_known_failed = mark_known_failed,
    .mark_agreed_failed = mark_agreed_failed,
    .shrink = shrink,
};
