/* shmcoll_mpi.h on any placement.    beside BATCHES LARGEST NODES [CHURN] */
#include "shmcoll_mpi.h"
#include "support/direct.h"

static void play_pair(shmcoll_comm *comm, uint64_t *seed, size_t largest)
{
    int rank, size;
    struct part parts[2];
    shmcoll_request *requests[2] = {};
    OK(shmcoll_comm_rank(comm, &rank));
    OK(shmcoll_comm_size(comm, &size));
    for (int i = 0; i < 2; i++) {
        const struct scenario scenario =
            scenario_draw(draw(seed, 1 << 30), size, i ? largest : 20 * largest);
        part_build(&parts[i], scenario, rank, nullptr);
        OK(play_direct(&parts[i], comm, draw(seed, 2) ? PLAY_BLOCKING : PLAY_NONBLOCKING,
                       &requests[i]));
    }
    OK(shmcoll_wait_all(2, requests));
    for (int i = 0; i < 2; i++) {
        part_check(&parts[i]);
        part_free(&parts[i], nullptr);
    }
}

/* Longer than the pipeline of two leaders, and not a multiple of anything. */
static void play_long_calls(shmcoll_comm *comm, int rank, int size)
{
    for (enum collective kind = 0; kind < COLLECTIVES; kind++) {
        struct part part;
        if (is_neighbourly(kind))
            continue;
        part_build(&part,
                   (struct scenario){ .seed = kind,
                                      .kind = kind,
                                      .size = size,
                                      .root = size - 1,
                                      .in_place = kind % 2 == 0,
                                      .type = SHMCOLL_INT64,
                                      .op = OP_SUM,
                                      .count = 327681 },
                   rank, nullptr);
        OK(play_direct(&part, comm, PLAY_BLOCKING, nullptr));
        part_check(&part);
        part_free(&part, nullptr);
    }
}

static void expect_world_ranks(shmcoll_comm *comm, int stride)
{
    int rank, size, world_rank, first;
    shmcoll_group *group;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    OK(shmcoll_comm_rank(comm, &rank));
    OK(shmcoll_comm_size(comm, &size));
    OK(shmcoll_comm_group(comm, &group));
    first = world_rank;
    OK(shmcoll_bcast(&first, 1, SHMCOLL_INT32, 0, comm));
    EXPECT(world_rank == first + rank * stride);
    for (int i = 0; i < size; i++) {
        OK(shmcoll_group_to_world(group, i, &world_rank));
        EXPECT(world_rank == first + i * stride);
    }
    OK(shmcoll_group_free(&group));
    OK(shmcoll_comm_free(&comm));
}

static void make_communicators(shmcoll_comm *world, int rank, int size)
{
    shmcoll_comm *made;
    shmcoll_node_info info;
    OK(shmcoll_comm_dup(world, &made));
    expect_world_ranks(made, 1);
    OK(shmcoll_comm_split(world, rank ? rank % 2 : SHMCOLL_UNDEFINED, -rank, &made));
    EXPECT(!made == !rank);
    if (made)
        expect_world_ranks(made, -2);
    OK(shmcoll_comm_split_domain(world, SHMCOLL_DOMAIN_PACKAGE, 0, &made));
    OK(shmcoll_comm_node(made, &info));
    EXPECT(info.nodes == 1);
    OK(shmcoll_comm_free(&made));

    shmcoll_group *all, *ends;
    OK(shmcoll_comm_group(world, &all));
    OK(shmcoll_group_include(all, 2, (int[]){ size - 1, 0 }, &ends));
    /* The last rank needs the first one's request to advance, and neither needs the others. */
    shmcoll_request *request;
    usleep(rank == size - 1 ? 20000 : 0);
    OK(shmcoll_ibarrier(world, &request));
    if (rank == size - 1)
        OK(shmcoll_wait(&request));
    if (rank == 0 || rank == size - 1) {
        OK(shmcoll_comm_create(world, ends, &made));
        expect_world_ranks(made, 1 - size);
    }
    OK(shmcoll_wait(&request));
    OK(shmcoll_group_free(&ends));
    OK(shmcoll_group_free(&all));
}

/* With spare boards in stock, nothing else would come to free these communicators' transports. */
static void free_with_requests_pending(shmcoll_comm *comm)
{
    enum { MORE_THAN_THE_LIMIT = 70 };
    shmcoll_comm *made[MORE_THAN_THE_LIMIT];
    for (int i = 0; i < MORE_THAN_THE_LIMIT; i++)
        OK(shmcoll_comm_from_mpi(MPI_COMM_SELF, &made[i]));
    for (int i = 0; i < MORE_THAN_THE_LIMIT; i++)
        OK(shmcoll_comm_free(&made[i]));
    for (int i = 0; i < MORE_THAN_THE_LIMIT; i++) {
        shmcoll_request *request;
        OK(shmcoll_comm_dup(comm, made));
        OK(shmcoll_ibarrier(*made, &request));
        OK(shmcoll_comm_free(made));
        OK(shmcoll_wait(&request));
    }
}

/* Odd ranks reach the barrier only once the others have advanced their request from inside it. */
static void progress_from_a_blocking_call(shmcoll_comm *comm, int rank, int size)
{
    int sum;
    shmcoll_request *request;
    OK(shmcoll_allreduce_init(&rank, &sum, 1, SHMCOLL_INT32, SHMCOLL_SUM, comm, &request));
    for (int round = 0; round < 2; round++) {
        sum = -1;
        usleep(rank % 2 ? 10000 : 0);
        OK(shmcoll_start(request));
        if (rank % 2)
            OK(shmcoll_wait(&request));
        OK(shmcoll_barrier(comm));
        OK(shmcoll_wait(&request));
        EXPECT(sum == size * (size - 1) / 2);
    }
    OK(shmcoll_request_free(&request));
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
        progress_from_a_blocking_call(comm, rank, size);
        if (shuffled && argument(argc, argv, 4, 0))
            free_with_requests_pending(comm);
        if (!shuffled)
            make_communicators(comm, rank, size);
        OK(shmcoll_comm_free(&comm));
    }
    PMPI_Barrier(MPI_COMM_WORLD); /* so that a report means that all ranks passed */
    return MPI_Finalize();
}
