/* Works out counts from the sizes of buffers, and refuses those that do not fit together. */
#include "call.h"

#include <stdarg.h>

static bool refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(argument_error, format, arguments);
    va_end(arguments);
    return false;
}

static size_t bytes_of(const struct operand *operand, Py_ssize_t index)
{
    return (size_t)operand->each[index].view.len;
}

static bool take_one(struct side *side, const struct operand *operand, const char *name)
{
    if (operand->is_list || !operand->count) {
        PyErr_Format(PyExc_TypeError, "%s must be one array, tensor or buffer", name);
        return false;
    }
    side->base = operand->only.view.buf;
    return true;
}

static bool take_numbers(struct call *call, struct side *side)
{
    const size_t ranks = (size_t)call->comm->size;
    if (!call->numbers && !(call->numbers = PyMem_Calloc(4 * ranks, sizeof(size_t))))
        return PyErr_NoMemory();
    side->counts = call->numbers + (side == &call->recv ? 2 * ranks : 0);
    side->starts = side->counts + ranks;
    return true;
}

/* A block for each rank: a list's buffers, or equal parts of one. */
static bool take_blocks(struct call *call, struct side *side, const struct operand *operand,
                        const char *name, bool listed)
{
    const int ranks = call->comm->size;
    if (operand->is_list && operand->count != ranks)
        return refuse("%s lists %zd buffers for %d ranks", name, operand->count, ranks);
    if (!operand->is_list && !take_one(side, operand, name))
        return false;
    const size_t part = bytes_of(operand, 0) / (size_t)ranks;
    if (!operand->is_list &&
        bytes_of(operand, 0) % ((size_t)ranks * shmcoll_type_size(operand->only.type)))
        return refuse("the %zu bytes of %s do not make %d equal blocks", bytes_of(operand, 0), name,
                      ranks);
    call->count = part;
    if (!listed)
        return true;
    if (!take_numbers(call, side))
        return false;
    for (int rank = 0; rank < ranks; rank++) {
        const char *start = operand->is_list ? operand->each[rank].view.buf : nullptr;
        side->base = side->base ? side->base : (char *)start;
        side->counts[rank] = operand->is_list ? bytes_of(operand, rank) : part;
        side->starts[rank] =
            operand->is_list ? (uintptr_t)start - (uintptr_t)side->base : (size_t)rank * part;
    }
    return true;
}

static size_t own_bytes(const struct call *call, const struct side *side, size_t unlisted)
{
    return side->counts ? side->counts[call->comm->rank] : unlisted;
}

static uintptr_t own_start(const struct call *call, const struct side *side, size_t stride)
{
    return (uintptr_t)side->base +
           (side->starts ? side->starts[call->comm->rank] : (size_t)call->comm->rank * stride);
}

static bool check_own_block(size_t sent, size_t received)
{
    return sent == received ||
           refuse("this rank's block has %zu bytes in data but %zu in out", sent, received);
}

/* Only a rank's own block may lie in both, at `shared`. */
static bool check_pairs(const struct call *call, uintptr_t shared)
{
    for (const struct buffer *from = call->data->each; from < call->data->each + call->data->count;
         from++)
        for (const struct buffer *to = call->out->each; to < call->out->each + call->out->count;
             to++) {
            const uintptr_t a = (uintptr_t)from->view.buf, b = (uintptr_t)to->view.buf;
            if (!from->view.len || !to->view.len)
                continue;
            if (from->type != to->type)
                return refuse("data is of %s but out of %s", shmcoll_type_name(from->type),
                              shmcoll_type_name(to->type));
            if (a < b + (size_t)to->view.len && b < a + (size_t)from->view.len &&
                Py_MAX(a, b) != shared) {
                PyErr_SetString(layout_error, "data and out overlap");
                return false;
            }
        }
    return true;
}

/* Gather, scatter and allgather. Only the root knows if it has a list, so those with one use v
 * forms. */
static bool plan_fan(struct call *call)
{
    const bool scatters = call->kind == SCATTER, rooted = call->kind != ALLGATHER;
    struct side *one = scatters ? &call->recv : &call->send,
                *all = scatters ? &call->send : &call->recv;
    const struct operand *own = scatters ? call->out : call->data,
                         *blocks = scatters ? call->data : call->out;
    if (!take_one(one, own, scatters ? "out" : "data"))
        return false;
    if (!rooted || call->peer == call->comm->rank) {
        if (!take_blocks(call, all, blocks, scatters ? "data" : "out", rooted || blocks->is_list))
            return false;
        const size_t block = own_bytes(call, all, call->count);
        const bool is_own = own_start(call, all, call->count) == (uintptr_t)one->base;
        if (!check_own_block(scatters ? block : bytes_of(own, 0),
                             scatters ? bytes_of(own, 0) : block) ||
            !check_pairs(call, is_own ? (uintptr_t)one->base : 0))
            return false;
    }
    call->count = bytes_of(own, 0);
    return true;
}

