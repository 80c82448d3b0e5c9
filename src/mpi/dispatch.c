#include "mpi/dispatch.h"
#include "base/tuning.h"

static pthread_mutex_t alone_lock = PTHREAD_MUTEX_INITIALIZER;

int decline(enum collective kind, enum form form, enum outcome outcome)
{
    if (interposer.attentive || outcome == NOT_INITIALISED)
        report_count((struct call_record){ kind, form, outcome, 0, 0, NOBODY });
    return DECLINED;
}

/* An erroneous call goes to the host, unless the other ranks cannot know and would wait for us. */
int reject(shmcoll_comm *comm, enum collective kind, enum form form, shmcoll_status status)
{
    const bool only_we_know =
        status == SHMCOLL_ERR_MEMORY ||
        (status == SHMCOLL_ERR_MISMATCH && kind != ALLGATHER && kind != ALLTOALL);
    if (!only_we_know || comm == interposer.alone)
        return decline(kind, form, UNSUPPORTED_ARGUMENT);
    comm_drain(comm);
    channel_break(comm_channel(comm), status);
    return raise_status(comm, comm_status(comm));
}

enum outcome screen(const struct op *op)
{
    const struct settings *settings = interposer.job->settings;
    if (settings->value[SET_DISABLE] >> op->kind & 1)
        return DISABLED;
    return settings->host_sizes[op->kind] >> size_class(op->bytes) & 1 ? TUNED_OFF : ACCELERATED;
}

int run_attentively(shmcoll_comm *comm, struct op *op)
{
    const uint64_t *setting = interposer.job->settings->value;
    struct call_record record = { op->kind, BLOCKING, screen(op), op->bytes, 0, NOBODY };
    if (record.outcome != ACCELERATED)
        return decline(op->kind, BLOCKING, record.outcome);
    const bool in_full = setting[SET_REPORT] == REPORT_FULL && comm != interposer.alone;
    struct channel *channel = comm_channel(comm);
    if (in_full) {
        comm_drain(comm);
        channel->awaited_writer = NOBODY;
        record.nanoseconds = clock_now();
    }
    const int code =
        setting[SET_VERIFY] ? verify_begin(comm, op) : run_prepared(comm, op, op->kind);
    if (in_full) {
        record.nanoseconds = clock_now() - record.nanoseconds;
        if (channel->awaited_writer != NOBODY)
            record.last_rank = peer_member(channel, channel->awaited_writer);
    }
    report_count(record);
    return code;
}

int start_alone(enum collective kind, const struct call *call, MPI_Request *handle)
{
    pthread_mutex_lock(&alone_lock);
    const int code = start_request(kind, call, interposer.alone, handle);
    pthread_mutex_unlock(&alone_lock);
    return code;
}

static int persist(enum collective kind, const struct call *call, shmcoll_comm *comm,
                   MPI_Request *handle)
{
    struct op op;
    shmcoll_status status = call_check(kind, call, comm, &mpi_binding, &op);
    if (status)
        return reject(comm, kind, PERSISTENT, status);
    const enum outcome outcome = screen_request(kind, call, &op);
    if (outcome != ACCELERATED)
        return decline(kind, PERSISTENT, outcome);
    shmcoll_comm *own;
    shmcoll_request *request;
    status = shmcoll_comm_dup(comm, &own);
    if (status == SHMCOLL_ERR_MEMORY)
        return decline(kind, PERSISTENT, MEMORY_CAP);
    if (!status)
        status = request_prepare_persistent(&request, kind, call, comm, own, &mpi_binding);
    return status ? raise_status(comm, status) : request_publish(request, handle);
}

int dispatch_persistent(enum collective kind, const struct call *call, MPI_Comm handle,
                        MPI_Request *request)
{
    shmcoll_comm *comm = comm_of(handle, PERSISTENT);
    if (interposer.binding_writes_requests && is_irregular(kind))
        request = NULL;
    if (is_outcome(comm) || !request)
        return decline(kind, PERSISTENT,
                       request ? (enum outcome)(uintptr_t)comm : UNSUPPORTED_ARGUMENT);
    if (comm->network)
        return decline(kind, PERSISTENT, SEVERAL_NODES);
    if (comm != interposer.alone)
        return persist(kind, call, comm, request);
    pthread_mutex_lock(&alone_lock);
    const int code = persist(kind, call, comm, request);
    pthread_mutex_unlock(&alone_lock);
    return code;
}
