/* The direct API's collectives, each in its three forms, and its operations. */
#include "comm/call.h"

#include "data/names.h"

#include <stdlib.h>

struct shmcoll_op {
    struct user_op user;
};

INLINE const struct shape *shape_of(uintptr_t type)
{
    if (likely(type >= SHMCOLL_BYTE && type < TYPES))
        return &basic_shapes[type];
    set_error("%ld is not a shmcoll_type", (long)type);
    return nullptr;
}

static uintptr_t type_at(const void *types, int index)
{
    return ((const shmcoll_type *)types)[index];
}

static COLD void refuse_op(uintptr_t op, uintptr_t type)
{
    if (op)
        set_error("%s does not apply to %s", builtin_name((unsigned)op), type_name((unsigned)type));
    else
        set_error("the operation is null");
}

INLINE bool bind_op(struct reducer *reducer, uintptr_t op, uintptr_t type,
                    const struct shape *shape)
{
    if (unlikely(op >= BUILTINS)) {
        struct user_op user = ((const shmcoll_op *)op)->user;
        user.shape = shape;
        reducer_bind_user(reducer, user);
    } else if (unlikely(!reducer_bind(reducer, (enum builtin)op, shape))) {
        refuse_op(op, type);
        return false;
    }
    return true;
}

static const struct binding direct = { SHMCOLL_IN_PLACE, shape_of, type_at, bind_op, true };

static COLD shmcoll_status in_call(enum collective kind, shmcoll_status status)
{
    return fail(status, "%s: %s", collective_name(kind), shmcoll_last_error());
}

INLINE shmcoll_status run(enum collective kind, const struct call *call, shmcoll_comm *comm)
{
    struct op op;
    const shmcoll_status status =
        comm ? op_prepare(&op, kind, call, comm, &direct, &comm->views) : refuse("comm is null");
    return unlikely(status) ? in_call(kind, status) : comm_run(comm, &op, kind);
}

INLINE shmcoll_status start(enum collective kind, const struct call *call, shmcoll_comm *comm,
                            shmcoll_request **request)
{
    const shmcoll_status status = comm && request
                                      ? request_prepare(request, kind, call, comm, &direct)
                                      : refuse("comm or request is null");
    if (unlikely(status))
        return in_call(kind, status);
    request_start(*request, kind);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status persist(enum collective kind, const struct call *call, shmcoll_comm *comm,
                              shmcoll_request **request)
{
    struct op op;
    const shmcoll_status status = comm && request ? call_check(kind, call, comm, &direct, &op)
                                                  : refuse("comm or request is null");
    if (status)
        return in_call(kind, status);
    shmcoll_comm *own;
    TRY(comm_duplicate(comm, &own));
    return request_prepare_persistent(request, kind, call, comm, own, &direct);
}

#define UNWRAP(...) __VA_ARGS__
#define DEFINE(name, kind, parameters, ...) \
    shmcoll_status shmcoll_##name(UNWRAP parameters shmcoll_comm *comm) \
    { \
        return run(kind, &(const struct call){ __VA_ARGS__ }, comm); \
    } \
    shmcoll_status shmcoll_i##name(UNWRAP parameters shmcoll_comm *comm, \
                                   shmcoll_request **request) \
    { \
        return start(kind, &(const struct call){ __VA_ARGS__ }, comm, request); \
    } \
    shmcoll_status shmcoll_##name##_init(UNWRAP parameters shmcoll_comm *comm, \
                                         shmcoll_request **request) \
    { \
        return persist(kind, &(const struct call){ __VA_ARGS__ }, comm, request); \
    }

/* clang-format off */
#define ONE(buffer) { .base = (buffer), .count = (int64_t)count, .type = type }
#define MANY(buffer, sizes, places) \
    { .base = (buffer), .type = type, .counts = NUMBERS(sizes), .displs = NUMBERS(places) }
