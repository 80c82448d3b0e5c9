/* Runs an MPI collective through shared memory, or returns DECLINED. */
#pragma once

#include "mpi/interpose/report.h"
#include "mpi/interpose/twins.h"
#include "mpi/types/datatypes.h"

static inline uintptr_t mpi_type_at(const void *types, int index)
{
    return (uintptr_t)((const MPI_Datatype *)types)[index];
}

static const struct binding mpi_binding = { MPI_IN_PLACE, datatype_shape, mpi_type_at,
                                            datatype_bind_op, false };

int decline(const shmcoll_comm *comm, enum collective kind, enum form form, enum outcome outcome);
/* For a communicator that only the host knows. */
int decline_on(MPI_Comm handle, enum collective kind, enum form form, enum outcome outcome);
/* For a call that op_prepare did not take, or that only the host can reduce. */
COLD int reject(shmcoll_comm *comm, enum collective kind, enum form form, shmcoll_status status,
                uintptr_t op, uintptr_t type);
COLD shmcoll_status refuse_alias(void);
/* What the settings say of a prepared call. */
enum outcome screen(const shmcoll_comm *comm, const struct op *op);
int run_attentively(shmcoll_comm *comm, struct op *op);
/* Keeps the call's datatypes and operation alive while it runs. */
int run_pinned(shmcoll_comm *comm, struct op *op, uintptr_t handle, uintptr_t type);
int start_alone(enum collective kind, const struct call *call, MPI_Request *handle, bool profiled);
/* `request` is the host's own for the call. It stays that if we decline. */
int dispatch_persistent(enum collective kind, const struct call *call, MPI_Comm handle,
                        MPI_Request *request);

void count_neighbours(MPI_Comm handle, int topology, int rank, int *sources, int *targets);
/* Reads the communicator's graph. Returns `comm`, or an outcome if the host must take the call. */
COLD void *learn_neighbourhood(shmcoll_comm *comm, MPI_Comm handle);

INLINE shmcoll_comm *comm_of(MPI_Comm handle, enum collective kind, enum form form)
{
    shmcoll_comm *comm = map_get(&comm_map, (uintptr_t)handle);
    if (unlikely(is_outcome(comm)))
        comm = comm_resolve(handle, form);
    return is_neighbourly(kind) && !is_outcome(comm) && unlikely(!comm->team->neighbourhood)
               ? learn_neighbourhood(comm, handle)
               : comm;
}

INLINE bool is_alias(const shmcoll_comm *comm, enum collective kind, const struct call *call,
                     const struct op *op)
{
    if (kind == BARRIER || kind == BCAST || is_neighbourly(kind))
        return false;
    if (is_reduction(kind))
        return unlikely(call->send.base == call->recv.base) && op->in_place && call->recv.base &&
               op->bytes;
    if (is_alltoall(kind))
        return unlikely(call->send.base == call->recv.base) && call->send.base &&
               call->send.type == call->recv.type && call->send.types == call->recv.types &&
               call->send.counts.values == call->recv.counts.values && op->recv.total;
    if (op->in_place || (collective_has_root(kind) && comm->rank != op->root))
        return false;
    const struct view sent = block_of(&op->send, comm->rank);
    return unlikely(sent.base == block_of(&op->recv, comm->rank).base) && sent.bytes &&
           call->send.type == call->recv.type && call->send.base;
}

/* It may occur on one rank only, so we let it pass where the host does. */
INLINE shmcoll_status check_aliases(const shmcoll_comm *comm, enum collective kind,
                                    const struct call *call, const struct op *op)
{
    if (likely(!is_alias(comm, kind, call, op)))
        return SHMCOLL_SUCCESS;
    const bool is_long_sum = (kind == ALLREDUCE || kind == REDUCE) && call->recv.count > 1;
    return interposer.aliasing == ALL_REJECT_ALIASES ||
                   (interposer.aliasing == REDUCTIONS_REJECT_ALIASES && is_long_sum)
               ? refuse_alias()
               : SHMCOLL_SUCCESS;
}

/* Hosts return from these at once, and some programs make them on only some ranks. */
INLINE bool is_empty(enum collective kind, const struct op *op)
{
    return (kind == BCAST || is_reduction(kind)) && unlikely(op->bytes == 0);
}

/* Programs reduce a struct as so many bytes, and expect their function to get it in one piece. */
INLINE bool needs_whole_buffer(enum collective kind, const struct op *op)
{
    return is_reduction(kind) && unlikely(!op->reducer.kernel) && op->reducer.unit == 1 &&
           op->bytes >= min_size(2 * KIB, op->team->slice_from);
}

