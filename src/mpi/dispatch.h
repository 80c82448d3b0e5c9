/* Runs an MPI collective through shared memory, or returns DECLINED. */
#pragma once

#include "mpi/datatypes.h"
#include "mpi/interposer.h"

static inline uintptr_t mpi_type_at(const void *types, int index)
{
    return (uintptr_t)((const MPI_Datatype *)types)[index];
}

static const struct binding mpi_binding = { MPI_IN_PLACE, datatype_shape, mpi_type_at,
                                            datatype_bind_op };

int decline(enum collective kind, enum form form, enum outcome outcome);
/* For a call that op_prepare did not take. */
COLD int reject(shmcoll_comm *comm, enum collective kind, enum form form, shmcoll_status status);
/* What the settings say of a prepared call. */
enum outcome screen(const struct op *op);
int run_attentively(shmcoll_comm *comm, struct op *op);
int start_alone(enum collective kind, const struct call *call, MPI_Request *handle);
int dispatch_persistent(enum collective kind, const struct call *call, MPI_Comm handle,
                        MPI_Request *request);

INLINE shmcoll_comm *comm_of(MPI_Comm handle, enum form form)
{
    shmcoll_comm *comm = map_get(&comm_map, (uintptr_t)handle);
    return likely(!is_outcome(comm)) ? comm : comm_resolve(handle, form);
}

/* Where the host lets it pass, it may occur on one rank only, so then we let it pass too. */
INLINE bool is_rejected_alias(enum collective kind, const struct call *call, const struct op *op)
{
    return (kind == ALLREDUCE || kind == REDUCE) && unlikely(call->send.base == call->recv.base) &&
           op->in_place && call->recv.base && call->recv.count > 1 && interposer.rejects_aliasing;
}

/* Programs reduce a struct as so many bytes, and expect their function to get it in one piece. */
INLINE bool needs_whole_buffer(enum collective kind, const struct op *op)
{
    return is_reduction(kind) && unlikely(!op->reducer.kernel) && op->reducer.unit == 1 &&
           op->bytes >= min_size(2 * KIB, op->team->slice_from);
}

INLINE int run_prepared(shmcoll_comm *comm, struct op *op, enum collective kind)
{
    if (unlikely(comm == interposer.alone)) /* threads share it, so it keeps no state */
        return alone_step(op), MPI_SUCCESS;
    const shmcoll_status status = comm_run(comm, op, kind);
    if (unlikely(comm_channel(comm)->calls % CALLS_A_PROGRESS == 0))
        host_progress();
    return unlikely(status) ? raise_status(comm, status) : MPI_SUCCESS;
}

INLINE int dispatch_blocking(enum collective kind, const struct call *call, MPI_Comm handle)
{
    shmcoll_comm *comm = comm_of(handle, BLOCKING);
    if (unlikely(is_outcome(comm)))
        return decline(kind, BLOCKING, (enum outcome)(uintptr_t)comm);
    if (!network_handles(kind) && unlikely(comm->network))
        return decline(kind, BLOCKING, SEVERAL_NODES);
    struct op op;
    struct view own[2], *views = own;
    const shmcoll_status status =
        op_prepare(&op, kind, call, comm, &mpi_binding, comm->size == 1 ? &views : &comm->views);
    if (unlikely(status || is_rejected_alias(kind, call, &op) || needs_whole_buffer(kind, &op)))
        return reject(comm, kind, BLOCKING, status);
    return unlikely(interposer.attentive) ? run_attentively(comm, &op)
                                          : run_prepared(comm, &op, kind);
}

/* The background thread must be able to finish a request, and it may not call a user's function. */
INLINE enum outcome screen_request(enum collective kind, const struct call *call,
                                   const struct op *op)
{
    if (is_reduction(kind) && unlikely(!op->reducer.kernel))
        return USER_OP_IN_BACKGROUND;
    if (is_rejected_alias(kind, call, op))
        return UNSUPPORTED_ARGUMENT;
    return unlikely(interposer.attentive) ? screen(op) : ACCELERATED;
}

INLINE int start_request(enum collective kind, const struct call *call, shmcoll_comm *comm,
                         MPI_Request *handle)
{
    shmcoll_request *request;
    const shmcoll_status status = request_prepare(&request, kind, call, comm, &mpi_binding);
    if (unlikely(status))
        return reject(comm, kind, NONBLOCKING, status);
    const enum outcome outcome = screen_request(kind, call, &request->op);
    if (unlikely(outcome != ACCELERATED)) {
        request_release(request);
        return decline(kind, NONBLOCKING, outcome);
    }
    const int code = request_publish(request, handle);
    if (likely(code == MPI_SUCCESS))
        request_start(request, kind);
    return code;
}

INLINE int dispatch_nonblocking(enum collective kind, const struct call *call, MPI_Comm handle,
                                MPI_Request *request)
{
    shmcoll_comm *comm = comm_of(handle, NONBLOCKING);
    if (unlikely(is_outcome(comm) || !request))
        return decline(kind, NONBLOCKING,
                       request ? (enum outcome)(uintptr_t)comm : UNSUPPORTED_ARGUMENT);
    if (unlikely(comm->network)) /* the background thread could not drive the leaders' MPI calls */
        return decline(kind, NONBLOCKING, SEVERAL_NODES);
    if (unlikely(comm == interposer.alone)) {
        const struct call copy = *call; /* so that the common path never stores the arguments */
        return start_alone(kind, &copy, request);
    }
    return start_request(kind, call, comm, request);
}
