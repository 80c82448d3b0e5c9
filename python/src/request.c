/* The class Request. It keeps its buffers alive for as long as the library may touch them. */
#include "binding.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

enum { SECOND_WAITER_MICROSECONDS = 200 };

static PyTypeObject *message_type;

int requests_start(PyObject *module)
{
    static PyStructSequence_Field fields[] = {
        { "source", nullptr }, { "tag", nullptr }, { "nbytes", nullptr }, { 0 }
    };
    static PyStructSequence_Desc description = { "shmcoll.Message", "What a receive got.", fields,
                                                 3 };
    message_type = PyStructSequence_NewType(&description);
    return message_type && PyModule_AddType(module, message_type) == 0
               ? PyModule_AddType(module, &request_type)
               : -1;
}

struct request *request_new(struct comm *comm)
{
    struct request *request = (struct request *)request_type.tp_alloc(&request_type, 0);
    if (request) {
        Py_INCREF(comm);
        request->comm = comm;
    }
    return request;
}

static void end(struct request *request, shmcoll_status status, const char *cause)
{
    if (request->ended)
        return;
    request->ended = true;
    request->status = status;
    if (status && !(request->cause = PyBytes_FromString(cause)))
        PyErr_Clear();
    operand_release(&request->data);
    operand_release(&request->out);
}

static void run_callbacks(struct request *request)
{
    PyObject *callbacks = request->callbacks;
    request->callbacks = nullptr;
    for (Py_ssize_t i = 0; callbacks && i < PyList_GET_SIZE(callbacks); i++) {
        PyObject *result = PyObject_CallOneArg(PyList_GET_ITEM(callbacks, i), (PyObject *)request);
        if (!result)
            PyErr_WriteUnraisable(PyList_GET_ITEM(callbacks, i));
        Py_XDECREF(result);
    }
    Py_XDECREF(callbacks);
}

/* On the library's thread, without the GIL. */
static void on_completion(shmcoll_status status, void *context)
{
    struct request *request = context;
    if (!Py_IsInitialized())
        return;
    const PyGILState_STATE state = PyGILState_Ensure();
    if (request->handle && !request->awaited && request->comm->world->handle)
        shmcoll_wait(&request->handle);
    end(request, status, shmcoll_last_error());
    run_callbacks(request);
    Py_DECREF(request);
    PyGILState_Release(state);
}

static shmcoll_status watch(struct request *request)
{
    if (request->watched)
        return SHMCOLL_SUCCESS;
    const shmcoll_status status = shmcoll_on_completion(request->handle, on_completion, request);
    if ((request->watched = !status))
        Py_INCREF(request);
    return status;
}

static void end_if_job_has(struct request *request)
{
    if (!request->comm->world->handle && !request->comm->world->leaving)
        end(request, SHMCOLL_ERR_REVOKED, "the job was closed before the request had ended");
}

/* Makes sure that somebody will run the callbacks. A thread that is waiting comes here afterwards.
 */
static shmcoll_status see_to_callbacks(struct request *request)
{
    end_if_job_has(request);
    if (request->ended)
        run_callbacks(request);
    return request->callbacks && !request->awaited && request->comm->world->handle
               ? watch(request)
               : SHMCOLL_SUCCESS;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static shmcoll_status await_in_library(struct request *request, double seconds)
{
    struct comm *world = request->comm->world;
    shmcoll_status status;
    int done = 0;
    comm_hold(world);
    request->awaited = true;
    if (seconds == 0)
        status = shmcoll_test(&request->handle, &done);
    else
        WAITING_ON(world, status = shmcoll_wait_for(&request->handle, seconds, &done));
    request->awaited = false;
    if (done)
        end(request, status, shmcoll_last_error());
    else if (status)
        raise_status(status);
    comm_let_go(world);
    return done ? SHMCOLL_SUCCESS : status;
}

/* False if it has raised. */
static bool await(struct request *request, double seconds)
{
    const double deadline = request->awaited ? seconds_now() + seconds : 0;
    while (!request->ended && request->awaited) {
        if ((seconds = deadline - seconds_now()) <= 0)
            return true;
        WAITING_ON(nullptr, usleep(SECOND_WAITER_MICROSECONDS));
        if (PyErr_CheckSignals() != 0)
            return false;
    }
    if (!request->ended &&
        request->comm->world->leaving) /* this may be a callback that it awaits */
        return raise_with(SHMCOLL_ERR_REVOKED, "the job is being closed");
    end_if_job_has(request);
    const bool waited = request->ended || !await_in_library(request, seconds);
    if (request->callbacks) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        see_to_callbacks(request);
        PyErr_Restore(type, value, traceback);
    }
    return waited;
}

