#include "coll/tree.h"
#include "unit/unit.h"

static struct route routes[SHMCOLL_MAX_RANKS];

static void trace_all(int size, struct tree_plan plan, int root)
{
    static uint16_t storage[2 * SHMCOLL_MAX_RANKS];
    static struct tree tree;
    for (int rank = 0; rank < size; rank++) {
        tree_build(&tree, rank, size, plan, storage);
        tree_trace(&tree, root, &routes[rank]);
    }
}

/* Counts the ranks below `rank`, checking that parents and children agree. */
static int subtree(int rank)
{
    const struct route *route = &routes[rank];
    int count = 1;
    EXPECT(route->family.count <= MAX_PEERS);
    for (int i = 0; i < route->family.count; i++) {
        const int child = route->family.rank[i];
        if (child == rank)
            continue;
        EXPECT(routes[child].parent == rank && routes[child].parent_start == route->start[0]);
        EXPECT(subtree(child) == route->start[i + 1] - route->start[i]);
        count += route->start[i + 1] - route->start[i];
    }
    return count;
}

LOOP_TEST(any_tree_spans_its_ranks_and_enters_each_cache_once, 0, 30)
{
    static struct place places[SHMCOLL_MAX_RANKS];
    uint64_t random = (uint64_t)_i << 32;
    const int size = _i < 2 ? SHMCOLL_MAX_RANKS : 1 + (int)draw(&random, 200);
    const int radix = 2 + (int)draw(&random, 15), root = (int)draw(&random, (uint64_t)size);
    for (int rank = 0; rank < size; rank++) {
        const int16_t cache = (int16_t)draw(&random, 30);
        places[rank] = (struct place){ { (int16_t)(cache / 16), (int16_t)(cache / 3), cache } };
    }
    trace_all(size, (struct tree_plan){ radix, radix < 4 ? radix : 4, places }, root);
    ck_assert_int_eq(routes[root].parent, NOBODY);
    ck_assert_int_eq(subtree(root), size);
    int entries[30] = {};
    for (int rank = 0; rank < size; rank++)
        if (rank == root || place_compare(&places[rank], &places[routes[rank].parent]))
            ck_assert_int_eq(++entries[places[rank].in[SHMCOLL_DOMAIN_CACHE]], 1);
}

LOOP_TEST(radix_two_is_the_binomial_tree, 2, 19)
{
    trace_all(_i, (struct tree_plan){ 2, 2, nullptr }, 0);
    for (int rank = 1; rank < _i; rank++)
        ck_assert_int_eq(routes[rank].parent, rank & (rank - 1));
}
