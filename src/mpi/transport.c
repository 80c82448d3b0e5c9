#include "mpi/transport.h"

#include <signal.h>
#include <stdlib.h>

enum { MOST_LIVE = 64 }; /* each takes two of MPICH's 2,048 context ids from the program */
static _Atomic int live;

shmcoll_status status_of_host(int code)
{
    int class = MPI_ERR_OTHER;
    if (code == MPI_SUCCESS)
        return SHMCOLL_SUCCESS;
    host.Error_class(code, &class);
    if (host.survives_failures && (class == HOST_PROC_FAILED || class == HOST_REVOKED))
        return fail(SHMCOLL_ERR_PROC_FAILED, "a rank on another node failed");
    if (class == MPI_ERR_TRUNCATE)
        return fail(SHMCOLL_ERR_MISMATCH, "a rank on another node sent more than this one expects");
    char text[MPI_MAX_ERROR_STRING] = "";
    host.Error_string(code, text, &(int){ 0 });
    return fail(SHMCOLL_ERR_SYSTEM, "MPI failed between nodes: %s", text);
}

static bool has_failed_rank(MPI_Comm handle)
{
    MPI_Group failed;
    int count = 0;
    if (!host.survives_failures || host.Comm_get_failed(handle, &failed))
        return false;
    host.Group_size(failed, &count);
    host.Group_free(&failed);
    return count > 0;
}

static bool is_revoked(MPI_Comm handle)
{
    int revoked = 0;
    if (handle && handle != host.null_comm && host.Comm_is_revoked)
        host.Comm_is_revoked(handle, &revoked);
    return revoked;
}

bool host_has_spoilt(MPI_Comm handle)
{
    return handle != host.null_comm && (is_revoked(handle) || has_failed_rank(handle));
}

/* The MPI communicator whose revocation stands for that of `comm`, or 0. */
static MPI_Comm revocable(const shmcoll_comm *comm)
{
    return (MPI_Comm)(comm->origin ? comm->origin->host : comm->host);
}

static shmcoll_status check_not_revoked(const shmcoll_comm *comm)
{
    return is_revoked(revocable(comm)) ? fail(SHMCOLL_ERR_REVOKED, "the communicator was revoked")
                                       : SHMCOLL_SUCCESS;
}

shmcoll_status host_find_fault(const shmcoll_comm *comm)
{
    TRY(check_not_revoked(comm));
    if (comm->network && host_has_spoilt(transport_of(comm)->ranks))
        return fail(SHMCOLL_ERR_PROC_FAILED, "a rank on another node failed");
    return SHMCOLL_SUCCESS;
}

static shmcoll_status status_of(const struct mpi_transport *self, int code)
{
    if (code == MPI_SUCCESS)
        return SHMCOLL_SUCCESS;
    TRY(check_not_revoked(self->comm));
    const shmcoll_status status = status_of_host(code);
    /* A send can find its connection broken before the host has declared the death. */
    return status == SHMCOLL_ERR_SYSTEM && host.survives_failures ? SHMCOLL_ERR_PROC_FAILED
                                                                  : status;
}

static bool is_even(const struct ranges *ranges, int nodes)
{
    for (int node = 0; node < nodes; node++)
        if (ranges->bytes[node] != ranges->bytes[0] ||
            ranges->start[node] != node * ranges->bytes[0])
            return false;
    return true;
}

static int post_on(struct mpi_transport *self, MPI_Comm comm, struct wire_message message,
                   bool sends)
{
    if (message.count == 0)
        return MPI_SUCCESS;
    MPI_Request *request = &self->posted[self->pending].request;
    const int count = (int)message.count;
    self->posted[self->pending].expected = sends ? MPI_UNDEFINED : count;
    const int code =
        sends ? host.Isend(message.bytes, count, host.byte, message.rank, 0, comm, request)
              : host.Irecv(message.bytes, count, host.byte, message.rank, 0, comm, request);
    self->pending += code == MPI_SUCCESS;
    return code;
}

static int post_range(struct mpi_transport *self, const struct ranges *ranges, int node, bool sends)
{
    const size_t count = (size_t)ranges->bytes[node];
    char *bytes = count ? ranges->base + ranges->start[node] : NULL;
    return post_on(self, self->leaders, (struct wire_message){ node, bytes, count }, sends);
}

static int start_exchange(struct mpi_transport *self, const struct wire_call *call)
{
    int code = MPI_SUCCESS;
    for (int node = 0; node < self->nodes && !code; node++)
        if (!(code = post_range(self, &call->recv, node, false)))
            code = post_range(self, &call->send, node, true);
    return code;
}

/* The host's blocking collectives are its faster ones. */
#define COLLECTIVE(Name, Iname, ...) \
    (blocks ? host.Name(__VA_ARGS__) : host.Iname(__VA_ARGS__, &self->posted->request))

static int start_collective(struct mpi_transport *self, const struct wire_call *call, bool blocks)
{
    const struct ranges *recv = &call->recv;
    MPI_Comm comm = self->leaders;
    if (call->kind == BARRIER)
        return COLLECTIVE(Barrier, Ibarrier, comm);
    if (call->kind == BCAST)
        return COLLECTIVE(Bcast, Ibcast, recv->base, recv->bytes[0], host.byte, call->root, comm);
    if (is_even(recv, self->nodes))
        return COLLECTIVE(Allgather, Iallgather, MPI_IN_PLACE, 0, host.byte, recv->base,
                          recv->bytes[0], host.byte, comm);
    return COLLECTIVE(Allgatherv, Iallgatherv, MPI_IN_PLACE, 0, host.byte, recv->base, recv->bytes,
                      recv->start, host.byte, comm);
}