static PyObject *outcome(const struct request *request)
{
    if (request->status)
        return raise_with(request->status, request->cause ? PyBytes_AS_STRING(request->cause) : "");
    if (!request->receives)
        Py_RETURN_NONE;
    const size_t fields[] = { (size_t)request->message.source, (size_t)request->message.tag,
                              request->message.bytes };
    PyObject *message = PyStructSequence_New(message_type);
    for (int i = 0; message && i < 3; i++) {
        PyObject *number = PyLong_FromSize_t(fields[i]);
        PyStructSequence_SET_ITEM(message, i, number);
        if (!number)
            Py_CLEAR(message);
    }
    return message;
}

PyObject *request_finish(struct request *request)
{
    if (await(request, INFINITY))
        return outcome(request);
    if (request->comm->handle && request->comm->world->handle)
        shmcoll_comm_revoke(request->comm->handle); /* or the buffer might be filled later on */
    return nullptr;
}

static PyObject *wait_method(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = { "timeout", nullptr };
    struct request *request = (struct request *)self;
    PyObject *timeout = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:wait", names, &timeout))
        return nullptr;
    const double seconds = timeout == Py_None ? INFINITY : PyFloat_AsDouble(timeout);
    if (PyErr_Occurred() || !await(request, seconds))
        return nullptr;
    return request->ended ? outcome(request)
                          : raise_with(SHMCOLL_ERR_TIMEOUT,
                                       "the request has not ended in time; it is still active");
}

static PyObject *done_method(PyObject *self, PyObject *)
{
    struct request *request = (struct request *)self;
    return await(request, 0) ? PyBool_FromLong(request->ended) : nullptr;
}

static PyObject *add_done_callback(PyObject *self, PyObject *callback)
{
    struct request *request = (struct request *)self;
    if (!PyCallable_Check(callback))
        return PyErr_Format(PyExc_TypeError, "a %s cannot be called", Py_TYPE(callback)->tp_name);
    if ((!request->callbacks && !(request->callbacks = PyList_New(0))) ||
        PyList_Append(request->callbacks, callback) != 0)
        return nullptr;
    const shmcoll_status status = see_to_callbacks(request);
    return status ? raise_status(status) : Py_BuildValue("");
}

/* One that is dropped while active lives on until it has ended. */
static void finalize(PyObject *self)
{
    struct request *request = (struct request *)self;
    const struct comm *world = request->comm->world;
    int done = 0;
    if (!request->handle || (!world->handle && !world->leaving) || world->pid != getpid())
        return;
    if (world->handle)
        shmcoll_test(&request->handle, &done);
    if (!done && (world->leaving || watch(request)))
        Py_INCREF(self); /* nobody will say when its buffers are free */
}

static void destroy(PyObject *self)
{
    struct request *request = (struct request *)self;
    if (request->handle && PyObject_CallFinalizerFromDealloc(self) != 0)
        return;
    operand_release(&request->data);
    operand_release(&request->out);
    Py_XDECREF(request->cause);
    Py_XDECREF(request->callbacks);
    Py_DECREF(request->comm);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    { "wait", (PyCFunction)(void (*)(void))wait_method, METH_VARARGS | METH_KEYWORDS,
      "wait($self, timeout=None)\n--\n\nReturns or raises as the blocking call would." },
    { "done", done_method, METH_NOARGS, "Advances it, and says whether it has ended." },
    { "add_done_callback", add_done_callback, METH_O,
      "Has a function called with the request once it has ended, perhaps on another thread." },
    { "__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, nullptr },
    { 0 },
};

PyTypeObject request_type = {
    .ob_base = { PyObject_HEAD_INIT(nullptr) 0 },
    .tp_name = "shmcoll.Request",
    .tp_doc = "A call that has been started.",
    .tp_basicsize = sizeof(struct request),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = destroy,
    .tp_finalize = finalize,
    .tp_methods = methods,
};
