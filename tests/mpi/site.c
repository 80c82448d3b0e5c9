/* What a site that preloads shmcoll for everyone relies on.    mpiexec -n N site NAME */
#include "support/footprint.h"
#include "support/mpi_cases.h"

#include <dlfcn.h>

/* Looked up as mpi4py does, since the host may not have them. */
#define FIND(name) EXPECT((*(void **)&(name) = dlsym(RTLD_DEFAULT, "MPI_" #name "_c")))

static void use_large_counts(void)
{
    int (*Allreduce)(const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm);
    int (*Igatherv)(const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
                    const MPI_Aint *, MPI_Datatype, int, MPI_Comm, MPI_Request *);
    FIND(Allreduce);
    FIND(Igatherv);
    const MPI_Count counts[] = { 1, 0, 1 };
    const MPI_Aint starts[] = { 1, 0, 0 };
    int sum = 0, ranks[2] = { -1, -1 };
    MPI_Request request;
    Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int round = 0; round < 3; round++) {
        Igatherv(&rank, counts[rank], MPI_INT, ranks, rank == 1 ? counts : nullptr, starts, MPI_INT,
                 1, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    EXPECT(sum == 3 && (rank != 1 || (ranks[0] == 2 && ranks[1] == 0)));
}

CASE(large_counts_on_any_host, .ranks = 3, ACCELERATES("4 of 4"))
{
    use_large_counts();
}

CASE(turned_off_it_starts_nothing, .ranks = 3, .environment = "SHMCOLL_ENABLE=Off",
     .prints = "not accelerated: SHMCOLL_ENABLE is off")
{
    use_large_counts();
    EXPECT(shared_bytes(&(long){}) == 0);
}

CASE(the_report_counts_calls_without_rank_0, .ranks = 3, ACCELERATES("5 of 5"))
{
    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &others);
    for (int call = 0; call < 5; call++)
        MPI_Barrier(others);
    MPI_Comm_free(&others);
}

CASE(the_report_names_a_late_rank, .ranks = 3, .environment = "SHMCOLL_REPORT=full",
     .prints = "rank 2 was waited for longest")
{
    int sum;
    if (rank == 2)
        usleep(500000);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

CASE(verify_lets_one_rank_sum_nothing, .ranks = 2, .environment = "SHMCOLL_VERIFY=fail",
     .prints = " 0 calls differed", .needs = "openmpi")
{
    double nothing[2] = {};
    if (rank == 1)
        MPI_Allreduce(nothing, nothing + 1, 0, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(count_ranks(WORLD) == size);
}

CASE(a_child_runs_with_the_preload, .ranks = 2, ACCELERATES("1 of 1"))
{
    EXPECT(system("ls / >/dev/null") == 0); /* NOLINT(cert-env33-c,*-command-processor) */
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    return run_under_mpi(chosen_case(argc, argv));
}
