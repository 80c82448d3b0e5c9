/* New communicators from old ones. */
#include "comm/wait.h"

#include <stdlib.h>

struct application {
    int colour, key;
    board_offer offer; /* 0 if the rank has no room */
};

static int by_key(const void *a, const void *b, void *context)
{
    const struct application *all = context;
    const int left = *(const int *)a, right = *(const int *)b;
    if (all[left].key != all[right].key)
        return all[left].key < all[right].key ? -1 : 1;
    return left - right;
}

shmcoll_status shmcoll_comm_split(shmcoll_comm *comm, int colour, int key, shmcoll_comm **result)
{
    REQUIRE(comm);
    REQUIRE(result);
    if (colour < 0 && colour != SHMCOLL_UNDEFINED)
        return refuse("colour %d is negative", colour);
    *result = NULL;
    if (comm->network)
        return comm->job->host.spanning->split(comm, colour, key, result);
    comm_drain(comm);
    TRY(comm_status(comm)); /* a board offered in vain can never be reused */
    shmcoll_comm *fresh = NULL;
    if (colour != SHMCOLL_UNDEFINED)
        comm_new(comm->job, comm->size, &fresh);
    struct application all[SHMCOLL_MAX_RANKS];
    const struct application own = { colour, key, fresh ? fresh->offer : 0 };
    const shmcoll_status status = shmcoll_allgather(&own, all, sizeof own, SHMCOLL_BYTE, comm);
    if (status || colour == SHMCOLL_UNDEFINED) {
        comm_abandon(fresh, false);
        return status;
    }

    int chosen[SHMCOLL_MAX_RANKS], size = 0, rank = 0;
    for (int peer = 0; peer < comm->size; peer++)
        if (all[peer].colour == colour)
            chosen[size++] = peer;
    qsort_r(chosen, (size_t)size, sizeof *chosen, by_key, all);
    board_offer offers[SHMCOLL_MAX_RANKS];
    for (int peer = 0; peer < size; peer++) {
        offers[peer] = all[chosen[peer]].offer;
        rank = chosen[peer] == comm->rank ? peer : rank;
    }
    return comm_complete(fresh, offers, rank, size, result);
}

shmcoll_status shmcoll_comm_dup(shmcoll_comm *comm, shmcoll_comm **result)
{
    return shmcoll_comm_split(comm, 0, 0, result);
}

shmcoll_status shmcoll_comm_split_domain(shmcoll_comm *comm, shmcoll_domain domain, int key,
                                         shmcoll_comm **result)
{
    REQUIRE(comm);
    if ((unsigned)domain >= DOMAINS)
        return refuse("%d is not a shmcoll_domain", (int)domain);
    const struct segment *segment = &comm->job->segment;
    const int within_node = segment_member(segment, segment->rank)->place.in[domain] - NOWHERE;
    const int node = comm->network ? comm->network->node : 0;
    return shmcoll_comm_split(comm, node * (MAX_CPUS + 1) + within_node, key, result);
}

shmcoll_status shmcoll_comm_group(const shmcoll_comm *comm, shmcoll_group **group)
{
    REQUIRE(comm);
    REQUIRE(group);
    return comm_group_of(comm, NULL, group);
}
