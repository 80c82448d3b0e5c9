/*
 * MPI_Init with the interposer linked in, and one of its calls failing on one rank. The collective
 * that follows must work, accelerated or not.    init_faults CALL FAILS
 */
#include "support/expect.h"
#include "support/faulty.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    int size, count;
    calls_until_fault = argument(argc, argv, 2, 0) ? argument(argc, argv, 1, 0) : -1;
    MPI_Init(&argc, &argv);
    calls_until_fault = -1;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&(int){ 1 }, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(count == size);
    if (fault_was_reached)
        puts("a call failed");
    return MPI_Finalize();
}
