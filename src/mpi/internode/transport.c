#include "mpi/internode/transport.h"

#include <signal.h>
#include <stdlib.h>

enum { FIRST_TAG = 8 }; /* those below it serve set-up and recovery */
constexpr uint64_t PATIENCE_FOR_DEATHS = 10 * SECOND;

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
    host.Error_string(code, text, &(int){});
    return fail(SHMCOLL_ERR_SYSTEM, "MPI failed between nodes: %s", text);
}

static int count_failed(MPI_Comm handle)
{
    MPI_Group failed;
    int count = 0;
    if (!host.survives_failures || host.Comm_get_failed(handle, &failed))
        return 0;
    host.Group_size(failed, &count);
    host.Group_free(&failed);
    return count;
}

/* We learn of a death long before the host does, and the program is about to ask the host. */
void host_await_deaths(const shmcoll_comm *comm, MPI_Comm handle)
{
    const struct channel *channel = comm_channel(comm);
    int deaths = 0;
    for (int peer = 0; host.survives_failures && peer < channel->size; peer++)
        deaths += member_state(channel->segment, peer_member(channel, peer)) == DEAD;
    if (!deaths && comm_recovery(comm))
        deaths = 1;
    const uint64_t deadline = clock_now() + PATIENCE_FOR_DEATHS;
    while (deaths && count_failed(handle) < deaths && clock_now() < deadline) {
        host_progress();
        sched_yield();
    }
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
    return handle != host.null_comm && (is_revoked(handle) || count_failed(handle));
}

static shmcoll_status check_not_revoked(MPI_Comm handle)
{
    return is_revoked(handle) ? fail(SHMCOLL_ERR_REVOKED, "the communicator was revoked")
                              : SHMCOLL_SUCCESS;
}

shmcoll_status host_find_fault(const shmcoll_comm *comm)
{
    TRY(check_not_revoked((MPI_Comm)(comm->origin ? comm->origin->host : comm->host)));
    if (comm_recovery(comm) && host_has_spoilt(transport_of(comm)->ranks))
        return fail(SHMCOLL_ERR_PROC_FAILED, "a rank on another node failed");
    return SHMCOLL_SUCCESS;
}

static shmcoll_status status_of(const struct mpi_transport *self, int code)
{
    if (code == MPI_SUCCESS)
        return SHMCOLL_SUCCESS;
    TRY(check_not_revoked(self->revocable));
    const shmcoll_status status = status_of_host(code);
    /* A send can find its connection broken before the host has declared the death. */
    return status == SHMCOLL_ERR_SYSTEM && host.survives_failures ? SHMCOLL_ERR_PROC_FAILED
                                                                  : status;
}

static shmcoll_status post(struct transport *transport, const struct message *message,
                           ticket *posted)
{
    const struct mpi_transport *self = (struct mpi_transport *)transport;
    const int count = (int)message->count, tag = FIRST_TAG + message->context;
    MPI_Request request = host.null_request;
    const int code =
        message->direction == RECEIVE
            ? host.Irecv(message->bytes, count, host.byte, message->address, tag, self->ranks,
                         &request)
            : (message->direction == SEND ? host.Isend : host.Issend)(
                  message->bytes, count, host.byte, message->address, tag, self->ranks, &request);
    *posted = (ticket)request;
    return status_of(self, code);
}

static shmcoll_status test(struct transport *transport, ticket *posted, bool *done, size_t *count)
{
    MPI_Request request = (MPI_Request)*posted;
    MPI_Status status;
    int finished = 0, bytes = 0;
    const int code = host.Test(&request, &finished, count ? &status : MPI_STATUS_IGNORE);
    *posted = (ticket)request;
    *done = finished && code == MPI_SUCCESS;
    if (*done && count && host.Get_count(&status, host.byte, &bytes) == MPI_SUCCESS)
        *count = (size_t)bytes;
    return status_of((struct mpi_transport *)transport, code);
}

/* An abandoned one fails at once, and must let go of the caller's buffer. */
static void drop(struct transport *, ticket *posted, bool abandoned)
{
    MPI_Request request = (MPI_Request)*posted;
    if (abandoned)
        host.Wait(&request, MPI_STATUS_IGNORE);
    else if (request != host.null_request)
        host.Request_free(&request);
}

static void do_nothing(int)
{
}

/* Open MPI sends revocations to dead ranks too, and SIGPIPE would kill the sender. */
static void survive_broken_sockets(void)
{
    struct sigaction present;
    const struct sigaction harmless = { .sa_handler = do_nothing, .sa_flags = SA_RESTART };
    if (sigaction(SIGPIPE, nullptr, &present) == 0 && present.sa_handler == SIG_DFL)
        sigaction(SIGPIPE, &harmless, nullptr);
}

void host_abandon(const shmcoll_comm *comm)
{
    struct mpi_transport *self = transport_of(comm);
    if (self->transport.is_common) {
        say("%s; ending the job, since this MPI cannot tell the other nodes", shmcoll_last_error());
        host.Abort(host.world, 1);
    }
    if (self->abandoned)
        return;
    self->abandoned = true;
    if (comm_channel(comm)->fault == SHMCOLL_ERR_REVOKED && self->revocable != host.null_comm)
        host.Comm_revoke(self->revocable); /* first, so that other nodes learn the cause */
    host.Comm_revoke(self->ranks);
}

void transport_forget(const shmcoll_comm *comm)
{
    if (comm_recovery(comm))
        transport_of(comm)->revocable = host.null_comm;
}

static void destroy(struct transport *transport)
{
    struct mpi_transport *self = (struct mpi_transport *)transport;
    MPI_Comm comms[] = { self->signal, self->ranks };
    const bool stays = transport->is_common || self->abandoned || host_has_spoilt(self->signal) ||
                       host_has_spoilt(self->ranks);
    for (size_t i = 0; i < LENGTH(comms) && !stays; i++)
        if (comms[i] != host.null_comm)
            host.Comm_free(&comms[i]);
    free(self);
}

static struct mpi_transport *transport_new(bool is_common)
{
    enum { LEAST_TAG_BOUND = 32767 };
    int *bound, found = 0;
    host.Comm_get_attr(host.world, MPI_TAG_UB, &bound, &found);
    const size_t contexts = (size_t)(found ? *bound : LEAST_TAG_BOUND) - FIRST_TAG;
    struct mpi_transport *self = or_abort(malloc(sizeof *self));
    *self = (struct mpi_transport){ { post, test, drop, destroy, 1, contexts, is_common },
                                    is_common ? interposer.private_world : host.null_comm,
                                    host.null_comm,
                                    host.null_comm,
                                    false };
    return self;
}

struct transport *transport_new_common(void)
{
    return &transport_new(true)->transport;
}

/* A split copies none of the program's attributes, as a dup would. */
static bool copy_ranks(MPI_Comm handle, MPI_Comm *result)
{
    MPI_Comm comm;
    return !host.Comm_split(handle, 0, 0, &comm) &&
           !host.Comm_set_errhandler(*result = comm, MPI_ERRORS_RETURN);
}

struct mpi_transport *transport_new_own(MPI_Comm handle, bool direct)
{
    struct mpi_transport *self = transport_new(false);
    survive_broken_sockets();
    if (!copy_ranks(handle, &self->ranks) || (direct && !copy_ranks(handle, &self->signal))) {
        transport_release(&self->transport);
        return nullptr;
    }
    self->revocable = direct ? self->signal : handle;
    return self;
}
