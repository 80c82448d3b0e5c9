/*
 * Where the bytes of a datatype lie. Slots carry them packed, so ranks with different shapes of
 * one signature interoperate. Packing starts at any byte, and calls neither MPI nor malloc.
 */
#pragma once

#include "base/status.h"

enum { TYPES = SHMCOLL_DOUBLE_DOUBLE + 1 };

/* `blocks` times, `stride` apart: `length` consecutive elements of `child`. */
struct shape_part {
    ptrdiff_t offset, stride;
    size_t blocks, length;
    const struct shape *child;
    size_t packed_start; /* set by shape_create */
};

struct shape {
    size_t size;         /* packed bytes of one element */
    ptrdiff_t extent;    /* from one element to the next */
    ptrdiff_t offset;    /* of the only run, if `one_run` */
    bool one_run;        /* an element's bytes are consecutive and in order */
    bool dense;          /* and so are those of successive elements */
    bool counted;        /* on the heap, under `references` */
    shmcoll_type type;   /* what built-in operations see, or 0 */
    shmcoll_type narrow; /* set where 16-bit floats are packed as float */
    size_t part_count;
    const struct shape_part *parts;
    _Atomic long references;
};

extern const struct shape basic_shapes[TYPES];
/* The shape that packs a 16-bit floating type as float. */
const struct shape *shape_widened(shmcoll_type narrow);

/* Retains the parts' children. Null without memory. */
const struct shape *shape_create(const struct shape_part *parts, size_t count, ptrdiff_t extent,
                                 shmcoll_type type);
/* Both accept null. */
void shape_retain(const struct shape *shape);
void shape_release(const struct shape *shape);

/* Move packed bytes [start, start + bytes) of the array of elements at `base`. */
void shape_pack(const struct shape *shape, const char *base, size_t start, size_t bytes, char *to);
void shape_unpack(const struct shape *shape, char *base, size_t start, size_t bytes,
                  const char *from);