static bool plan_alltoall(struct call *call)
{
    const bool listed = call->data->is_list || call->out->is_list;
    if (!take_blocks(call, &call->send, call->data, "data", listed))
        return false;
    const size_t sent = own_bytes(call, &call->send, call->count);
    if (!take_blocks(call, &call->recv, call->out, "out", listed) ||
        !check_own_block(sent, own_bytes(call, &call->recv, call->count)))
        return false;
    const bool in_place = !listed && call->send.base == call->recv.base;
    if (in_place)
        call->send.base = SHMCOLL_IN_PLACE;
    return check_pairs(call, in_place ? (uintptr_t)call->recv.base : 0);
}

/* Reads reduce_scatter's counts, or makes equal ones. Leaves this rank's in call->count. */
static bool split_operand(struct call *call, size_t *start)
{
    const size_t ranks = (size_t)call->comm->size, rank = (size_t)call->comm->rank,
                 whole = call->count;
    if (!call->counts || call->counts == Py_None) {
        call->count = whole / ranks;
        *start = rank * call->count;
        return whole % ranks == 0 ||
               refuse("the %zu elements of data do not make %zu equal blocks", whole, ranks);
    }
    PyObject *counts = PySequence_Tuple(call->counts);
    if (!counts)
        return false;
    bool read = (size_t)PyTuple_GET_SIZE(counts) == ranks
                    ? take_numbers(call, &call->recv)
                    : refuse("there are %zd counts for %zu ranks", PyTuple_GET_SIZE(counts), ranks);
    size_t total = 0;
    for (size_t i = 0; read && i < ranks; i++) {
        const size_t count = (size_t)PyNumber_AsSsize_t(PyTuple_GET_ITEM(counts, i), nullptr);
        read = !PyErr_Occurred();
        if (i == rank)
            *start = total, call->count = count;
        total += call->recv.counts[i] = Py_MIN(count, whole + 1);
    }
    Py_DECREF(counts);
    return read &&
           (total == whole || refuse("counts do not add up to the %zu elements of data", whole));
}

/* As NumPy and PyTorch have it. */
static const shmcoll_op *op_for_bools(const shmcoll_op *op)
{
    if (op == SHMCOLL_SUM || op == SHMCOLL_MAX || op == SHMCOLL_BOR)
        return SHMCOLL_LOR;
    if (op == SHMCOLL_PROD || op == SHMCOLL_MIN || op == SHMCOLL_BAND)
        return SHMCOLL_LAND;
    return op == SHMCOLL_BXOR ? SHMCOLL_LXOR : op;
}

static bool plan_reduction(struct call *call)
{
    if (!take_one(&call->send, call->data, "data"))
        return false;
    call->type = call->data->only.type;
    const size_t unit = shmcoll_type_size(call->type);
    size_t start = 0;
    call->count = bytes_of(call->data, 0) / unit;
    if (call->type == SHMCOLL_BOOL)
        call->op = op_for_bools(call->op);
    if (call->type == SHMCOLL_BYTE)
        return refuse("data has a type that can be moved but not reduced");
    if (call->kind == REDUCE && call->peer != call->comm->rank)
        return true;
    if (call->kind != REDUCE_SCATTER && !call->out->count && !call->out->is_list) {
        call->recv.base = call->send.base;
        call->send.base = SHMCOLL_IN_PLACE;
        return true;
    }
    if (!take_one(&call->recv, call->out, "out") ||
        (call->kind == REDUCE_SCATTER && !split_operand(call, &start)))
        return false;
    const bool is_own = (uintptr_t)call->send.base + start * unit == (uintptr_t)call->recv.base;
    return check_pairs(call, is_own ? (uintptr_t)call->recv.base : 0) &&
           check_own_block(call->count * unit, bytes_of(call->out, 0));
}

bool call_plan(struct call *call)
{
    call->type = SHMCOLL_BYTE;
    switch (call->kind) {
    case BARRIER: return true;
    case BCAST:
    case SEND:
    case RECV: {
        const struct operand *only = call->kind == RECV ? call->out : call->data;
        if (!take_one(&call->recv, only, call->kind == RECV ? "out" : "data"))
            return false;
        call->count = bytes_of(only, 0);
        return true;
    }
    case GATHER:
    case SCATTER:
    case ALLGATHER: return plan_fan(call);
    case ALLTOALL: return plan_alltoall(call);
    default: return plan_reduction(call);
    }
}
