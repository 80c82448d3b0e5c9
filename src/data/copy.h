/* The copy that all payloads go through. */
#pragma once

#include "base/chooser.h"
#include "data/kernels.h"

#include <stdio.h>
#include <string.h>

constexpr size_t CHOSEN_FROM = 2 * KIB; /* a shorter copy is over before a clock can time it */

/* Where a copy's lines are likely to be. Each has its own fastest routine. */
enum errand { OUTWARD, INWARD, WITHIN_RANK, FROM_MEMORY, BEYOND_CACHE, ERRANDS };

/* By the routine that this thread has lately found fastest. */
void copy_long(enum errand errand, char *to, const char *from, size_t bytes);
void copy_print_choices(FILE *out);

/* Returns the nanoseconds that a mebibyte would take. */
INLINE uint32_t copy_timed(copy_kernel *copy, char *to, const char *from, size_t bytes)
{
    const uint64_t start = clock_now();
    copy(to, from, bytes);
    atomic_thread_fence(
        memory_order_seq_cst); /* so that stores on their way count; it orders nothing */
    return (uint32_t)min_size((clock_now() - start) * MIB / bytes, INT32_MAX);
}

INLINE void copy_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

/* Spares a small message the call. */
INLINE void copy_on(enum errand errand, char *to, const char *from, size_t bytes)
{
    if (bytes > 64)
        bytes < CHOSEN_FROM ? kernels->copies[COPY_TWO_RUNS](to, from, bytes)
                            : copy_long(errand, to, from, bytes);
    else if (bytes > 32)
        copy_ends(to, from, bytes, 32);
    else if (bytes > 16)
        copy_ends(to, from, bytes, 16);
    else if (bytes >= 8)
        copy_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_ends(to, from, bytes, 2);
    else if (bytes)
        *to = *from;
}

INLINE void copy_bytes(char *to, const char *from, size_t bytes)
{
    copy_on(WITHIN_RANK, to, from, bytes);
}
