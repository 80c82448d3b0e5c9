/* A reduction operation bound to a type: a vector kernel, or the user's function. */
#pragma once

#include "data/kernels.h"

struct user_op {
    shmcoll_op_function *function;
    void *context;
    const struct shape *shape; /* how the function wants its elements laid out */
    size_t width;              /* elements an operand */
    unsigned flags;            /* SHMCOLL_OP_... */
    /* For a shape with gaps: room for `batch` operands, twice, and where element 0 lies in it. */
    size_t batch, span;
    ptrdiff_t origin;
};

struct reducer {
    fold_kernel *kernel; /* Null for a user's function */
    size_t unit;         /* packed bytes of an operand */
    shmcoll_type type;   /* these two name the kernel */
    enum builtin builtin;
    struct user_op user;
};

/* False if the operation does not apply to the shape. */
INLINE bool reducer_bind(struct reducer *reducer, enum builtin builtin, const struct shape *shape)
{
    reducer->kernel = kernels->fold[shape->type][builtin];
    reducer->unit = shape->size;
    reducer->type = shape->type;
    reducer->builtin = builtin;
    return reducer->kernel;
}

INLINE void reducer_bind_user(struct reducer *reducer, struct user_op user)
{
    reducer->kernel = nullptr;
    reducer->unit = max_size(1, user.width * user.shape->size);
    reducer->user = user;
}

/* Scratch bytes that reducer_fold needs for a user's function. Completes reducer->user. */
size_t reducer_plan(struct reducer *reducer);
void reducer_fold_user(const struct reducer *reducer, char *out, const char *const *in,
                       unsigned inputs, size_t bytes, char *scratch);

/* As a fold_kernel does. */
INLINE void reducer_fold(const struct reducer *reducer, char *out, const char *const *in,
                         unsigned inputs, size_t bytes, unsigned divisor, char *scratch)
{
    if (bytes == 0)
        return;
    if (likely(reducer->kernel))
        reducer->kernel(out, in, inputs, bytes, divisor);
    else
        reducer_fold_user(reducer, out, in, inputs, bytes, scratch);
}

INLINE bool reducer_commutes(const struct reducer *reducer)
{
    return reducer->kernel || reducer->user.flags & SHMCOLL_OP_COMMUTATIVE;
}
