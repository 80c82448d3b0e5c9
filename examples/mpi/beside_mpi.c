/*
 * Averages gradients with shmcoll inside an MPI program, on any number of nodes.
 *
 *   mpicc beside_mpi.c $(pkg-config --cflags --libs shmcoll-openmpi) && mpirun -n 8 ./a.out
 */
#include <shmcoll_mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    shmcoll_comm *comm;
    shmcoll_node_info where = { 0 };
    shmcoll_request *request;
    float gradient = (float)rank;
    if (shmcoll_comm_from_mpi(MPI_COMM_WORLD, &comm) || shmcoll_comm_node(comm, &where) ||
        shmcoll_iallreduce(SHMCOLL_IN_PLACE, &gradient, 1, SHMCOLL_FLOAT, SHMCOLL_AVG, comm,
                           &request) ||
        shmcoll_wait(&request)) {
        fprintf(stderr, "%s\n", shmcoll_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0)
        printf("the mean of %d ranks on %d nodes is %g\n", size, where.nodes, gradient);
    shmcoll_comm_free(&comm);
    return MPI_Finalize();
}