#define TYPED(side) \
    { .base = (side), .counts = NUMBERS(side##_counts), .displs = NUMBERS(side##_displs), \
      .types = side##_types }
#define PLAIN const void *send, void *recv, size_t count, shmcoll_type type
#define BOTH .send = ONE(send), .recv = ONE(recv)
#define REDUCTION(name, kind) \
    DEFINE(name, kind, (PLAIN, const shmcoll_op *op,), BOTH, .op = (uintptr_t)op)

DEFINE(barrier, BARRIER, (), .root = 0)
DEFINE(bcast, BCAST, (void *buffer, size_t count, shmcoll_type type, int root,),
       .recv = ONE(buffer), .root = root)
DEFINE(gather, GATHER, (PLAIN, int root,), BOTH, .root = root)
DEFINE(gatherv, GATHERV,
       (const void *send, size_t count, void *recv, const size_t *counts, const size_t *displs,
        shmcoll_type type, int root,),
       .send = ONE(send), .recv = MANY(recv, counts, displs), .root = root)
DEFINE(scatter, SCATTER, (PLAIN, int root,), BOTH, .root = root)
DEFINE(scatterv, SCATTERV,
       (const void *send, const size_t *counts, const size_t *displs, void *recv, size_t count,
        shmcoll_type type, int root,),
       .send = MANY(send, counts, displs), .recv = ONE(recv), .root = root)
DEFINE(allgather, ALLGATHER, (PLAIN,), BOTH)
DEFINE(allgatherv, ALLGATHERV,
       (const void *send, size_t count, void *recv, const size_t *counts, const size_t *displs,
        shmcoll_type type,),
       .send = ONE(send), .recv = MANY(recv, counts, displs))
DEFINE(alltoall, ALLTOALL, (PLAIN,), BOTH)
DEFINE(alltoallv, ALLTOALLV,
       (const void *send, const size_t *send_counts, const size_t *send_displs, void *recv,
        const size_t *recv_counts, const size_t *recv_displs, shmcoll_type type,),
       .send = MANY(send, send_counts, send_displs), .recv = MANY(recv, recv_counts, recv_displs))
DEFINE(alltoallw, ALLTOALLW,
       (const void *send, const size_t *send_counts, const size_t *send_displs,
        const shmcoll_type *send_types, void *recv, const size_t *recv_counts,
        const size_t *recv_displs, const shmcoll_type *recv_types,),
       .send = TYPED(send), .recv = TYPED(recv))
DEFINE(reduce, REDUCE, (PLAIN, const shmcoll_op *op, int root,),
       BOTH, .op = (uintptr_t)op, .root = root)
REDUCTION(allreduce, ALLREDUCE)
DEFINE(reduce_scatter, REDUCE_SCATTER,
       (const void *send, void *recv, const size_t *counts, shmcoll_type type,
        const shmcoll_op *op,),
       .send = { .base = send }, .recv = MANY(recv, counts, counts), .op = (uintptr_t)op)
REDUCTION(reduce_scatter_block, REDUCE_SCATTER_BLOCK)
REDUCTION(scan, SCAN)
REDUCTION(exscan, EXSCAN)
/* clang-format on */

shmcoll_status shmcoll_op_create(shmcoll_op_function *function, void *context, size_t width,
                                 unsigned flags, shmcoll_op **op)
{
    REQUIRE(function);
    REQUIRE(op);
    if (width == 0 || width > MIB)
        return refuse("width %zu is not from 1 to %zu", width, MIB);
    if (flags & ~(SHMCOLL_OP_COMMUTATIVE | SHMCOLL_OP_ANY_THREAD))
        return refuse("flags %#x are not all SHMCOLL_OP_ flags", flags);
    if (!(*op = malloc(sizeof **op)))
        return out_of_memory();
    (*op)->user = (struct user_op){
        .function = function, .context = context, .width = width, .flags = flags
    };
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_op_free(shmcoll_op **op)
{
    REQUIRE(op);
    if (*op && (uintptr_t)*op < BUILTINS)
        return refuse("a built-in operation cannot be freed");
    free(*op);
    *op = nullptr;
    return SHMCOLL_SUCCESS;
}
