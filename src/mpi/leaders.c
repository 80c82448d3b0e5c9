/* The transport between nodes: an MPI communicator of one lane's leaders. */
#include "mpi/interposer.h"

#include <stdlib.h>

enum { MOST_LIVE = 64 }; /* each takes one of MPICH's 2,048 context ids from the program */
static _Atomic int live;

struct leaders {
    struct transport transport;
    MPI_Comm comm;
    int nodes, pending;
    bool abandoned;
    MPI_Request requests[]; /* a send and a receive for each node */
};

static shmcoll_status status_of(int code)
{
    int class = MPI_ERR_OTHER;
    if (code == MPI_SUCCESS)
        return SHMCOLL_SUCCESS;
    host.Error_class(code, &class);
    if (host_survives_failures() && (class == HOST_PROC_FAILED || class == HOST_REVOKED))
        return fail(SHMCOLL_ERR_PROC_FAILED, "a rank on another node failed");
    return fail(SHMCOLL_ERR_SYSTEM, "MPI failed between nodes with error class %d", class);
}

static bool is_even(const struct ranges *ranges, int nodes)
{
    for (int node = 0; node < nodes; node++)
        if (ranges->bytes[node] != ranges->bytes[0] ||
            ranges->start[node] != node * ranges->bytes[0])
            return false;
    return true;
}

static int start_exchange(struct leaders *leaders, const struct wire_call *call)
{
    const struct ranges *send = &call->send, *recv = &call->recv;
    int code = MPI_SUCCESS;
    for (int node = 0; node < leaders->nodes && !code; node++) {
        if (recv->bytes[node] &&
            !(code = host.Irecv(recv->base + recv->start[node], recv->bytes[node], host.byte, node,
                                0, leaders->comm, &leaders->requests[leaders->pending])))
            leaders->pending++;
        if (send->bytes[node] && !code &&
            !(code = host.Isend(send->base + send->start[node], send->bytes[node], host.byte, node,
                                0, leaders->comm, &leaders->requests[leaders->pending])))
            leaders->pending++;
    }
    return code;
}

/* The host's blocking collectives are its faster ones. */
#define COLLECTIVE(Name, Iname, ...) \
    (may_wait ? host.Name(__VA_ARGS__) : host.Iname(__VA_ARGS__, leaders->requests))

static int start_collective(struct leaders *leaders, const struct wire_call *call, bool may_wait)
{
    const struct ranges *recv = &call->recv;
    MPI_Comm comm = leaders->comm;
    if (call->kind == BARRIER)
        return COLLECTIVE(Barrier, Ibarrier, comm);
    if (call->kind == BCAST)
        return COLLECTIVE(Bcast, Ibcast, recv->base, recv->bytes[0], host.byte, call->root, comm);
    if (is_even(recv, leaders->nodes))
        return COLLECTIVE(Allgather, Iallgather, MPI_IN_PLACE, 0, host.byte, recv->base,
                          recv->bytes[0], host.byte, comm);
    return COLLECTIVE(Allgatherv, Iallgatherv, MPI_IN_PLACE, 0, host.byte, recv->base, recv->bytes,
                      recv->start, host.byte, comm);
}

static shmcoll_status start(struct transport *transport, const struct wire_call *call,
                            bool may_wait)
{
    struct leaders *leaders = (struct leaders *)transport;
    if (call->kind == ALLTOALLV)
        return status_of(start_exchange(leaders, call));
    TRY(status_of(start_collective(leaders, call, may_wait)));
    leaders->pending = !may_wait;
    return SHMCOLL_SUCCESS;
}

static shmcoll_status test(struct transport *transport, bool *done)
{
    struct leaders *leaders = (struct leaders *)transport;
    int finished = 1;
    while (leaders->pending && finished) {
        TRY(status_of(
            host.Test(&leaders->requests[leaders->pending - 1], &finished, MPI_STATUS_IGNORE)));
        leaders->pending -= finished;
    }
    *done = finished;
    return SHMCOLL_SUCCESS;
}

static void abandon(struct transport *transport)
{
    struct leaders *leaders = (struct leaders *)transport;
    if (leaders->abandoned)
        return;
    leaders->abandoned = true;
    if (!host_survives_failures()) {
        say("%s; ending the job, since this MPI cannot tell the other nodes", shmcoll_last_error());
        host.Abort(host.world, 1);
    }
    host.Comm_revoke(leaders->comm);
    while (leaders->pending) /* they fail at once, and must let go of the caller's buffers */
        host.Wait(&leaders->requests[--leaders->pending], MPI_STATUS_IGNORE);
}

static void destroy(struct transport *transport)
{
    host.Comm_free(&((struct leaders *)transport)->comm);
    free(transport);
    live--;
}

bool leaders_have_room(void)
{
    return live < MOST_LIVE;
}

bool leaders_connect(struct network *network, MPI_Comm handle)
{
    MPI_Comm comm;
    if (host.Comm_split(handle, network->lane == NOBODY ? MPI_UNDEFINED : network->lane,
                        network->node, &comm))
        return false;
    if (network->lane == NOBODY)
        return true;
    host.Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    struct leaders *leaders =
        need(malloc(sizeof *leaders + 2 * (size_t)network->nodes * sizeof(MPI_Request)));
    *leaders =
        (struct leaders){ { start, test, abandon, destroy }, comm, network->nodes, 0, false };
    network->transport = &leaders->transport;
    live++;
    return true;
}
