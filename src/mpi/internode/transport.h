/* The transport between nodes: private MPI communicators, which return their errors. */
#pragma once

#include "mpi/interposer.h"

struct mpi_transport {
    struct transport transport;
    MPI_Comm ranks;     /* unless it is common, revoked after any failure */
    MPI_Comm signal;    /* the same ranks, revoked only at the program's wish; or null */
    MPI_Comm revocable; /* that one, or the program's own, while it lives */
    bool abandoned;
};

/* On interposer.private_world. */
struct transport *transport_new_common(void);
/* Collective over `handle`. `direct` is for shmcoll_mpi.h. Null if the host fails. */
struct mpi_transport *transport_new_own(MPI_Comm handle, bool direct);
shmcoll_status status_of_host(int code);
/*
 * Whether it is revoked or has lost a rank. It must then stay until MPI_Finalize: Open MPI would
 * give its late messages to the next communicator with the same context id.
 */
bool host_has_spoilt(MPI_Comm handle);

INLINE struct mpi_transport *transport_of(const shmcoll_comm *comm)
{
    return (struct mpi_transport *)comm->network->wire.transport;
}
