/* Times group operations on a million ranks. */
#include "bench.h"

enum { RANKS = 1000000 };

static uint64_t started;

static void lap(const char *what)
{
    printf("%-40s %10.3f ms\n", what, (double)(clock_now() - started) / (double)MILLISECOND);
    started = clock_now();
}

int main(void)
{
    static int shuffled[RANKS], translated[RANKS];
    for (int i = 0; i < RANKS; i++)
        shuffled[i] = (int)((int64_t)i * 618031 % RANKS);
    shmcoll_group *dense, *strided, *irregular, *result;
    shmcoll_relation relation;
    started = clock_now();
    must(shmcoll_group_dense(RANKS, &dense));
    must(shmcoll_group_range_include(dense, 1, &(shmcoll_range){ RANKS - 1, 0, -3 }, &strided));
    lap("dense, then strided");
    must(shmcoll_group_translate(dense, RANKS, shuffled, strided, translated));
    lap("translate all to strided");
    must(shmcoll_group_include(dense, RANKS, shuffled, &irregular));
    lap("include all, shuffled");
    must(shmcoll_group_translate(dense, RANKS, shuffled, irregular, translated));
    lap("translate all to shuffled");
    must(shmcoll_group_union(strided, irregular, &result));
    lap("union of strided and shuffled");
    must(shmcoll_group_compare(result, irregular, &relation));
    lap("compare two shuffled");
    return relation != SHMCOLL_SIMILAR;
}
