/* The least that a profiling library does. */
#include <mpi.h>
#include <stdio.h>

/* With optimisation, this is a tail call. */
int MPI_Barrier(MPI_Comm comm)
{
    puts("the profiler saw a barrier");
    return PMPI_Barrier(comm);
}