static shmcoll_status start(struct transport *transport, const struct wire_call *call,
                            bool may_wait)
{
    struct mpi_transport *self = (struct mpi_transport *)transport;
    const bool blocks = may_wait && self->may_block;
    if (call->kind == ALLTOALLV)
        return status_of(self, start_exchange(self, call));
    TRY(status_of(self, start_collective(self, call, blocks)));
    self->posted->expected = MPI_UNDEFINED;
    self->pending = !blocks;
    return SHMCOLL_SUCCESS;
}

static shmcoll_status post(struct transport *transport, struct wire_message message, bool sends)
{
    struct mpi_transport *self = (struct mpi_transport *)transport;
    return status_of(self, post_on(self, self->ranks, message, sends));
}

static shmcoll_status test(struct transport *transport, bool *done)
{
    struct mpi_transport *self = (struct mpi_transport *)transport;
    *done = false;
    while (self->pending) {
        MPI_Status status;
        int finished, count;
        const int expected = self->posted[self->pending - 1].expected;
        TRY(status_of(self,
                      host.Test(&self->posted[self->pending - 1].request, &finished, &status)));
        if (!finished)
            return SHMCOLL_SUCCESS;
        self->pending--;
        if (expected != MPI_UNDEFINED && !host.Get_count(&status, host.byte, &count) &&
            count != expected)
            return fail(SHMCOLL_ERR_MISMATCH,
                        "rank %d expects %d bytes from another node, which sent %d",
                        self->comm->rank, expected, count);
    }
    *done = true;
    return SHMCOLL_SUCCESS;
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* Open MPI sends revocations to dead ranks too, and SIGPIPE would kill the sender. */
static void survive_broken_sockets(void)
{
    struct sigaction present;
    const struct sigaction harmless = { .sa_handler = do_nothing, .sa_flags = SA_RESTART };
    if (sigaction(SIGPIPE, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
        sigaction(SIGPIPE, &harmless, NULL);
}

static void abandon(struct transport *transport)
{
    struct mpi_transport *self = (struct mpi_transport *)transport;
    if (self->abandoned)
        return;
    self->abandoned = true;
    if (!host.survives_failures) {
        say("%s; ending the job, since this MPI cannot tell the other nodes", shmcoll_last_error());
        host.Abort(host.world, 1);
    }
    if (comm_channel(self->comm)->fault == SHMCOLL_ERR_REVOKED && revocable(self->comm))
        host.Comm_revoke(revocable(self->comm)); /* first, so that other nodes learn the cause */
    host.Comm_revoke(self->ranks);
    if (self->leaders != host.null_comm)
        host.Comm_revoke(self->leaders);
    while (self->pending) /* they fail at once, and must let go of the caller's buffers */
        host.Wait(&self->posted[--self->pending].request, MPI_STATUS_IGNORE);
}

static void destroy(struct transport *transport)
{
    struct mpi_transport *self = (struct mpi_transport *)transport;
    MPI_Comm comms[] = { self->signal, self->leaders, self->ranks };
    const bool spoilt =
        self->abandoned || host_has_spoilt(self->signal) || host_has_spoilt(self->ranks);
    for (size_t i = 0; i < LENGTH(comms) && !spoilt; i++)
        if (comms[i] != host.null_comm)
            host.Comm_free(&comms[i]);
    free(self);
    live--;
}

bool transport_has_room(void)
{
    return live < MOST_LIVE;
}

/* A split copies none of the program's attributes, as a dup would. */
static bool split(MPI_Comm handle, int colour, int key, MPI_Comm *result)
{
    MPI_Comm comm;
    if (host.Comm_split(handle, colour, key, &comm))
        return false;
    *result = comm;
    return comm == host.null_comm || !host.Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}

bool transport_connect(const shmcoll_comm *comm, struct network *network, MPI_Comm handle,
                       bool direct)
{
    const size_t requests = max_size(2 * (size_t)network->nodes, WIRE_BATCH);
    struct mpi_transport *self = or_abort(malloc(sizeof *self + requests * sizeof *self->posted));
    /* Inside the host, a leader would neither see a revocation nor advance our requests. */
    *self = (struct mpi_transport){ .transport = { start, post, test, abandon, destroy },
                                    .ranks = host.null_comm,
                                    .leaders = host.null_comm,
                                    .signal = host.null_comm,
                                    .comm = comm,
                                    .nodes = network->nodes,
                                    .may_block = !direct && !host.survives_failures };
    network->transport = &self->transport;
    live++;
    if (host.survives_failures)
        survive_broken_sockets();
    const int lane = network->lane == NOBODY ? MPI_UNDEFINED : network->lane;
    return split(handle, 0, network->rank, &self->ranks) &&
           split(handle, lane, network->node, &self->leaders) &&
           (!direct || !host.survives_failures || split(handle, 0, network->rank, &self->signal));
}
