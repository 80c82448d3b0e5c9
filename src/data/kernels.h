/* The vector code. kernels.c is compiled once for each instruction set. */
#pragma once

#include "data/shape.h"

/* Numbered as SHMCOLL_SUM and the rest. */
enum builtin {
    OP_SUM = 1,
    OP_PROD,
    OP_MIN,
    OP_MAX,
    OP_LAND,
    OP_LOR,
    OP_LXOR,
    OP_BAND,
    OP_BOR,
    OP_BXOR,
    OP_MINLOC,
    OP_MAXLOC,
    OP_AVG,
    BUILTINS
};

/*
 * out = ((in[0] op in[1]) op in[2]) ... in one pass over two or more packed inputs, of which
 * `out` may be one. Nothing need be aligned. An average divides by `divisor`.
 */
typedef void fold_kernel(char *out, const char *const *in, unsigned inputs, size_t bytes,
                         unsigned divisor);

typedef void copy_kernel(char *to, const char *from, size_t bytes);

/* A run is a stretch that is copied beside the others. Streaming bypasses the caches. */
enum copy { COPY_LIBC, COPY_ONE_RUN, COPY_TWO_RUNS, COPY_FOUR_RUNS, COPY_STREAMED, COPIES };

struct kernels {
    const char *name;
    fold_kernel *fold[TYPES][BUILTINS]; /* Null where the operation does not apply */
    void (*widen)(shmcoll_type narrow, char *floats, const char *halves, size_t count);
    void (*narrow)(shmcoll_type narrow, char *halves, const char *floats, size_t count);
    copy_kernel *copies[COPIES];
};

/* Set by kernels_choose. */
extern const struct kernels *kernels;
void kernels_choose(void);
/* The best that this processor runs, up to a KERNELS_ setting. */
const struct kernels *kernels_up_to(uint64_t widest);
