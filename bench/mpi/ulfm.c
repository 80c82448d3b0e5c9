/*
 * Milliseconds from SIGKILL to rank 0's error, and to its first allreduce after shrinking. Needs
 * Open MPI 5 with --with-ft ulfm. Run it without and with shmcoll.
 */
#include "../bench.h"

#include <mpi.h>
#include <signal.h>

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
#include <mpi-ext.h>

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    uint64_t death = clock_now() + 50 * MILLISECOND;
    MPI_Bcast(&death, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    if (rank == 1) {
        const struct timespec until = timespec_of(death);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
        raise(SIGKILL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    const uint64_t noticed = clock_now();
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    MPI_Allreduce(MPI_IN_PLACE, &(int){ 1 }, 1, MPI_INT, MPI_SUM, survivors);
    if (rank == 0)
        printf("%.2f %.2f\n", (double)(noticed - death) / 1e6, (double)(clock_now() - death) / 1e6);
    return MPI_Finalize();
}
#else
int main(void)
{
    fputs("this MPI has no ULFM\n", stderr);
    return 1;
}
#endif
