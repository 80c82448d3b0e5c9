/*
 * Checks where the kernel put each rank's pages, on a machine with one CPU for each NUMA node.
 *
 *   shmcoll launch -n N placement NODES
 *
 * NODES is the bit set that must be used, or "own", or "nearest" if the last node has no memory.
 */
#include "shm/placement.h"
#include "comm/comm.h"
#include "support/direct.h"

int main(int argc, char **argv)
{
    shmcoll_comm *world, *own;
    unsigned pages[MAX_NUMA_NODES];
    long used = 0;
    OK(shmcoll_init(&world));
    for (uint64_t seed = 0; seed < 40; seed++)
        OK(play_checked(world, seed, 40000));
    EXPECT(argc == 2 && placement_count(&world->job->segment, world->rank, pages));
    for (int node = 0; node < 16; node++)
        used |= (long)(pages[node] > 0) << node;
    if (!strcmp(argv[1], "nearest") && world->rank == world->size - 1)
        EXPECT(used && used < 1 << world->rank);
    else
        EXPECT(used ==
               (argument(argc, argv, 1, 0) ? argument(argc, argv, 1, 0) : 1 << world->rank));
    OK(shmcoll_comm_split_domain(world, SHMCOLL_DOMAIN_PACKAGE, 0, &own));
    EXPECT(own->size == 1);
    OK(shmcoll_finalize(&world));
    return 0;
}
