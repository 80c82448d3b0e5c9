/* The class Comm: its life, and all of its methods but the calls that move data. */
#include "binding.h"

#include <structmember.h>
#include <unistd.h>

enum { TURN_CHECK_MICROSECONDS = 20000 };

thread_local const struct comm *awaited_comm;

PyObject *comm_wrap(shmcoll_comm *handle, struct comm *world)
{
    struct comm *comm = (struct comm *)comm_type.tp_alloc(&comm_type, 0);
    if (!comm) {
        world ? shmcoll_comm_free(&handle) : shmcoll_finalize(&handle);
        return nullptr;
    }
    Py_XINCREF(world);
    comm->handle = handle;
    comm->world = world ? world : comm;
    comm->pid = getpid();
    shmcoll_comm_rank(handle, &comm->rank);
    shmcoll_comm_size(handle, &comm->size);
    if ((comm->turn = PyThread_allocate_lock()))
        return (PyObject *)comm;
    Py_DECREF(comm);
    return PyErr_NoMemory();
}

static void free_if_due(struct comm *comm)
{
    shmcoll_comm *handle = comm->handle;
    if (!comm->closed || comm->users || !handle)
        return;
    comm->handle = nullptr;
    if (comm->world != comm) {
        if (comm->world->handle)
            shmcoll_comm_free(&handle);
        return;
    }
    PyObject *type, *value, *traceback; /* callbacks may run here */
    PyErr_Fetch(&type, &value, &traceback);
    comm->leaving = true;
    WAITING_ON(nullptr, shmcoll_finalize(&handle));
    comm->leaving = false;
    PyErr_Restore(type, value, traceback);
}

void comm_hold(struct comm *comm)
{
    comm->users++;
    comm->world->users++;
}

void comm_let_go(struct comm *comm)
{
    comm->users--;
    comm->world->users--;
    free_if_due(comm);
    free_if_due(comm->world);
}

static bool check_open(const struct comm *comm)
{
    if (comm->closed || comm->world->closed)
        PyErr_SetString(argument_error, "the communicator is closed");
    return !comm->closed && !comm->world->closed;
}

static bool await_turn(struct comm *comm)
{
    if (comm->pid != getpid() || comm->turn_holder == PyThread_get_thread_ident()) {
        PyErr_SetString(argument_error,
                        comm->pid != getpid()
                            ? "a forked child cannot use its parent's job"
                            : "this thread is already in a call on the communicator");
        return false;
    }
    for (PyLockStatus status = PY_LOCK_FAILURE; status != PY_LOCK_ACQUIRED;) {
        if (PyErr_CheckSignals() != 0 || !check_open(comm))
            return false;
        WAITING_ON(comm,
                   status = PyThread_acquire_lock_timed(comm->turn, TURN_CHECK_MICROSECONDS, 1));
    }
    return true;
}

bool comm_enter(struct comm *comm)
{
    if (!check_open(comm))
        return false;
    comm_hold(comm);
    if (!PyThread_acquire_lock(comm->turn, NOWAIT_LOCK) && !await_turn(comm)) {
        comm_let_go(comm);
        return false;
    }
    comm->turn_holder = PyThread_get_thread_ident();
    return true;
}

void comm_leave(struct comm *comm)
{
    comm->turn_holder = 0;
    PyThread_release_lock(comm->turn);
    comm_let_go(comm);
}

static PyObject *close_comm(PyObject *self, PyObject *)
{
    ((struct comm *)self)->closed = true;
    free_if_due((struct comm *)self);
    Py_RETURN_NONE;
}

static PyObject *enter_with(PyObject *self, PyObject *)
{
    Py_INCREF(self);
    return self;
}

static void destroy(PyObject *self)
{
    struct comm *comm = (struct comm *)self;
    if (comm->weak_references)
        PyObject_ClearWeakRefs(self);
    comm->closed = true;
    free_if_due(comm);
    if (comm->turn)
        PyThread_free_lock(comm->turn);
    if (comm->world != comm)
        Py_DECREF(comm->world);
    Py_TYPE(self)->tp_free(self);
}

enum derivation { DUP, SPLIT, SHRINK };

