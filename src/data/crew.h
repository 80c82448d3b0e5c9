/*
 * Threads that share one rank's copying and folding of a piece. Each element is still folded once,
 * from the same inputs in the same order, so no bit changes and other ranks need not know.
 */
#pragma once

#include "data/reducer.h"
#include "data/view.h"

constexpr size_t CREW_LEAST_PART = 16 * KIB; /* handing out a part costs a few cache misses */
constexpr size_t CREW_LEAST_CALL = MIB;      /* and waking the threads tens of microseconds */

struct crew;

/* Starts `helpers` threads, each of which first calls `settle`. Null, with errno, if it cannot. */
struct crew *crew_new(int helpers, void (*settle)(void *context), void *context);
void crew_free(struct crew *crew);

/* As view_read, view_write and reducer_fold with a kernel. The caller works too. */
void crew_read(struct crew *crew, const struct view *view, size_t start, size_t bytes, char *to);
void crew_write(struct crew *crew, const struct view *view, size_t start, size_t bytes,
                const char *from, enum errand errand);
void crew_fold(struct crew *crew, const struct reducer *reducer, char *out, const char *const *in,
               unsigned inputs, size_t bytes, unsigned divisor);
