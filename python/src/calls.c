/* The methods of Comm that move data, each blocking and with an "i" in front. */
#include "call.h"

enum parameter { END, DATA, OUT, OP, ROOT, COUNTS, DESTINATION, SOURCE, TAG, PARAMETERS };
enum { MOST_PARAMETERS = 4 };

struct signature {
    const char *name;
    enum kind kind;
    int required;
    enum parameter parameters[MOST_PARAMETERS + 1];
};

static const char *const names[] = { "",       "data",        "out",    "op", "root",
                                     "counts", "destination", "source", "tag" };

static bool sort_arguments(const struct signature *signature, PyObject *const *arguments,
                           Py_ssize_t positional, PyObject *keywords, PyObject **given)
{
    const Py_ssize_t total = positional + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    for (Py_ssize_t i = 0; i < total; i++) {
        const enum parameter *parameter =
            signature->parameters + (i < positional ? Py_MIN(i, MOST_PARAMETERS) : 0);
        PyObject *keyword = i < positional ? nullptr : PyTuple_GET_ITEM(keywords, i - positional);
        while (keyword && *parameter &&
               PyUnicode_CompareWithASCIIString(keyword, names[*parameter]))
            parameter++;
        if (!*parameter || given[*parameter])
            return keyword ? PyErr_Format(PyExc_TypeError,
                                          "%s() got an unknown or repeated argument %R",
                                          signature->name, keyword)
                           : PyErr_Format(PyExc_TypeError, "%s() got too many arguments",
                                          signature->name);
        given[*parameter] = arguments[i];
    }
    for (int i = 0; i < signature->required; i++)
        if (!given[signature->parameters[i]])
            return PyErr_Format(PyExc_TypeError, "%s() needs %s", signature->name,
                                names[signature->parameters[i]]);
    return true;
}

static bool read_op(PyObject *given, const shmcoll_op **op)
{
    const struct {
        const char *name;
        const shmcoll_op *op;
    } known[] = { { "sum", SHMCOLL_SUM }, { "avg", SHMCOLL_AVG },   { "max", SHMCOLL_MAX },
                  { "min", SHMCOLL_MIN }, { "prod", SHMCOLL_PROD }, { "land", SHMCOLL_LAND },
                  { "lor", SHMCOLL_LOR }, { "lxor", SHMCOLL_LXOR }, { "band", SHMCOLL_BAND },
                  { "bor", SHMCOLL_BOR }, { "bxor", SHMCOLL_BXOR } };
    const char *name = PyUnicode_Check(given) ? PyUnicode_AsUTF8(given) : nullptr;
    for (size_t i = 0; name && i < Py_ARRAY_LENGTH(known); i++)
        if (!PyOS_stricmp(name, known[i].name))
            return (*op = known[i].op);
    return PyErr_Format(
        argument_error,
        "op %R is not one of sum, avg, max, min, prod, land, lor, lxor, band, bor, bxor", given);
}

static bool read_int(PyObject *given, int *number)
{
    return !given || PyArg_Parse(given, "i", number);
}

static bool read_call(struct call *call, PyObject *const *given)
{
    call->op = SHMCOLL_SUM;
    call->peer = call->kind == RECV ? SHMCOLL_ANY : 0;
    call->counts = given[COUNTS];
    if ((given[OP] && !read_op(given[OP], &call->op)) || !read_int(given[ROOT], &call->peer) ||
        !read_int(given[DESTINATION], &call->peer) || !read_int(given[SOURCE], &call->peer) ||
        !read_int(given[TAG], &call->tag))
        return false;
    const bool is_root = call->peer == call->comm->rank,
               lacks_out = !given[OUT] || given[OUT] == Py_None;
    const bool writes_data =
        call->kind == BCAST ? !is_root
        : call->kind == REDUCE
            ? is_root && lacks_out
            : lacks_out && (call->kind == ALLREDUCE || call->kind == SCAN || call->kind == EXSCAN);
    return operand_acquire(call->data, given[DATA], "data", writes_data) &&
           operand_acquire(call->out, given[OUT], "out", true) && call_plan(call);
}

