/*
 * Finds the cheapest of a few ways to do a recurring job, and follows it when costs change.
 *
 * Now and then it holds a contest, in which each way has a run of turns. The first turns of a run
 * only undo what the way before left in the caches, and the median of the rest counts.
 */
#pragma once

#include "base/basics.h"

enum { MOST_WAYS = 5, SCORED_TURNS = 5 };

/* Starts zeroed, with a contest. Costs are integers, which raise no floating-point flag. */
struct chooser {
    uint32_t resting; /* turns until the next contest */
    uint8_t way, turn, best;
    uint32_t scores[SCORED_TURNS], costs[MOST_WAYS];
};

struct contest {
    unsigned ways, warming_turns;
};

/* Ends a turn of a contest, which took chooser->way. */
void chooser_score(struct chooser *chooser, struct contest contest, uint32_t cost);

/* Ends a turn outside a contest. */
INLINE void chooser_rest(struct chooser *chooser)
{
    if (--chooser->resting == 0)
        chooser->way = 0;
}
