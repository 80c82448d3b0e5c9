#include "mpi/interpose/dispatch.h"
#include "base/tuning.h"

static pthread_mutex_t alone_lock = PTHREAD_MUTEX_INITIALIZER;

int decline(const shmcoll_comm *comm, enum collective kind, enum form form, enum outcome outcome)
{
    report_count((struct call_record){ kind, form, outcome, .seat = seat_in(comm) });
    return DECLINED;
}

int decline_on(MPI_Comm handle, enum collective kind, enum form form, enum outcome outcome)
{
    int rank = interposer.world_rank, size = 0;
    if (unlikely(outcome == NOT_INITIALISED))
        store_relaxed(&interposer.has_calls_outside_init, true);
    if (likely(!interposer.report))
        return DECLINED;
    if (outcome != NOT_INITIALISED && outcome != UNSUPPORTED_ARGUMENT && handle &&
        handle != host.null_comm && !host.Comm_rank(handle, &rank))
        host.Comm_size(handle, &size);
    const bool is_alone = size == 1 && outcome != INTERCOMMUNICATOR;
    report_count((struct call_record){ kind, form, outcome,
                                       .seat = is_alone ? SEAT_ALONE
                                               : rank   ? SEAT_OTHER
                                                        : SEAT_FIRST });
    return DECLINED;
}

shmcoll_status refuse_alias(void)
{
    return refuse_for(FLAW_BUFFER, "the send buffer is the receive buffer; use MPI_IN_PLACE");
}

/*
 * The host may reduce what we cannot. If it will, the ranks first make sure that all of them are
 * going there, since a rank that went alone would never come back.
 */
static int hand_over_reduction(shmcoll_comm *comm, enum collective kind, enum form form, MPI_Op op,
                               MPI_Datatype type)
{
    char in[1] = "", out[1];
    const int code = host.Allreduce(in, out, 0, type, op, interposer.private_self);
    if (code != MPI_SUCCESS)
        return raise_code(comm, code);
    const shmcoll_status status =
        form == BLOCKING ? comm_meet(comm, signature_of_handing_over(kind)) : SHMCOLL_SUCCESS;
    return status ? raise_status(comm, status) : decline(comm, kind, form, UNSUPPORTED_ARGUMENT);
}

/*
 * A flaw in the arguments is raised as the host would, and the call does not count, so that it may
 * be repeated. The host would have met a wrong length or a shortage only in taking part.
 */
int reject(shmcoll_comm *comm, enum collective kind, enum form form, shmcoll_status status,
           uintptr_t op, uintptr_t type)
{
    static const int classes[] = { [FLAW_OTHER] = MPI_ERR_ARG,
                                   [FLAW_COUNT] = MPI_ERR_COUNT,
                                   [FLAW_BUFFER] = MPI_ERR_BUFFER,
                                   [FLAW_ROOT] = MPI_ERR_ROOT,
                                   [FLAW_TYPE] = MPI_ERR_TYPE };
    if (comm == interposer.alone)
        return decline(comm, kind, form, UNSUPPORTED_ARGUMENT);
    if (status == SHMCOLL_SUCCESS || (status == SHMCOLL_ERR_ARGUMENT && last_flaw() == FLAW_OP))
        return hand_over_reduction(comm, kind, form, (MPI_Op)op, (MPI_Datatype)type);
    set_error("%s: %s", collective_name(kind), shmcoll_last_error());
    if (status == SHMCOLL_ERR_ARGUMENT)
        return raise_code(comm, classes[last_flaw()]);
    comm_skip_call(comm, signature_of(kind, 0, 0));
    comm_status(comm);
    return raise_status(comm, status);
}

enum outcome screen(const shmcoll_comm *comm, const struct op *op)
{
    const struct settings *settings = interposer.job->settings;
    if (settings->value[SET_DISABLE] & BIT(op->kind))
        return DISABLED;
    for (const struct rule *rule = settings->rules; rule < settings->rules + settings->rule_count;
         rule++)
        if (rule_fits(rule, op->kind, comm->size, comm_position(comm).nodes) && !*rule->algorithm &&
            op->bytes >= rule->from && op->bytes <= rule->to)
            return TUNED_OFF;
    return settings->host_sizes[op->kind] >> size_class(op->bytes) & 1 ? TUNED_OFF : ACCELERATED;
}

int run_attentively(shmcoll_comm *comm, struct op *op)
{
    const uint64_t *setting = interposer.job->settings->value;
    struct call_record record = { op->kind, BLOCKING, screen(comm, op), seat_in(comm),
                                  .bytes = op->bytes };
    if (record.outcome != ACCELERATED)
        return decline(comm, op->kind, BLOCKING, record.outcome);
    const bool is_timed =
        interposer.report == REPORT_FULL && comm != interposer.alone && !is_empty(op->kind, op);
    if (is_timed)
        lateness_begin(comm, op, &record);
    const int code =
        setting[SET_VERIFY] ? verify_begin(comm, op) : run_prepared(comm, op, op->kind);
    if (is_timed)
        lateness_end(comm, &record);
    report_count(record);
    report_algorithm(comm, op, BLOCKING);
    return code;
}

int start_alone(enum collective kind, const struct call *call, MPI_Request *handle, bool profiled)
{
    pthread_mutex_lock(&alone_lock);
    const int code = start_request(kind, call, interposer.alone, handle, profiled);
    pthread_mutex_unlock(&alone_lock);
    return code;
}

static int persist(enum collective kind, const struct call *call, shmcoll_comm *comm,
                   MPI_Request handle)
{
    struct op op;
    shmcoll_status status = call_check(kind, call, comm, &mpi_binding, &op);
    if (status)
        return reject(comm, kind, PERSISTENT, status, call->op, call->recv.type);
    const enum outcome outcome = screen_request(comm, kind, &op);
    if (outcome != ACCELERATED)
        return decline(comm, kind, PERSISTENT, outcome);
    shmcoll_comm *own;
    shmcoll_request *request;
    status = comm_duplicate(comm, &own);
    if (status == SHMCOLL_ERR_MEMORY)
        return decline(comm, kind, PERSISTENT, MEMORY_CAP);
    if (status ||
        (status = request_prepare_persistent(&request, kind, call, comm, own, &mpi_binding)))
        return raise_status(comm, status);
    comm_make_forgiving(own, true);
    twin_adopt(request, handle);
    report_count(
        (struct call_record){ kind, PERSISTENT, ACCELERATED, seat_in(comm), .bytes = op.bytes });
    return MPI_SUCCESS;
}

int dispatch_persistent(enum collective kind, const struct call *call, MPI_Comm handle,
                        MPI_Request *request)
{
    shmcoll_comm *comm = comm_of(handle, kind, PERSISTENT);
    if (comm == interposer.alone)
        pthread_mutex_lock(&alone_lock);
    const int code = is_outcome(comm)
                         ? decline_on(handle, kind, PERSISTENT, (enum outcome)(uintptr_t)comm)
                     : twin_of(request) ? MPI_SUCCESS /* a profiler has passed it on to us */
                                        : persist(kind, call, comm, *request);
    if (comm == interposer.alone)
        pthread_mutex_unlock(&alone_lock);
    if (code == MPI_SUCCESS || code == DECLINED)
        return MPI_SUCCESS;
    host.Request_free(request);
    return code;
}
