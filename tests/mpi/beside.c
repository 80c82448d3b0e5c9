/* shmcoll_mpi.h on any placement: random calls, blocking and not.    beside BATCHES LARGEST NODES
 */
#include "coll/network.h"
#include "shmcoll_mpi.h"
#include "support/direct.h"

static void play_pair(shmcoll_comm *comm, uint64_t *seed, size_t largest)
{
    int rank, size;
    struct part parts[2];
    shmcoll_request *requests[2] = { 0 };
    OK(shmcoll_comm_rank(comm, &rank));
    OK(shmcoll_comm_size(comm, &size));
    for (int i = 0; i < 2; i++) {
        struct scenario scenario;
        do
            scenario = scenario_draw(draw(seed, 1 << 30), size, i ? largest : 20 * largest);
        while (!network_handles(scenario.kind));
        part_build(&parts[i], scenario, rank, NULL);
        OK(play_direct(&parts[i], comm, draw(seed, 2) ? PLAY_BLOCKING : PLAY_NONBLOCKING,
                       &requests[i]));
    }
    OK(shmcoll_wait_all(2, requests));
    for (int i = 0; i < 2; i++) {
        part_check(&parts[i]);
        part_free(&parts[i], NULL);
    }
}

/* Longer than a segment for each of two leaders, and not a multiple of anything. */
static void play_long_calls(shmcoll_comm *comm, int rank, int size)
{
    for (enum collective kind = BCAST; kind < COLLECTIVES; kind++) {
        struct part part;
        if (!network_handles(kind))
            continue;
        part_build(&part,
                   (struct scenario){ .seed = kind,
                                      .kind = kind,
                                      .size = size,
                                      .root = size - 1,
                                      .in_place = kind % 2 == 0,
                                      .type = SHMCOLL_INT64,
                                      .op = OP_SUM,
                                      .count = 229377 },
                   rank, NULL);
        OK(play_direct(&part, comm, PLAY_BLOCKING, NULL));
        part_check(&part);
        part_free(&part, NULL);
    }
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    uint64_t seed = 0;
    for (int shuffled = 0; shuffled < 2; shuffled++) {
        MPI_Comm mpi_comm;
        shmcoll_comm *comm;
        shmcoll_node_info info;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_split(MPI_COMM_WORLD, 0, shuffled ? rank % 2 : 0, &mpi_comm);
        MPI_Comm_rank(mpi_comm, &rank);
        OK(shmcoll_comm_from_mpi(mpi_comm, &comm));
        MPI_Comm_free(&mpi_comm);
        OK(shmcoll_comm_node(comm, &info));
        EXPECT(info.nodes == argument(argc, argv, 3, 1) &&
               (info.leader == rank) == !info.node_rank);
        for (long batch = 0; batch < argument(argc, argv, 1, 50); batch++)
            play_pair(comm, &seed, (size_t)argument(argc, argv, 2, 20000));
        play_long_calls(comm, rank, size);
        OK(shmcoll_comm_free(&comm));
    }
    PMPI_Barrier(MPI_COMM_WORLD); /* so that a report means that all ranks passed */
    return MPI_Finalize();
}
