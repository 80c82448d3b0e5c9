#include "base/chooser.h"
#include "support/reference.h"
#include "unit/unit.h"

static const struct contest contest = { 4, 3 };

/* Nanoseconds a byte by each way. */
static const float processors[][MOST_WAYS] = {
    { 0.02F, 0.05F, 0.04F, 0.04F }, /* fast string moves */
    { 0.18F, 0.05F, 0.04F, 0.03F }, /* slow ones, and several prefetch streams */
    { 0.06F, 0.04F, 0.06F, 0.09F }, /* one stream */
};

/* The mean cost, where a way starts slowly and an interrupt strikes now and then. */
static float mean_cost(struct chooser *chooser, const float *costs, uint64_t *random)
{
    enum { TURNS = 50000 };
    float total = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        const float cost = costs[chooser->way];
        total += cost;
        if (chooser->resting)
            chooser_rest(chooser);
        else
            chooser_score(chooser, contest, chooser->turn < 2 || draw(random, 30) == 0 ? 1 : cost * (1 + (float)draw(random, 20) / 100));
    }
    return total / TURNS;
}

UNIT_TEST(chooser_follows_the_cheapest_way)
{
    static const int cheapest[] = { 0, 3, 1 };
    struct chooser chooser = { 0 };
    uint64_t random = 1;
    for (size_t move = 0; move < 4 * LENGTH(processors); move++) {
        const size_t i = move % LENGTH(processors);
        ck_assert_float_lt(mean_cost(&chooser, processors[i], &random), 1.15F * processors[i][cheapest[i]]);
        ck_assert_int_eq(chooser.best, cheapest[i]);
    }
}
