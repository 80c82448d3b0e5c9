/* MPI_Alloc_mem serves blocks that are large enough to lend from the shared heap. */
#include "mpi/interposer.h"

/* Outlives the job, since a block may be freed late in MPI_Finalize. */
static struct segment segment;

/* A forked child expects private memory, as it would have had from the host. */
static void before_fork(void)
{
    if (interposer.job)
        heap_snapshot(&interposer.job->heap);
}

static void in_parent(void)
{
    if (interposer.job)
        heap_end_snapshot(&interposer.job->heap, false);
}

static void in_child(void)
{
    if (interposer.job)
        heap_end_snapshot(&interposer.job->heap, true);
}

static void start_using_heap(void)
{
    segment = interposer.job->segment;
    pthread_atfork(before_fork, in_parent, in_child);
}

INTERPOSE_AS(MPI_, Alloc_mem, false, (MPI_Aint size, MPI_Info info, void *result),
             (size, info, result))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct job *job = interposer.job;
    void *memory;
    if (!job || !result || size < (MPI_Aint)job->settings->value[SET_LEND_FROM] ||
        info != MPI_INFO_NULL || heap_alloc(&job->heap, &job->segment, (size_t)size, &memory))
        return HOST(Alloc_mem)(size, info, result);
    pthread_once(&once, start_using_heap);
    memcpy(result, &memory, sizeof memory);
    return MPI_SUCCESS;
}

INTERPOSE(Free_mem, (void *memory), (memory))
{
    struct job *job = interposer.job;
    if (!segment.header || !heap_holds(&segment, memory))
        return HOST(Free_mem)(memory);
    return job && heap_free(&job->heap, &job->segment, memory) ? raise_code(NULL, MPI_ERR_BASE)
                                                               : MPI_SUCCESS;
}
