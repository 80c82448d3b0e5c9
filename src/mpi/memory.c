/* MPI_Alloc_mem serves blocks that are large enough to lend from the shared heap. */
#include "mpi/interposer.h"

INTERPOSE_AS(MPI_, Alloc_mem, false, (MPI_Aint size, MPI_Info info, void *result),
             (size, info, result))
{
    struct job *job = interposer.job;
    void *memory;
    if (!job || !result || info != MPI_INFO_NULL ||
        size < (MPI_Aint)job->settings->value[SET_LEND_FROM] ||
        heap_alloc(&job->heap, &job->segment, (size_t)size, &memory))
        return HOST(Alloc_mem)(size, info, result);
    memcpy(result, &memory, sizeof memory);
    return MPI_SUCCESS;
}

INTERPOSE(Free_mem, (void *memory), (memory))
{
    struct job *job = interposer.job;
    if (!job || !heap_holds(&job->segment, memory))
        return HOST(Free_mem)(memory);
    return heap_free(&job->heap, &job->segment, memory) ? raise_code(NULL, MPI_ERR_BASE)
                                                        : MPI_SUCCESS;
}
