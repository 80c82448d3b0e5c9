/* What the interposer's cases share. */
#pragma once

#include "support/cases.h"

#include <mpi.h>

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(Name) MPI_##Name##_init
#else
#include <mpi-ext.h>
#define PERSISTENT(Name) MPIX_##Name##_init
#endif

#define WORLD MPI_COMM_WORLD
static int rank, size;

static inline int count_ranks(MPI_Comm comm)
{
    int count = 0;
    EXPECT(MPI_Allreduce(&(int){ 1 }, &count, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    return count;
}

static inline int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline void start_mpi(int level)
{
    MPI_Init_thread(nullptr, nullptr, level, &(int){});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
}

static inline int run_under_mpi(const struct test_case *chosen)
{
    if (!chosen->starts_itself)
        start_mpi(chosen->uses_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    chosen->run();
    return chosen->starts_itself ? 0 : MPI_Finalize();
}
