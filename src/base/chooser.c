#include "base/chooser.h"

enum { RESTS_A_TURN = 32 }; /* so that contests take 3% of all turns */
enum { CLEAR_LEAD = 20 };   /* a winner must save more than one part in so many */

static void insert_score(struct chooser *chooser, unsigned count, uint32_t cost)
{
    for (; count && chooser->scores[count - 1] > cost; count--)
        chooser->scores[count] = chooser->scores[count - 1];
    chooser->scores[count] = cost;
}

static void end_contest(struct chooser *chooser, struct contest contest)
{
    uint8_t cheapest = 0;
    for (uint8_t way = 1; way < (uint8_t)contest.ways; way++)
        cheapest = chooser->costs[way] < chooser->costs[cheapest] ? way : cheapest;
    const bool has_changed =
        chooser->costs[cheapest] <
        chooser->costs[chooser->best] - chooser->costs[chooser->best] / CLEAR_LEAD;
    chooser->way = chooser->best = has_changed ? cheapest : chooser->best;
    /* A new winner may have been lucky, so it soon has to win again. */
    chooser->resting = contest.ways * (contest.warming_turns + SCORED_TURNS) * RESTS_A_TURN /
                       (has_changed ? 4 : 1);
}

void chooser_score(struct chooser *chooser, struct contest contest, uint32_t cost)
{
    if (chooser->turn >= contest.warming_turns)
        insert_score(chooser, chooser->turn - contest.warming_turns, cost);
    if (++chooser->turn < contest.warming_turns + SCORED_TURNS)
        return;
    chooser->turn = 0;
    chooser->costs[chooser->way] = chooser->scores[SCORED_TURNS / 2];
    if (++chooser->way == contest.ways)
        end_contest(chooser, contest);
}
