#include "shm/policy/pace.h"

enum { SHORT_WAIT = 12, TIGHT_CALLS = 255 };       /* looks; calls */
enum { MOST_ALLOWANCE = 400, ALLOWANCE_STEP = 8 }; /* nanoseconds */

void pace_hold(struct pace *pace)
{
    while (clock_now() < pace->not_before)
        continue;
    pace->not_before = 0;
    pace->held = true;
}

/* The allowance settles where about one look in nine is too soon, and starts over if none helps. */
void pace_learn(struct pace *pace, bool awaits_answer)
{
    if (!pace->misses)
        pace->tight--;
    else
        pace->tight = pace->enabled && pace->misses <= SHORT_WAIT ? TIGHT_CALLS : 0;
    if (pace->held && pace->misses)
        pace->allowance = (pace->allowance + ALLOWANCE_STEP) % MOST_ALLOWANCE;
    else if (pace->held)
        pace->allowance -= pace->allowance > 0;
    pace->misses = 0;
    pace->held = false;
    pace->not_before = awaits_answer && pace->tight ? clock_now() + pace->allowance : 0;
}
