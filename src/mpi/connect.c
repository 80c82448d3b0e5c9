/* Builds the shared state for an MPI communicator, for the interposer and for shmcoll_mpi.h. */
#include "mpi/interposer.h"
#include "shmcoll_mpi.h"

#include <stdlib.h>

struct application {
    board_offer offer;
    int node, can_lead;
};

void *need(void *memory)
{
    if (!memory) {
        say("rank %d ran out of memory", interposer.world_rank);
        abort();
    }
    return memory;
}

bool lies_within_world(MPI_Comm handle, int size)
{
    int *ranks = need(calloc(2 * (size_t)size, sizeof *ranks)), *in_world = ranks + size;
    for (int rank = 0; rank < size; rank++)
        ranks[rank] = rank;
    MPI_Group group;
    host.Comm_group(handle, &group);
    bool within = !host.Group_translate_ranks(group, size, ranks, interposer.world_group, in_world);
    host.Group_free(&group);
    for (int rank = 0; rank < size; rank++)
        within &= in_world[rank] != MPI_UNDEFINED;
    free(ranks);
    return within;
}

static struct network *map_nodes(const struct application *all, int rank, int size)
{
    int *names = need(malloc((size_t)size * sizeof *names));
    for (int peer = 0; peer < size; peer++)
        names[peer] = all[peer].node;
    struct network *network = need(network_new(names, rank, size, interposer.job->settings));
    free(names);
    return network;
}

static enum outcome connect_ranks(shmcoll_comm *fresh, MPI_Comm handle,
                                  const struct application *all, int size, enum reach reach)
{
    board_offer offers[SHMCOLL_MAX_RANKS];
    int rank, node_rank = 0, node_size = 0;
    bool all_have_room = true, all_can_lead = true;
    host.Comm_rank(handle, &rank);
    for (int peer = 0; peer < size; peer++) {
        all_have_room &= all[peer].offer != 0;
        all_can_lead &= all[peer].can_lead;
        node_rank = peer == rank ? node_size : node_rank;
        if (all[peer].node == interposer.node)
            offers[node_size++] = all[peer].offer;
    }
    const bool spans = node_size < size;
    if (!all_have_room || (spans && (reach == ONE_NODE || !all_can_lead)))
        return all_have_room ? SEVERAL_NODES : MEMORY_CAP;
    struct network *network = spans ? map_nodes(all, rank, size) : NULL;
    const enum outcome outcome = !spans                                         ? ACCELERATED
                                 : network->nodes == size && reach != ANY_NODES ? NOTHING_SHARED
                                 : leaders_connect(network, handle)             ? ACCELERATED
                                                                                : SETUP_FAILED;
    if (outcome != ACCELERATED) {
        network_free(network);
        return outcome;
    }
    comm_complete(fresh, offers, node_rank, node_size, &fresh);
    fresh->network = network;
    fresh->rank = rank;
    fresh->size = size;
    return ACCELERATED;
}

void *comm_connect_mpi(MPI_Comm handle, int size, enum reach reach)
{
    shmcoll_comm *fresh;
    comm_new(interposer.job, (int)min_size((size_t)size, SHMCOLL_MAX_RANKS), &fresh);
    const struct application own = { fresh ? fresh->offer : 0, interposer.node,
                                     leaders_have_room() };
    struct application *all = need(malloc((size_t)size * sizeof *all));
    const enum outcome outcome =
        host.Allgather(&own, sizeof own, host.byte, all, sizeof own, host.byte, handle)
            ? SETUP_FAILED
            : connect_ranks(fresh, handle, all, size, reach);
    free(all);
    if (outcome == ACCELERATED)
        return fresh;
    comm_abandon(fresh, outcome != SETUP_FAILED);
    return as_state(outcome);
}

shmcoll_status shmcoll_comm_from_mpi(MPI_Comm mpi_comm, shmcoll_comm **comm)
{
    REQUIRE(comm);
    if (!interposer.job)
        return refuse("shmcoll is not active (%s); link it ahead of MPI, and call MPI_Init first",
                      outcome_reason(interposer.inactive));
    int is_inter, size;
    if (mpi_comm == host.null_comm || host.Comm_test_inter(mpi_comm, &is_inter) || is_inter ||
        host.Comm_size(mpi_comm, &size) || !lies_within_world(mpi_comm, size))
        return refuse("mpi_comm is not an intracommunicator within MPI_COMM_WORLD");
    void *state = comm_connect_mpi(mpi_comm, size, ANY_NODES);
    *comm = is_outcome(state) ? NULL : state;
    return *comm ? SHMCOLL_SUCCESS
                 : fail(state == as_state(MEMORY_CAP) ? SHMCOLL_ERR_MEMORY : SHMCOLL_ERR_SYSTEM,
                        "%s", outcome_reason((enum outcome)(uintptr_t)state));
}

shmcoll_status shmcoll_comm_node(const shmcoll_comm *comm, shmcoll_node_info *info)
{
    REQUIRE(comm);
    REQUIRE(info);
    const struct network *network = comm->network;
    *info = (shmcoll_node_info){ 0, 1, comm_channel(comm)->rank, comm_channel(comm)->size, 0 };
    if (network) {
        info->node = network->node;
        info->nodes = network->nodes;
        info->leader = network->line[network->node_start[network->node]];
    }
    return SHMCOLL_SUCCESS;
}