static PyObject *derive(struct comm *comm, enum derivation how, int colour, int key)
{
    shmcoll_comm *made = nullptr;
    shmcoll_status status;
    if (!comm_enter(comm))
        return nullptr;
    WAITING_ON(comm, status = how == DUP     ? shmcoll_comm_dup(comm->handle, &made)
                              : how == SPLIT ? shmcoll_comm_split(comm->handle, colour, key, &made)
                                             : shmcoll_comm_shrink(comm->handle, &made));
    PyObject *result = status ? raise_status(status)
                       : made ? comm_wrap(made, comm->world)
                              : Py_BuildValue("");
    comm_leave(comm);
    return result;
}

static PyObject *duplicate(PyObject *self, PyObject *)
{
    return derive((struct comm *)self, DUP, 0, 0);
}

static PyObject *shrink(PyObject *self, PyObject *)
{
    return derive((struct comm *)self, SHRINK, 0, 0);
}

static PyObject *split(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = { "colour", "key", nullptr };
    PyObject *given;
    int colour = SHMCOLL_UNDEFINED, key = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|i:split", names, &given, &key) ||
        (given != Py_None && !PyArg_Parse(given, "i", &colour)))
        return nullptr;
    return derive((struct comm *)self, SPLIT, colour, key);
}

static PyObject *revoke_comm(PyObject *self, PyObject *)
{
    const struct comm *comm = (struct comm *)self;
    if (!check_open(comm))
        return nullptr;
    const shmcoll_status status = shmcoll_comm_revoke(comm->handle);
    return status ? raise_status(status) : Py_BuildValue("");
}

static PyObject *failed(PyObject *self, PyObject *)
{
    const struct comm *comm = (struct comm *)self;
    shmcoll_group *group;
    int size = 0, world_rank;
    if (!check_open(comm))
        return nullptr;
    const shmcoll_status status = shmcoll_comm_failed(comm->handle, &group);
    if (status)
        return raise_status(status);
    shmcoll_group_size(group, &size);
    PyObject *ranks = PyList_New(size);
    for (int i = 0; ranks && i < size; i++) {
        shmcoll_group_to_world(group, i, &world_rank);
        PyObject *number = PyLong_FromLong(world_rank);
        PyList_SET_ITEM(ranks, i, number);
        if (!number)
            Py_CLEAR(ranks);
    }
    shmcoll_group_free(&group);
    return ranks;
}

static PyObject *describe(PyObject *self)
{
    const struct comm *comm = (struct comm *)self;
    return PyUnicode_FromFormat("<shmcoll.Comm, rank %d of %d%s>", comm->rank, comm->size,
                                comm->closed || comm->world->closed ? ", closed" : "");
}

static PyMethodDef methods[] = {
    { "close", close_comm, METH_NOARGS,
      "Frees it without waiting. Closing the world leaves the job." },
    { "dup", duplicate, METH_NOARGS, "Another communicator of the same ranks. Collective." },
    { "split", (PyCFunction)(void (*)(void))split, METH_VARARGS | METH_KEYWORDS,
      "split($self, colour, key=0)\n--\n\nThe ranks of one colour, ordered by key. Collective." },
    { "shrink", shrink, METH_NOARGS, "A communicator of the survivors. Collective over them." },
    { "revoke", revoke_comm, METH_NOARGS, "Ends all ranks' calls on it with RevokedError." },
    { "failed", failed, METH_NOARGS, "The world ranks of the members known to have failed." },
    { "__enter__", enter_with, METH_NOARGS, nullptr },
    { "__exit__", close_comm, METH_VARARGS, nullptr },
    { 0 },
};

static PyMemberDef members[] = {
    { "rank", T_INT, offsetof(struct comm, rank), READONLY, nullptr },
    { "size", T_INT, offsetof(struct comm, size), READONLY, nullptr },
    { 0 },
};

PyTypeObject comm_type = {
    .ob_base = { PyObject_HEAD_INIT(nullptr) 0 },
    .tp_name = "shmcoll.Comm",
    .tp_doc =
        "Ranks of one host that call collectives together. See shmcoll.init and shmcoll.join.",
    .tp_basicsize = sizeof(struct comm),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = destroy,
    .tp_repr = describe,
    .tp_weaklistoffset = offsetof(struct comm, weak_references),
    .tp_methods = methods,
    .tp_members = members,
};
