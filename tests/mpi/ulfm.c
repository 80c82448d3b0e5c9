/* A rank dies; the rest revoke, shrink and go on. Needs Open MPI 5 with --with-ft ulfm. */
#include "support/expect.h"

#include <mpi.h>
#include <signal.h>

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
#include <mpi-ext.h>

static int barrier_class(MPI_Comm comm)
{
    int class;
    MPI_Error_class(MPI_Barrier(comm), &class);
    return class;
}

int main(int argc, char **argv)
{
    int rank, size, count;
    MPI_Comm comm, survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (rank == 0) {
        usleep(100000);
        MPIX_Comm_revoke(comm);
    }
    EXPECT(barrier_class(comm) == MPI_ERR_REVOKED);
    MPIX_Comm_agree(MPI_COMM_WORLD, &count);

    if (rank == argument(argc, argv, 1, 1)) {
        usleep(100000);
        raise(SIGKILL);
    }
    const int class = barrier_class(MPI_COMM_WORLD);
    EXPECT(class == MPI_ERR_PROC_FAILED || class == MPI_ERR_REVOKED);
    MPI_Group failed;
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed);
    MPI_Group_size(failed, &count);
    EXPECT(class == MPI_ERR_REVOKED || count == 1);
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    EXPECT(MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors) == MPI_SUCCESS);
    for (int round = 0; round < 100; round++) {
        EXPECT(MPI_Allreduce(&(int){ 1 }, &count, 1, MPI_INT, MPI_SUM, survivors) == MPI_SUCCESS);
        EXPECT(count == size - 1);
    }
    printf("rank %d recovered\n", rank);
    return MPI_Finalize();
}
#else
int main(void)
{
    fputs("this MPI has no ULFM\n", stderr);
    return 1;
}
#endif
