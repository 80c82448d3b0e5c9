/* An immutable map from ranks to world ranks. */
#pragma once

#include "base/status.h"

struct group_entry {
    int world_rank, rank;
};

struct shmcoll_group {
    _Atomic long references;
    int size;
    int first, stride;          /* an arithmetic progression, unless `members` is set */
    int *members;               /* world ranks, by rank */
    struct group_entry *sorted; /* by world rank */
};

shmcoll_status group_strided(int first, int stride, int size, shmcoll_group **result);
/* Takes over `members`, which came from malloc and holds no duplicate. */
shmcoll_status group_adopt(int *members, int size, shmcoll_group **result);
/* Room for `size` members, or null. */
int *group_new_members(size_t size);
/* SHMCOLL_UNDEFINED for a non-member. */
int group_find(const shmcoll_group *group, int world_rank);

INLINE int group_world_rank(const shmcoll_group *group, int rank)
{
    return group->members ? group->members[rank] : group->first + rank * group->stride;
}
