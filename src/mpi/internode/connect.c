/* Builds the shared state for an MPI communicator, for the interposer and for shmcoll_mpi.h. */
#include "mpi/internode/transport.h"
#include "shmcoll_mpi.h"

#include <stdlib.h>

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

static bool spans_nodes(const struct applicant *all, int size)
{
    for (int rank = 1; rank < size; rank++)
        if (all[rank].site.node != all[0].site.node)
            return true;
    return false;
}

static shmcoll_status host_failed(void)
{
    return fail(host.survives_failures ? SHMCOLL_ERR_PROC_FAILED : SHMCOLL_ERR_SYSTEM,
                "MPI failed while the ranks were connecting");
}

/* Under ULFM it needs a transport of its own, which a failure can revoke. */
static shmcoll_status assemble_revocable(shmcoll_comm *fresh, MPI_Comm handle,
                                         const struct applicant *all, int size, bool direct,
                                         shmcoll_comm **comm)
{
    int rank;
    host.Comm_rank(handle, &rank);
    struct mpi_transport *own = transport_new_own(handle, direct);
    if (!own) {
        comm_abandon(fresh, false);
        return host_failed();
    }
    const shmcoll_status status = comm_assemble(fresh, all, rank, size, &own->transport, comm);
    if (!status && direct)
        (*comm)->host = (uintptr_t)own->signal;
    transport_release(&own->transport);
    return status;
}

shmcoll_status comm_from_host(MPI_Comm handle, bool direct, bool may_split, shmcoll_comm **comm)
{
    int rank, size;
    shmcoll_comm *fresh = *comm = nullptr;
    host.Comm_rank(handle, &rank);
    host.Comm_size(handle, &size);
    comm_new(interposer.job, size, &fresh);
    const struct applicant own = comm_applicant(interposer.job, fresh);
    struct applicant *all = or_abort(malloc((size_t)size * sizeof *all));
    shmcoll_status status;
    if (host.Allgather(&own, sizeof own, host.byte, all, sizeof own, host.byte, handle)) {
        comm_abandon(fresh, false);
        status = host_failed();
    } else if (!host.survives_failures || !spans_nodes(all, size)) {
        status = comm_assemble(fresh, all, rank, size, interposer.transport, comm);
    } else if (may_split) {
        status = assemble_revocable(fresh, handle, all, size, direct, comm);
    } else {
        comm_abandon(fresh, true);
        status = refuse("under ULFM, a duplicate across nodes must come from MPI_Comm_dup");
    }
    free(all);
    return status;
}

shmcoll_status shmcoll_comm_from_mpi(MPI_Comm mpi_comm, shmcoll_comm **comm)
{
    REQUIRE(comm);
    if (!interposer.job)
        return refuse("shmcoll is not active (%s); link it ahead of MPI, and call MPI_Init first",
                      outcome_reason(interposer.inactive));
    REQUIRE_USABLE(interposer.job);
    int is_inter, size;
    if (mpi_comm == host.null_comm || host.Comm_test_inter(mpi_comm, &is_inter) || is_inter ||
        host.Comm_size(mpi_comm, &size) || !lies_within_world(mpi_comm, size))
        return refuse("mpi_comm is not an intracommunicator within MPI_COMM_WORLD");
    return comm_from_host(mpi_comm, true, true, comm);
}

shmcoll_status shmcoll_comm_node(const shmcoll_comm *comm, shmcoll_node_info *info)
{
    REQUIRE(comm);
    REQUIRE(info);
    const struct position_among_nodes position = comm_position(comm);
    *info = (shmcoll_node_info){ position.node, position.nodes, comm_channel(comm)->rank,
                                 comm_channel(comm)->size, position.leader };
    return SHMCOLL_SUCCESS;
}
