/* A method's arguments, turned into those of the C function. */
#pragma once

#include "binding.h"

enum kind {
    BARRIER,
    BCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    SEND,
    RECV
};

/* The blocks of a list, in bytes. Their starts are counted from `base`, and may wrap around. */
struct side {
    char *base;
    size_t *counts, *starts;
};

struct call {
    enum kind kind;
    const struct comm *comm;
    struct operand *data, *out;
    PyObject *counts;
    const shmcoll_op *op;
    int peer, tag; /* the peer is also the root */

    /* Set by call_plan. */
    struct side send, recv;
    size_t count;
    shmcoll_type type;
    size_t *numbers; /* that the sides point into; free them with PyMem_Free */
};

/* Checks that the buffers fit the call and each other, or raises. */
bool call_plan(struct call *call);
