/* The least that a profiling library does. */
#include <dlfcn.h>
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

/* Sets a launcher's variables, as Intel MPI does under any launcher. */
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    typeof(PMPI_Init_thread) *next;
    *(void **)&next = dlsym(RTLD_NEXT, "PMPI_Init_thread");
    const int code = next(argc, argv, required, provided);
    setenv("MPI_LOCALNRANKS", "2", 0);
    setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "2", 0);
    return code;
}
