/* Whether a rank is still there. The state is shared, so all ranks hold one opinion. */
#pragma once

#include "shm/segment.h"

INLINE enum member_state member_state(const struct segment *segment, int member)
{
    return (enum member_state)load_acquire(&segment_member(segment, member)->state);
}

INLINE bool state_is_failed(enum member_state state)
{
    return state >= DEAD;
}

/* The state, after asking the kernel whether the process has died. */
enum member_state member_probe(const struct segment *segment, int member);
/* Moves a member that has not left to DEAD or EXPELLED, and raises the alarm. */
void member_condemn(const struct segment *segment, int member, enum member_state state);
void member_leave(const struct segment *segment, int member);
/* Frees the heap of a member that is gone, and its buffers if it died. Its boards stay. */
void member_reclaim(const struct segment *segment, int member);
/* Wakes the member's thread, to advance its requests. */
void member_ring(const struct segment *segment, int member);