INLINE int run_prepared(shmcoll_comm *comm, struct op *op, enum collective kind)
{
    if (is_empty(kind, op))
        return MPI_SUCCESS;
    if (unlikely(comm == interposer.alone)) /* threads share it, so it keeps no state */
        return alone_step(op), MPI_SUCCESS;
    const shmcoll_status status = comm_run(comm, op, kind);
    if (unlikely(comm_channel(comm)->calls % CALLS_A_PROGRESS == 0))
        host_progress();
    return unlikely(status) ? raise_status(comm, status) : MPI_SUCCESS;
}

INLINE int run_screened(shmcoll_comm *comm, struct op *op, enum collective kind)
{
    return unlikely(interposer.attentive) ? run_attentively(comm, op)
                                          : run_prepared(comm, op, kind);
}

INLINE int dispatch_blocking(enum collective kind, const struct call *call, MPI_Comm handle)
{
    shmcoll_comm *comm = comm_of(handle, kind, BLOCKING);
    if (unlikely(is_outcome(comm)))
        return decline_on(handle, kind, BLOCKING, (enum outcome)(uintptr_t)comm);
    struct op op;
    struct view own[2];
    struct view_store views = { own, LENGTH(own) };
    shmcoll_status status =
        op_prepare(&op, kind, call, comm, &mpi_binding, comm->size == 1 ? &views : &comm->views);
    if (unlikely(status || (status = check_aliases(comm, kind, call, &op)) ||
                 needs_whole_buffer(kind, &op)))
        return reject(comm, kind, BLOCKING, status, call->op, call->recv.type);
    if ((op_may_have_shapes(&op, kind) || (is_reduction(kind) && unlikely(!op.reducer.kernel))) &&
        unlikely(host.has_threads))
        return run_pinned(comm, &op, call->op, call->recv.type);
    return run_screened(comm, &op, kind);
}

/* The background thread must be able to finish a request, and it may not call a user's function. */
INLINE enum outcome screen_request(const shmcoll_comm *comm, enum collective kind,
                                   const struct op *op)
{
    if (is_reduction(kind) && unlikely(!op->reducer.kernel))
        return USER_OP_IN_BACKGROUND;
    if (unlikely(!twins_can_serve(comm)))
        return NO_PROGRESS_HOOK;
    return unlikely(interposer.attentive) ? screen(comm, op) : ACCELERATED;
}

INLINE bool fortran_writes_into_request(enum collective kind, bool profiled)
{
#ifdef OPEN_MPI
    return is_irregular(kind) && profiled;
#else
    return (void)kind, (void)profiled, false;
#endif
}

INLINE int start_request(enum collective kind, const struct call *call, shmcoll_comm *comm,
                         MPI_Request *handle, bool profiled)
{
    shmcoll_request *request;
    shmcoll_status status = request_prepare(&request, kind, call, comm, &mpi_binding);
    if (likely(!status) && unlikely(status = check_aliases(comm, kind, call, &request->op)))
        request_release(request);
    if (unlikely(status))
        return reject(comm, kind, NONBLOCKING, status, call->op, call->recv.type);
    const enum outcome outcome = screen_request(comm, kind, &request->op);
    if (unlikely(outcome != ACCELERATED)) {
        request_release(request);
        return decline(comm, kind, NONBLOCKING, outcome);
    }
    if (unlikely(interposer.attentive))
        report_count((struct call_record){ kind, NONBLOCKING, outcome, seat_in(comm),
                                           .bytes = request->op.bytes });
    request_start(request, kind);
    twin_publish(request, handle, fortran_writes_into_request(kind, profiled));
    return MPI_SUCCESS;
}

INLINE int dispatch_nonblocking(enum collective kind, const struct call *call, MPI_Comm handle,
                                MPI_Request *request, bool profiled)
{
    shmcoll_comm *comm = comm_of(handle, kind, NONBLOCKING);
    if (unlikely(is_outcome(comm) || !request))
        return decline_on(handle, kind, NONBLOCKING,
                          request ? (enum outcome)(uintptr_t)comm : UNSUPPORTED_ARGUMENT);
    if (unlikely(comm == interposer.alone)) {
        const struct call copy = *call; /* so that the common path never stores the arguments */
        return start_alone(kind, &copy, request, profiled);
    }
    return start_request(kind, call, comm, request, profiled);
}
