/* What the parts of the Python extension share. Unless stated, all of it needs the GIL. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "shmcoll.h"

/* Raises the exception for `status`, unless a signal handler has raised one. Returns null. */
PyObject *raise_status(shmcoll_status status);
PyObject *raise_with(shmcoll_status status, const char *cause);
extern PyObject *argument_error, *layout_error;

/* ---- Buffers ---- */

struct buffer {
    Py_buffer view; /* for a tensor, only obj, buf and len */
    bool is_tensor;
    shmcoll_type type; /* SHMCOLL_BYTE where the library has none that fits */
};

/* An argument: None, a buffer, or a list of buffers with one for each rank. */
struct operand {
    struct buffer *each, only;
    Py_ssize_t count;
    bool is_list;
};

int buffers_start(void);
/* Release it afterwards, also on failure. */
bool operand_acquire(struct operand *operand, PyObject *object, const char *name, bool writable);
void operand_release(struct operand *operand);

/* ---- Communicators ---- */

struct comm {
    PyObject ob_base;
    shmcoll_comm *handle; /* Null once it has been freed */
    struct comm *world;   /* a reference, unless it is this one */
    int rank, size;
    int users; /* threads inside the library, which keep a closed one from being freed */
    bool closed, leaving;
    PyThread_type_lock turn; /* one thread at a time may start a call */
    unsigned long turn_holder;
    pid_t pid;
    PyObject *weak_references;
};

extern PyTypeObject comm_type, request_type;
extern PyMethodDef call_methods[];

/* `world` is null for a job's first. */
PyObject *comm_wrap(shmcoll_comm *handle, struct comm *world);
void comm_hold(struct comm *comm);
void comm_let_go(struct comm *comm);
/* Holds it and takes its turn, or raises. */
bool comm_enter(struct comm *comm);
void comm_leave(struct comm *comm);
/* The one that this thread is waiting on, or null. */
extern thread_local const struct comm *awaited_comm;

#define WAITING_ON(awaited, statement) \
    do { \
        const struct comm *outer = awaited_comm; \
        awaited_comm = (awaited); \
        PyThreadState *saved = PyEval_SaveThread(); \
        statement; \
        PyEval_RestoreThread(saved); \
        awaited_comm = outer; \
    } while (0)

/* ---- Requests ---- */

struct request {
    PyObject ob_base;
    struct comm *comm;
    shmcoll_request *handle; /* Null once the library has it back */
    struct operand data, out;
    shmcoll_message message;
    bool receives, ended;
    bool awaited; /* by a thread that has let go of the GIL, and may take `handle` away */
    bool watched; /* the library will call back, and holds a reference for that */
    shmcoll_status status;
    PyObject *cause, *callbacks;
};

int requests_start(PyObject *module);
struct request *request_new(struct comm *comm);
/* Waits, and returns its result. If that is interrupted, it revokes the communicator. */
PyObject *request_finish(struct request *request);
