#include "base/chooser.h"
#include "support/reference.h"
#include "unit/unit.h"

static const struct contest contest = { 4, 3 };

/* Nanoseconds for 100 KB by each way. */
static const uint32_t processors[][MOST_WAYS] = {
    { 2000, 5000, 4000, 4000 },  /* fast string moves */
    { 18000, 5000, 4000, 3000 }, /* slow ones, and several prefetch streams */
    { 6000, 4000, 6000, 9000 },  /* one stream */
};

/* The mean cost, where a way starts slowly and an interrupt strikes now and then. */
static uint64_t mean_cost(struct chooser *chooser, const uint32_t *costs, uint64_t *random)
{
    enum { TURNS = 50000 };
    uint64_t total = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        const uint32_t cost = costs[chooser->way];
        total += cost;
        if (chooser->resting)
            chooser_rest(chooser);
        else
            chooser_score(chooser, contest,
                          chooser->turn < 2 || draw(random, 30) == 0
                              ? 100000
                              : cost + (uint32_t)draw(random, cost / 5));
    }
    return total / TURNS;
}

UNIT_TEST(chooser_follows_the_cheapest_way)
{
    static const int cheapest[] = { 0, 3, 1 };
    struct chooser chooser = {};
    uint64_t random = 1;
    for (size_t move = 0; move < 4 * LENGTH(processors); move++) {
        const size_t i = move % LENGTH(processors);
        ck_assert_uint_lt(mean_cost(&chooser, processors[i], &random),
                          processors[i][cheapest[i]] * 115 / 100);
        ck_assert_int_eq(chooser.best, cheapest[i]);
    }
}
