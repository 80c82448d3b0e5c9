/* A group's life, and the questions it answers. */
#include "group/group.h"
#include "group/bitmap.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

shmcoll_status group_strided(int first, int stride, int size, shmcoll_group **result)
{
    shmcoll_group *group = malloc(sizeof *group);
    if (!group)
        return out_of_memory();
    *group = (shmcoll_group){ 1, size, size ? first : 0, size > 1 ? stride : 1, nullptr, nullptr };
    *result = group;
    return SHMCOLL_SUCCESS;
}

int *group_new_members(size_t size)
{
    return calloc(size + 1, sizeof(int));
}

static int by_world_rank(const void *a, const void *b)
{
    const struct group_entry *left = a, *right = b;
    return (left->world_rank > right->world_rank) - (left->world_rank < right->world_rank);
}

shmcoll_status group_adopt(int *members, int size, shmcoll_group **result)
{
    const int first = members[0], stride = size > 1 ? members[1] - first : 1;
    int regular = 1;
    while (regular < size && members[regular] - members[regular - 1] == stride)
        regular++;
    if (regular >= size) {
        free(members);
        return group_strided(first, stride, size, result);
    }
    struct group_entry *sorted = calloc((size_t)size, sizeof *sorted);
    if (!sorted || group_strided(0, 1, size, result)) {
        free(sorted);
        free(members);
        return out_of_memory();
    }
    for (int rank = 0; rank < size; rank++)
        sorted[rank] = (struct group_entry){ members[rank], rank };
    qsort(sorted, (size_t)size, sizeof *sorted, by_world_rank);
    (*result)->members = members;
    (*result)->sorted = sorted;
    return SHMCOLL_SUCCESS;
}

int group_find(const shmcoll_group *group, int world_rank)
{
    if (group->members) {
        const struct group_entry key = { world_rank, 0 };
        const struct group_entry *found =
            bsearch(&key, group->sorted, (size_t)group->size, sizeof key, by_world_rank);
        return found ? found->rank : SHMCOLL_UNDEFINED;
    }
    const int64_t distance = (int64_t)world_rank - group->first, rank = distance / group->stride;
    return distance % group->stride || rank < 0 || rank >= group->size ? SHMCOLL_UNDEFINED
                                                                       : (int)rank;
}

shmcoll_status shmcoll_group_dense(int size, shmcoll_group **result)
{
    REQUIRE(result);
    return size < 0 ? refuse("size %d is negative", size) : group_strided(0, 1, size, result);
}

shmcoll_status shmcoll_group_retain(shmcoll_group *group)
{
    REQUIRE(group);
    atomic_fetch_add(&group->references, 1);
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_free(shmcoll_group **group)
{
    REQUIRE(group);
    if (*group && atomic_fetch_sub(&(*group)->references, 1) == 1) {
        free((*group)->members);
        free((*group)->sorted);
        free(*group);
    }
    *group = nullptr;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_size(const shmcoll_group *group, int *size)
{
    REQUIRE(group);
    REQUIRE(size);
    *size = group->size;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_rank(const shmcoll_group *group, int world_rank, int *rank)
{
    REQUIRE(group);
    REQUIRE(rank);
    *rank = group_find(group, world_rank);
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_to_world(const shmcoll_group *group, int rank, int *world_rank)
{
    REQUIRE(group);
    REQUIRE(world_rank);
    if (rank < 0 || rank >= group->size)
        return refuse("rank %d is outside a group of %d", rank, group->size);
    *world_rank = group_world_rank(group, rank);
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_translate(const shmcoll_group *from, size_t count, const int *ranks,
                                       const shmcoll_group *to, int *translated)
{
    REQUIRE(from);
    REQUIRE(to);
    if (count && !(ranks && translated))
        return refuse("ranks or translated is null");
    for (size_t i = 0; i < count; i++)
        if (ranks[i] < 0 || ranks[i] >= from->size)
            return refuse("ranks[%zu] = %d is outside a group of %d", i, ranks[i], from->size);
    for (size_t i = 0; i < count; i++)
        translated[i] = group_find(to, group_world_rank(from, ranks[i]));
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_is_subset(const shmcoll_group *part, const shmcoll_group *whole,
                                       int *is_subset)
{
    REQUIRE(part);
    REQUIRE(whole);
    REQUIRE(is_subset);
    int rank = 0;
    while (rank < part->size && group_find(whole, group_world_rank(part, rank)) >= 0)
        rank++;
    *is_subset = rank == part->size;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_compare(const shmcoll_group *a, const shmcoll_group *b,
                                     shmcoll_relation *relation)
{
    REQUIRE(relation);
    int is_subset;
    TRY(shmcoll_group_is_subset(a, b, &is_subset));
    *relation = is_subset && a->size == b->size ? SHMCOLL_IDENTICAL : SHMCOLL_UNEQUAL;
    for (int rank = 0; rank < a->size && *relation == SHMCOLL_IDENTICAL; rank++)
        if (group_world_rank(a, rank) != group_world_rank(b, rank))
            *relation = SHMCOLL_SIMILAR;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_to_bitmap(const shmcoll_group *group, size_t words, uint64_t *bitmap)
{
    REQUIRE(group);
    REQUIRE(bitmap);
    for (int rank = 0; rank < group->size; rank++)
        if ((size_t)group_world_rank(group, rank) / 64 >= words)
            return refuse("rank %d is world rank %d, beyond a bitmap of %zu words", rank,
                          group_world_rank(group, rank), words);
    memset(bitmap, 0, words * sizeof *bitmap);
    for (int rank = 0; rank < group->size; rank++)
        bitmap_add(bitmap, (size_t)group_world_rank(group, rank));
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_group_from_bitmap(size_t words, const uint64_t *bitmap,
                                         shmcoll_group **result)
{
    REQUIRE(bitmap);
    REQUIRE(result);
    if (words > INT_MAX / 64)
        return refuse("a bitmap of %zu words holds more ranks than an int can count", words);
    size_t size = 0;
    for (size_t word = 0; word < words; word++)
        size += (size_t)__builtin_popcountll(bitmap[word]);
    int *members = group_new_members(size), *next = members;
    if (!members)
        return out_of_memory();
    for (size_t word = 0; word < words; word++)
        for (uint64_t bits = bitmap[word]; bits; bits &= bits - 1)
            *next++ = (int)word * 64 + __builtin_ctzll(bits);
    return group_adopt(members, (int)size, result);
}
