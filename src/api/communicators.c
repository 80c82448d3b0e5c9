/* The direct API's ways to make a communicator. */
#include "comm/comm.h"

shmcoll_status shmcoll_comm_split(shmcoll_comm *comm, int colour, int key, shmcoll_comm **result)
{
    REQUIRE_USABLE(comm);
    REQUIRE(result);
    if (colour < 0 && colour != SHMCOLL_UNDEFINED)
        return refuse("colour %d is negative", colour);
    *result = nullptr;
    if (comm_recovery(comm))
        return comm_recovery(comm)->split(comm, colour, key, result);
    return comm_split(comm, colour == SHMCOLL_UNDEFINED ? NO_COLOUR : colour, key, result);
}

shmcoll_status shmcoll_comm_dup(shmcoll_comm *comm, shmcoll_comm **result)
{
    REQUIRE_USABLE(comm);
    REQUIRE(result);
    return comm_recovery(comm) ? shmcoll_comm_split(comm, 0, 0, result)
                               : comm_duplicate(comm, result);
}

shmcoll_status shmcoll_comm_split_domain(shmcoll_comm *comm, shmcoll_domain domain, int key,
                                         shmcoll_comm **result)
{
    REQUIRE_USABLE(comm);
    if ((unsigned)domain >= DOMAINS)
        return refuse("%d is not a shmcoll_domain", (int)domain);
    const struct segment *segment = &comm->job->segment;
    const int within_node = segment_member(segment, segment->rank)->place.in[domain] - NOWHERE;
    return shmcoll_comm_split(comm, comm_position(comm).node * (MAX_CPUS + 1) + within_node, key,
                              result);
}

shmcoll_status shmcoll_comm_create(shmcoll_comm *comm, const shmcoll_group *group,
                                   shmcoll_comm **result)
{
    REQUIRE_USABLE(comm);
    REQUIRE(group);
    REQUIRE(result);
    *result = nullptr;
    return comm_create(comm, group, result);
}

shmcoll_status shmcoll_comm_group(const shmcoll_comm *comm, shmcoll_group **group)
{
    REQUIRE(comm);
    REQUIRE(group);
    return comm_group_of(comm, nullptr, group);
}
