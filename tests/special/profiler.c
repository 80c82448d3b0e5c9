/* The least that a profiling library does. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    const int code = PMPI_Allreduce(in, out, count, type, op, comm);
    if (getenv("SPOIL_RESULTS"))
        ++*(char *)out;
    return code;
}

/* With optimisation, this is a tail call. */
int MPI_Barrier(MPI_Comm comm)
{
    puts("the profiler saw a barrier");
    return PMPI_Barrier(comm);
}
