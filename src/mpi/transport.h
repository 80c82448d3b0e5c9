/* The transport between nodes: private MPI communicators, which return their errors. */
#pragma once

#include "mpi/interposer.h"

struct mpi_transport {
    struct transport transport;
    MPI_Comm ranks;   /* all of them; revoked after any failure */
    MPI_Comm leaders; /* of this rank's lane, or null; likewise */
    MPI_Comm signal;  /* likewise all, but revoked only at the program's wish; or null */
    const shmcoll_comm *comm;
    int nodes, pending;
    bool may_block, abandoned;
    struct {
        MPI_Request request;
        int expected; /* the bytes of a receive, or else MPI_UNDEFINED */
    } posted[];
};

bool transport_has_room(void);
/* Collective over `handle`. `direct` is for shmcoll_mpi.h. */
bool transport_connect(const shmcoll_comm *comm, struct network *network, MPI_Comm handle,
                       bool direct);
shmcoll_status status_of_host(int code);
/*
 * Whether it is revoked or has lost a rank. It must then stay until MPI_Finalize: Open MPI would
 * give its late messages to the next communicator with the same context id.
 */
bool host_has_spoilt(MPI_Comm handle);

INLINE struct mpi_transport *transport_of(const shmcoll_comm *comm)
{
    return (struct mpi_transport *)comm->network->transport;
}
