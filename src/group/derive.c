/* New groups from old ones. */
#include "group/bitmap.h"
#include "group/group.h"

#include <stdlib.h>

/* The ranks that a caller listed, either one by one or as ranges. */
struct selection {
    size_t count;
    const int *ranks;
    const shmcoll_range *ranges;
};

static shmcoll_range range_at(struct selection selection, size_t i)
{
    return selection.ranges ? selection.ranges[i]
                            : (shmcoll_range){ selection.ranks[i], selection.ranks[i], 1 };
}

static int64_t range_length(shmcoll_range range)
{
    return ((int64_t)range.last - range.first) / range.stride + 1;
}

static shmcoll_status refuse_entry(struct selection selection, size_t i, const char *fault,
                                   int number)
{
    const shmcoll_range range = range_at(selection, i);
    if (!selection.ranges)
        return refuse("ranks[%zu] = %d %s %d", i, range.first, fault, number);
    return refuse("ranges[%zu] = (%d, %d, %d) %s %d", i, range.first, range.last, range.stride,
                  fault, number);
}

static shmcoll_status check_bounds(const shmcoll_group *group, struct selection selection)
{
    for (size_t i = 0; i < selection.count; i++) {
        const shmcoll_range range = range_at(selection, i);
        if (range.stride == 0 ||
            (range.stride > 0 ? range.last < range.first : range.last > range.first))
            return refuse_entry(selection, i, "never reaches", range.last);
        const int64_t end = range.first + (range_length(range) - 1) * range.stride;
        if (range.first < 0 || range.first >= group->size || end < 0 || end >= group->size)
            return refuse_entry(selection, i, "is outside a group of", group->size);
    }
    return SHMCOLL_SUCCESS;
}

/* Marks the selected ranks in `seen`, and lists their world ranks in order. */
static shmcoll_status walk(const shmcoll_group *group, struct selection selection, uint64_t *seen,
                           int *members, int *size)
{
    for (size_t i = 0; i < selection.count; i++) {
        const shmcoll_range range = range_at(selection, i);
        for (int64_t step = 0, length = range_length(range); step < length; step++) {
            const int rank = (int)(range.first + step * range.stride);
            if (bitmap_has(seen, (size_t)rank))
                return refuse_entry(selection, i, "repeats rank", rank);
            bitmap_add(seen, (size_t)rank);
            members[(*size)++] = group_world_rank(group, rank);
        }
    }
    return SHMCOLL_SUCCESS;
}

static shmcoll_status select_ranks(const shmcoll_group *group, struct selection selection,
                                   bool include, shmcoll_group **result)
{
    REQUIRE(group);
    REQUIRE(result);
    if (selection.count && !selection.ranks && !selection.ranges)
        return refuse("the list of %zu ranks or ranges is null", selection.count);
    TRY(check_bounds(group, selection));
    if (include && selection.count == 1 && !group->members) {
        const shmcoll_range range = range_at(selection, 0);
        const int size = (int)range_length(range);
        return group_strided(group_world_rank(group, range.first),
                             size > 1 ? group->stride * range.stride : 1, size, result);
    }
    size_t room = include ? 0 : (size_t)group->size;
    for (size_t i = 0; i < selection.count; i++)
        room = min_size(room + (size_t)range_length(range_at(selection, i)), (size_t)group->size);
    uint64_t *seen = calloc(BITMAP_WORDS(group->size) + 1, sizeof *seen);
    int *members = group_new_members(room), size = 0;
    const shmcoll_status status =
        seen && members ? walk(group, selection, seen, members, &size) : out_of_memory();
    if (!status && !include) {
        size = 0;
        for (int rank = 0; rank < group->size; rank++)
            if (!bitmap_has(seen, (size_t)rank))
                members[size++] = group_world_rank(group, rank);
    }
    free(seen);
    if (status)
        free(members);
    return status ? status : group_adopt(members, size, result);
}

shmcoll_status shmcoll_group_include(const shmcoll_group *group, size_t count, const int *ranks,
                                     shmcoll_group **result)
{
    return select_ranks(group, (struct selection){ count, ranks, nullptr }, true, result);
}

shmcoll_status shmcoll_group_exclude(const shmcoll_group *group, size_t count, const int *ranks,
                                     shmcoll_group **result)
{
    return select_ranks(group, (struct selection){ count, ranks, nullptr }, false, result);
}

shmcoll_status shmcoll_group_range_include(const shmcoll_group *group, size_t count,
                                           const shmcoll_range *ranges, shmcoll_group **result)
{
    return select_ranks(group, (struct selection){ count, nullptr, ranges }, true, result);
}

shmcoll_status shmcoll_group_range_exclude(const shmcoll_group *group, size_t count,
                                           const shmcoll_range *ranges, shmcoll_group **result)
{
    return select_ranks(group, (struct selection){ count, nullptr, ranges }, false, result);
}

enum set_operation { UNION, INTERSECTION, DIFFERENCE };

/* Appends the members of `group` that are, or are not, in `other`. */
static int filter(int *members, const shmcoll_group *group, const shmcoll_group *other, bool inside)
{
    int size = 0;
    for (int rank = 0; rank < group->size; rank++)
        if ((group_find(other, group_world_rank(group, rank)) >= 0) == inside)
            members[size++] = group_world_rank(group, rank);
    return size;
}

static shmcoll_status combine(const shmcoll_group *a, const shmcoll_group *b,
                              enum set_operation operation, shmcoll_group **result)
{
    REQUIRE(a);
    REQUIRE(b);
    REQUIRE(result);
    int *members = group_new_members((size_t)a->size + (operation == UNION ? (size_t)b->size : 0));
    if (!members)
        return out_of_memory();
    if (operation != UNION)
        return group_adopt(members, filter(members, a, b, operation == INTERSECTION), result);
    for (int rank = 0; rank < a->size; rank++)
        members[rank] = group_world_rank(a, rank);
    return group_adopt(members, a->size + filter(members + a->size, b, a, false), result);
}

shmcoll_status shmcoll_group_union(const shmcoll_group *a, const shmcoll_group *b,
                                   shmcoll_group **result)
{
    return combine(a, b, UNION, result);
}

shmcoll_status shmcoll_group_intersection(const shmcoll_group *a, const shmcoll_group *b,
                                          shmcoll_group **result)
{
    return combine(a, b, INTERSECTION, result);
}

shmcoll_status shmcoll_group_difference(const shmcoll_group *a, const shmcoll_group *b,
                                        shmcoll_group **result)
{
    return combine(a, b, DIFFERENCE, result);
}
