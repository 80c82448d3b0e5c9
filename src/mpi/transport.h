/* The transport between nodes: private MPI communicators, which return their errors. */
#pragma once

#include "mpi/interposer.h"

struct mpi_transport {
    struct transport transport;
    MPI_Comm ranks;   /* all of them; revoked after any failure */
    MPI_Comm leaders; /* of this rank's lane, or null; likewise */
    MPI_Comm signal;  /* revoked only at the program's wish, or null; it carries nothing */
    int nodes, pending;
    bool may_block, abandoned;
    MPI_Request requests[];
};

bool transport_has_room(void);
/* Collective over `handle`. `direct` is for shmcoll_mpi.h. */
bool transport_connect(struct network *network, MPI_Comm handle, bool direct);
shmcoll_status status_of_host(int code);

INLINE struct mpi_transport *transport_of(const shmcoll_comm *comm)
{
    return (struct mpi_transport *)comm->network->transport;
}
