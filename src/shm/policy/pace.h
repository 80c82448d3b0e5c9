/*
 * Keeps ranks that call in a tight loop from looking for a message too soon.
 *
 * A message costs one cache miss if its writer already owns the slot's line. A reader that looks
 * before it is written takes the line away, and the message costs two. That makes the reader late,
 * so in the next call the other rank looks too soon, and so on for good. Two rules end that:
 *
 * 1. A writer waits for its store to land, so that it gains no lead from being late.
 * 2. A rank whose last call ended with a post allows the answer as long as answers lately took.
 *
 * They apply only after short waits, so a rank that is always last never pays for them, and time
 * spent computing counts towards the allowance.
 */
#pragma once

#include "base/basics.h"

struct pace {
    unsigned misses;     /* looks in this call that found nothing */
    unsigned tight;      /* calls for which the rules still apply */
    unsigned allowance;  /* nanoseconds */
    uint64_t not_before; /* the time of the next look, or 0 */
    bool held;           /* this call has waited for that time */
    bool enabled;        /* not where ranks take turns on a CPU */
};

void pace_hold(struct pace *pace);
void pace_learn(struct pace *pace, bool awaits_answer);

/* Follows a post. `first` says that we have read something since our last. */
INLINE void pace_after_post(const struct pace *pace, bool first)
{
    if (pace->tight && first) {
        atomic_thread_fence(memory_order_seq_cst); /* for its delay; it orders nothing we need */
        cpu_await_earlier(); /* or the processor would look ahead on its own */
    }
}

INLINE void pace_before_look(struct pace *pace)
{
    if (unlikely(pace->not_before))
        pace_hold(pace);
}

INLINE void pace_end_call(struct pace *pace, bool awaits_answer)
{
    if (pace->misses | pace->tight)
        pace_learn(pace, awaits_answer);
}