/* It may run without the GIL. With `request`, it only starts the call. */
static shmcoll_status invoke(const struct call *call, struct request *request)
{
#define EITHER(name, ...) \
    (request ? shmcoll_i##name(__VA_ARGS__, &request->handle) : shmcoll_##name(__VA_ARGS__))
    const struct side send = call->send, recv = call->recv;
    const size_t count = call->count;
    const shmcoll_type type = call->type;
    const int peer = call->peer;
    shmcoll_comm *comm = call->comm->handle;
    switch (call->kind) {
    case BARRIER: return EITHER(barrier, comm);
    case BCAST: return EITHER(bcast, recv.base, count, type, peer, comm);
    case GATHER:
        return EITHER(gatherv, send.base, count, recv.base, recv.counts, recv.starts, type, peer,
                      comm);
    case SCATTER:
        return EITHER(scatterv, send.base, send.counts, send.starts, recv.base, count, type, peer,
                      comm);
    case ALLGATHER:
        return recv.counts ? EITHER(allgatherv, send.base, count, recv.base, recv.counts,
                                    recv.starts, type, comm)
                           : EITHER(allgather, send.base, recv.base, count, type, comm);
    case ALLTOALL:
        return recv.counts ? EITHER(alltoallv, send.base, send.counts, send.starts, recv.base,
                                    recv.counts, recv.starts, type, comm)
                           : EITHER(alltoall, send.base, recv.base, count, type, comm);
    case REDUCE: return EITHER(reduce, send.base, recv.base, count, type, call->op, peer, comm);
    case ALLREDUCE: return EITHER(allreduce, send.base, recv.base, count, type, call->op, comm);
    case REDUCE_SCATTER:
        return recv.counts
                   ? EITHER(reduce_scatter, send.base, recv.base, recv.counts, type, call->op, comm)
                   : EITHER(reduce_scatter_block, send.base, recv.base, count, type, call->op,
                            comm);
    case SCAN: return EITHER(scan, send.base, recv.base, count, type, call->op, comm);
    case EXSCAN: return EITHER(exscan, send.base, recv.base, count, type, call->op, comm);
    case SEND:
        return shmcoll_isend(recv.base, count, type, peer, call->tag, comm, &request->handle);
    default:
        request->receives = true;
        return shmcoll_irecv(recv.base, count, type, peer, call->tag, &request->message, comm,
                             &request->handle);
    }
}

static bool run(struct comm *comm, struct call *call, PyObject *const *given,
                struct request *request)
{
    shmcoll_status status = SHMCOLL_ERR_ARGUMENT;
    if (read_call(call, given) && comm_enter(comm)) {
        if (request)
            status = invoke(call, request);
        else
            WAITING_ON(comm, status = invoke(call, nullptr));
        if (status)
            raise_status(status);
        comm_leave(comm);
    }
    PyMem_Free(call->numbers);
    return !status && !PyErr_Occurred();
}

/* A send or receive gives up its turn before it waits, so other threads can go on. */
static PyObject *perform(PyObject *self, const struct signature *signature, bool blocks,
                         PyObject *const *arguments, Py_ssize_t positional, PyObject *keywords)
{
    struct comm *comm = (struct comm *)self;
    PyObject *given[PARAMETERS] = {};
    if (!sort_arguments(signature, arguments, positional, keywords, given))
        return nullptr;
    if (blocks && signature->kind != SEND && signature->kind != RECV) {
        struct operand data = {}, out = {};
        const bool ran =
            run(comm, &(struct call){ signature->kind, comm, &data, .out = &out }, given, nullptr);
        operand_release(&data);
        operand_release(&out);
        return ran ? Py_NewRef(Py_None) : nullptr;
    }
    struct request *request = request_new(comm);
    if (!request)
        return nullptr;
    const bool started =
        run(comm, &(struct call){ signature->kind, comm, &request->data, .out = &request->out },
            given, request);
    PyObject *result = !started ? nullptr : blocks ? request_finish(request) : Py_NewRef(request);
    Py_DECREF(request);
    return result;
}

/* clang-format off */
#define EACH_METHOD(X) \
    X(barrier, "", "Returns once every rank has called it.", BARRIER, 0, { END }) \
    X(bcast, ", data, root=0", "Copies the root's data into every other rank's.", \
      BCAST, 1, { DATA, ROOT }) \
    X(gather, ", data, out=None, root=0", "Block r of the root's out gets rank r's data.", \
      GATHER, 1, { DATA, OUT, ROOT }) \
    X(scatter, ", data, out, root=0", "Rank r's out gets block r of the root's data.", \
      SCATTER, 2, { DATA, OUT, ROOT }) \
    X(allgather, ", data, out", "Block r of every out gets rank r's data.", \
      ALLGATHER, 2, { DATA, OUT }) \
    X(alltoall, ", data, out", "Block s of rank r's out gets block r of rank s's data.", \
      ALLTOALL, 2, { DATA, OUT }) \
    X(reduce, ", data, out=None, op='sum', root=0", "As allreduce, for the root alone.", \
      REDUCE, 1, { DATA, OUT, OP, ROOT }) \
    X(allreduce, ", data, out=None, op='sum'", "Combines all ranks' data into out, or in place.", \
      ALLREDUCE, 1, { DATA, OUT, OP }) \
    X(reduce_scatter, ", data, out, op='sum', counts=None", \
      "Rank r's out gets block r of the combined data.", \
      REDUCE_SCATTER, 2, { DATA, OUT, OP, COUNTS }) \
    X(scan, ", data, out=None, op='sum'", "Rank r gets the data of ranks 0 to r combined.", \
      SCAN, 1, { DATA, OUT, OP }) \
    X(exscan, ", data, out=None, op='sum'", "As scan, over ranks 0 to r - 1.", \
      EXSCAN, 1, { DATA, OUT, OP }) \
    X(send, ", data, destination, tag=0", "Sends data to one rank.", \
      SEND, 2, { DATA, DESTINATION, TAG }) \
    X(recv, ", out, source=-1, tag=0", "Receives into out, and says what came.", \
      RECV, 1, { OUT, SOURCE, TAG })

#define DEFINE_FORM(function, name, blocks) \
    static PyObject *function(PyObject *self, PyObject *const *arguments, Py_ssize_t positional, \
                              PyObject *keywords) \
    { \
        return perform(self, &name##_signature, blocks, arguments, positional, keywords); \
    }
#define DEFINE(name, parameters, help, ...) \
    static const struct signature name##_signature = { #name, __VA_ARGS__ }; \
    DEFINE_FORM(run_##name, name, true) \
    DEFINE_FORM(start_##name, name, false)
#define LIST_FORM(text, function, parameters, help) \
    { text, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS, \
      text "($self" parameters ")\n--\n\n" help },
#define LIST(name, parameters, help, ...) \
    LIST_FORM(#name, run_##name, parameters, help) \
    LIST_FORM("i" #name, start_##name, parameters, "Starts " #name ", and returns a Request.")

EACH_METHOD(DEFINE)

PyMethodDef call_methods[] = { EACH_METHOD(LIST) { 0 } };
