/*
 * shmcoll communicators made from MPI ones, on one node or several.
 *
 * Link with the library of your MPI's family, ahead of MPI itself:
 *   mpicc app.c $(pkg-config --cflags --libs shmcoll-openmpi)
 * It holds all of shmcoll.h, and accelerates the program's MPI collectives too.
 */
#ifndef SHMCOLL_MPI_H
#define SHMCOLL_MPI_H

#include <mpi.h>
#include <shmcoll.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/*
 * Collective over an intracommunicator, between MPI_Init and MPI_Finalize, which frees the result
 * if shmcoll_comm_free has not. Calls on the result are MPI calls as far as thread levels go.
 *
 * Across nodes its requests advance only in shmcoll calls, and it survives a failure only if the
 * MPI has ULFM: otherwise the job ends with the cause.
 */
shmcoll_status shmcoll_comm_from_mpi(MPI_Comm mpi_comm, shmcoll_comm **comm);

typedef struct shmcoll_node_info {
    int node, nodes;          /* nodes are numbered in the order of their lowest ranks */
    int node_rank, node_size; /* among the communicator's ranks on this node */
    int leader;               /* the rank, in the communicator, of this node's first leader */
} shmcoll_node_info;

shmcoll_status shmcoll_comm_node(const shmcoll_comm *comm, shmcoll_node_info *info);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
