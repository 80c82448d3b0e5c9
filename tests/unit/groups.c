#include "group/group.h"
#include "unit/unit.h"

#include <limits.h>

enum { WORLD = 70, POOL = 6 };

/* The reference: a plain list beside each group. */
struct model {
    shmcoll_group *group;
    int size, members[WORLD];
};

static int index_in(const struct model *model, int member)
{
    for (int rank = 0; rank < model->size; rank++)
        if (model->members[rank] == member)
            return rank;
    return SHMCOLL_UNDEFINED;
}

static void append_filtered(struct model *out, const struct model *from, const struct model *other,
                            bool inside)
{
    for (int rank = 0; rank < from->size; rank++)
        if ((index_in(other, from->members[rank]) >= 0) == inside)
            out->members[out->size++] = from->members[rank];
}

static struct model select_randomly(const struct model *a, uint64_t *random)
{
    struct model chosen = {}, out = {};
    const int first = (int)draw(random, (uint64_t)a->size),
              last = (int)draw(random, (uint64_t)a->size);
    const shmcoll_range range = { first, last,
                                  (last < first ? -1 : 1) * (1 + (int)draw(random, 3)) };
    const bool by_range = draw(random, 2), include = draw(random, 2);
    int ranks[WORLD];
    for (int i = 0; i <= (last - first) / range.stride; i++) {
        const int rank = by_range ? first + i * range.stride : (int)draw(random, (uint64_t)a->size);
        if (index_in(&chosen, a->members[rank]) < 0) {
            ranks[chosen.size] = rank;
            chosen.members[chosen.size++] = a->members[rank];
        }
    }
    append_filtered(&out, include ? &chosen : a, &chosen, include);
    OK(by_range ? (include ? shmcoll_group_range_include
                           : shmcoll_group_range_exclude)(a->group, 1, &range, &out.group)
                : (include ? shmcoll_group_include : shmcoll_group_exclude)(
                      a->group, (size_t)chosen.size, ranks, &out.group));
    return out;
}

static struct model derive_randomly(const struct model *a, const struct model *b, uint64_t *random)
{
    struct model out = {};
    const uint64_t choice = draw(random, 8);
    if (choice == 0 || a->size == 0) {
        for (; out.size < WORLD; out.size++)
            out.members[out.size] = out.size;
        OK(shmcoll_group_dense(WORLD, &out.group));
    } else if (choice == 1) {
        out = *a;
        append_filtered(&out, b, a, false);
        OK(shmcoll_group_union(a->group, b->group, &out.group));
    } else if (choice <= 3) {
        append_filtered(&out, a, b, choice == 2);
        OK((choice == 2 ? shmcoll_group_intersection : shmcoll_group_difference)(a->group, b->group,
                                                                                 &out.group));
    } else {
        out = select_randomly(a, random);
    }
    return out;
}

static void check_against(const struct model *model, const struct model *other)
{
    int size, got, is_subset, shared = 0;
    uint64_t bitmap[2];
    OK(shmcoll_group_size(model->group, &size));
    EXPECT(size == model->size);
    OK(shmcoll_group_to_bitmap(model->group, 2, bitmap));
    for (int member = 0; member < WORLD; member++) {
        OK(shmcoll_group_rank(model->group, member, &got));
        EXPECT(got == index_in(model, member) &&
               (int)(bitmap[member / 64] >> member % 64 & 1) == (got >= 0));
    }
    for (int rank = 0; rank < size; rank++) {
        OK(shmcoll_group_to_world(model->group, rank, &got));
        EXPECT(got == model->members[rank]);
        OK(shmcoll_group_translate(model->group, 1, &rank, other->group, &got));
        EXPECT(got == index_in(other, model->members[rank]));
        shared += got >= 0;
    }
    OK(shmcoll_group_is_subset(model->group, other->group, &is_subset));
    EXPECT(is_subset == (shared == size));

    bool ascending = true;
    for (int rank = 1; rank < size; rank++)
        ascending &= model->members[rank - 1] < model->members[rank];
    shmcoll_group *sorted;
    shmcoll_relation relation;
    OK(shmcoll_group_from_bitmap(2, bitmap, &sorted));
    OK(shmcoll_group_compare(model->group, sorted, &relation));
    EXPECT(relation == (ascending ? SHMCOLL_IDENTICAL : SHMCOLL_SIMILAR));
    OK(shmcoll_group_compare(model->group, other->group, &relation));
    EXPECT((relation != SHMCOLL_UNEQUAL) == (is_subset && size == other->size));
    OK(shmcoll_group_free(&sorted));
}

UNIT_TEST(groups_match_plain_lists)
{
    struct model pool[POOL] = {};
    uint64_t random = 1;
    for (int i = 0; i < POOL; i++)
        OK(shmcoll_group_dense(0, &pool[i].group));
    for (int round = 0; round < 20000; round++) {
        struct model *other = &pool[draw(&random, POOL)], *replaced = &pool[round % POOL];
        const struct model made = derive_randomly(&pool[draw(&random, POOL)], other, &random);
        check_against(&made, other);
        OK(shmcoll_group_free(&replaced->group));
        *replaced = made;
    }
    for (int i = 0; i < POOL; i++)
        OK(shmcoll_group_free(&pool[i].group));
}

UNIT_TEST(errors_name_the_index_and_value)
{
    shmcoll_group *ten, *result = nullptr;
    OK(shmcoll_group_dense(10, &ten));
    ck_assert_refused(shmcoll_group_include(ten, 2, (int[]){ 1, 10 }, &result), "ranks[1] = 10");
    ck_assert_refused(shmcoll_group_exclude(ten, 3, (int[]){ 4, 5, 4 }, &result),
                      "ranks[2] = 4 repeats");
    const shmcoll_range ranges[] = {
        { 0, 8, 2 }, { 9, 0, -3 }, { 3, 1, 1 }, { 0, INT_MAX, INT_MAX }
    };
    ck_assert_refused(shmcoll_group_range_include(ten, 2, ranges, &result),
                      "ranges[1] = (9, 0, -3) repeats rank 6");
    ck_assert_refused(shmcoll_group_range_include(ten, 1, ranges + 2, &result), "never reaches 1");
    ck_assert_refused(shmcoll_group_range_exclude(ten, 1, ranges + 3, &result),
                      "outside a group of 10");
    ck_assert_ptr_null(result);
    OK(shmcoll_group_free(&ten));
}

UNIT_TEST(strided_groups_store_no_members)
{
    shmcoll_group *all, *strided;
    OK(shmcoll_group_dense(INT_MAX, &all));
    OK(shmcoll_group_range_include(all, 1, &(shmcoll_range){ INT_MAX - 1, 0, -7 }, &strided));
    ck_assert_ptr_null(strided->members);
    ck_assert_int_eq(group_find(strided, INT_MAX - 15), 2);
    OK(shmcoll_group_retain(all));
    OK(shmcoll_group_free(&(shmcoll_group *){ all }));
    ck_assert_int_eq(all->size, INT_MAX);
    OK(shmcoll_group_free(&all));
    OK(shmcoll_group_free(&strided));
}
