/* Builds the shared state for an MPI communicator, for the interposer and for shmcoll_mpi.h. */
#include "mpi/transport.h"
#include "shmcoll_mpi.h"

#include <stdlib.h>

struct application {
    board_offer offer;
    int node, world_rank;
    int64_t can_span;
};

int *translate_ranks(MPI_Group from, int size, MPI_Group to)
{
    int *translated = or_abort(malloc(2 * (size_t)size * sizeof *translated)),
        *ranks = translated + size;
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = rank;
        translated[rank] = MPI_UNDEFINED;
    }
    host.Group_translate_ranks(from, size, ranks, to, translated);
    return translated;
}

bool lies_within_world(MPI_Comm handle, int size)
{
    MPI_Group group;
    host.Comm_group(handle, &group);
    int *in_world = translate_ranks(group, size, interposer.world_group);
    host.Group_free(&group);
    bool within = true;
    for (int rank = 0; rank < size; rank++)
        within &= in_world[rank] != MPI_UNDEFINED;
    free(in_world);
    return within;
}

static struct network *map_nodes(const struct application *all, int rank, int size)
{
    int *names = or_abort(malloc((size_t)size * sizeof *names));
    for (int peer = 0; peer < size; peer++)
        names[peer] = all[peer].node;
    struct network *network = or_abort(network_new(names, rank, size, interposer.job->settings));
    free(names);
    for (int peer = 0; peer < size; peer++)
        network->world_ranks[peer] = all[peer].world_rank;
    return network;
}

static enum outcome connect_ranks(shmcoll_comm *fresh, MPI_Comm handle,
                                  const struct application *all, int size, enum reach reach)
{
    board_offer offers[SHMCOLL_MAX_RANKS];
    int rank, node_rank = 0, node_size = 0;
    bool all_have_room = true, all_can_span = true;
    host.Comm_rank(handle, &rank);
    for (int peer = 0; peer < size; peer++) {
        all_have_room &= all[peer].offer != 0;
        all_can_span &= all[peer].can_span;
        node_rank = peer == rank ? node_size : node_rank;
        if (all[peer].node == interposer.node)
            offers[node_size++] = all[peer].offer;
    }
    const bool spans = node_size < size;
    if (!all_have_room || (spans && (reach == ONE_NODE || !all_can_span)))
        return all_have_room ? SEVERAL_NODES : MEMORY_CAP;
    struct network *network = spans ? map_nodes(all, rank, size) : NULL;
    const enum outcome outcome = !spans                                         ? ACCELERATED
                                 : network->nodes == size && reach != ANY_NODES ? NOTHING_SHARED
                                 : transport_connect(fresh, network, handle, reach == ANY_NODES)
                                     ? ACCELERATED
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
                                     interposer.world_rank, transport_has_room() };
    struct application *all = or_abort(malloc((size_t)size * sizeof *all));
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

shmcoll_status comm_from_host(MPI_Comm handle, shmcoll_comm **comm)
{
    int size;
    host.Comm_size(handle, &size);
    void *state = comm_connect_mpi(handle, size, ANY_NODES);
    *comm = is_outcome(state) ? NULL : state;
    if (*comm && (*comm)->network && host.survives_failures)
        (*comm)->host = (uintptr_t)transport_of(*comm)->signal;
    if (*comm)
        return SHMCOLL_SUCCESS;
    if (state == as_state(SEVERAL_NODES))
        return fail(SHMCOLL_ERR_MEMORY, "a rank holds too many communicators across nodes");
    if (state == as_state(MEMORY_CAP))
        return fail(SHMCOLL_ERR_MEMORY, "%s", outcome_reason(MEMORY_CAP));
    return fail(host.survives_failures ? SHMCOLL_ERR_PROC_FAILED : SHMCOLL_ERR_SYSTEM,
                "MPI failed while the ranks were connecting");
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
    return comm_from_host(mpi_comm, comm);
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
