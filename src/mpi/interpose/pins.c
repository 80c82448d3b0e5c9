/* Another thread may free a datatype or an operation while a blocking call is using it. */
#include "mpi/interpose/dispatch.h"

struct pinned_op {
    struct pinned_op *next;
    MPI_Op op;
    bool freed; /* by the program, so the last call that uses it tells the host */
};

static struct pinned_op *pinned;
static pthread_mutex_t pinning = PTHREAD_MUTEX_INITIALIZER;

static bool defer_free(MPI_Op op)
{
    struct pinned_op *user = pinned;
    while (user && user->op != op)
        user = user->next;
    if (user)
        user->freed = true;
    return user;
}

static void unpin_op(struct pinned_op *own)
{
    pthread_mutex_lock(&pinning);
    struct pinned_op **link = &pinned;
    while (*link != own)
        link = &(*link)->next;
    *link = own->next;
    const bool is_last = own->freed && !defer_free(own->op);
    pthread_mutex_unlock(&pinning);
    if (is_last)
        host.Op_free(&own->op);
}

/* The host does the folding, so its own objects must stay. A receive holds on to its type. */
static int run_pinning_host_objects(shmcoll_comm *comm, struct op *op, MPI_Op handle,
                                    MPI_Datatype type)
{
    const struct shape *shape = op->reducer.user.shape;
    struct pinned_op own = { .op = handle };
    MPI_Request holder = host.null_request;
    pthread_mutex_lock(&pinning);
    own.next = pinned;
    pinned = &own;
    pthread_mutex_unlock(&pinning);
    shape_retain(shape);
    if (shape->counted)
        host.Recv_init(&own, 1, type, 0, 0, interposer.private_self, &holder);
    const int code = run_screened(comm, op, op->kind);
    if (holder != host.null_request)
        host.Request_free(&holder);
    shape_release(shape);
    unpin_op(&own);
    return code;
}

int run_pinned(shmcoll_comm *comm, struct op *op, uintptr_t handle, uintptr_t type)
{
    op_visit_shapes(op, shape_retain);
    const int code = is_reduction(op->kind) && !op->reducer.kernel
                         ? run_pinning_host_objects(comm, op, (MPI_Op)handle, (MPI_Datatype)type)
                         : run_screened(comm, op, op->kind);
    op_visit_shapes(op, shape_release);
    return code;
}

INTERPOSE(Op_free, (MPI_Op * op), (op))
{
    pthread_mutex_lock(&pinning);
    const bool deferred = op && !map_get(&op_map, (uintptr_t)*op) && defer_free(*op);
    pthread_mutex_unlock(&pinning);
    if (!deferred)
        return HOST(Op_free)(op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}
