/* What forks and threads need to know about the process as a whole. */
#pragma once

#include "base/status.h"

#include <pthread.h>

/* Rises in each forked child, so an object that remembers it can tell that it was inherited. */
extern unsigned process_generation;

INLINE bool is_inherited(unsigned generation)
{
    return unlikely(generation != process_generation);
}

#define refuse_inherited() refuse("a forked child cannot use its parent's job")

/* Guards process-wide lists. It is held only briefly, and a forked child finds it free. */
void process_lock(void);
void process_unlock(void);

/* Starts a thread with a small stack and all signals blocked. Returns an errno value. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* Asks the function given to shmcoll_set_interrupt_check, if it is due at `*next`. */
bool process_wants_interrupt(uint64_t since, uint64_t *next);
/* Whether the main thread has ended, and no more than `own` others are left. */
bool process_has_only_threads(int own);
