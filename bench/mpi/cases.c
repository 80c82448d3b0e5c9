/*
 * Calls that `shmcoll bench` leaves out, through shmcoll and through the host's PMPI_ functions, in
 * alternating batches. Prints median microseconds and the median speed-up.
 *
 *   mpirun -n 2 shmcoll run cases
 */
#include "../bench.h"

#include <mpi.h>
#include <string.h>

enum { BATCHES = 15, ROOM = 16 << 20 };
#define WORLD MPI_COMM_WORLD
#define CALL(Name, ...) (ours ? MPI_##Name : PMPI_##Name)(__VA_ARGS__)

static int rank;
static char *in, *out;
static MPI_Comm reversed;
static MPI_Win window;
static MPI_Datatype column;

static void dup_reduce_free(bool ours, int bytes)
{
    MPI_Comm comm;
    CALL(Comm_dup, WORLD, &comm);
    CALL(Allreduce, in, out, bytes / 8, MPI_DOUBLE, MPI_SUM, comm);
    CALL(Comm_free, &comm);
}

static void split_reduce_free(bool ours, int bytes)
{
    MPI_Comm comm;
    CALL(Comm_split, WORLD, 0, 0, &comm);
    CALL(Allreduce, in, out, bytes / 8, MPI_DOUBLE, MPI_SUM, comm);
    CALL(Comm_free, &comm);
}

static void one_rank_life(bool ours, int bytes)
{
    MPI_Comm comm;
    CALL(Comm_dup, MPI_COMM_SELF, &comm);
    CALL(Allreduce, in, out, bytes / 8, MPI_DOUBLE, MPI_SUM, comm);
    CALL(Comm_free, &comm);
}

static void one_rank(bool ours, int bytes)
{
    CALL(Allreduce, in, out, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF);
}

static void receive_in_barrier(bool ours, int bytes)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Irecv(out, bytes, MPI_BYTE, 1, 0, WORLD, &request);
    else if (rank == 1)
        MPI_Ssend(in, bytes, MPI_BYTE, 0, 0, WORLD);
    CALL(Barrier, WORLD);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void puts_in_barrier(bool ours, int bytes)
{
    for (int i = 0; rank == 1 && i < 100; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(in, bytes, MPI_BYTE, 0, 0, bytes, MPI_BYTE, window);
        MPI_Win_unlock(0, window);
    }
    CALL(Barrier, WORLD);
}

/* Each round writes the input, as a program would; that time is in both columns. */
static void touch(char *buffer, int bytes)
{
    for (int at = 0; at < bytes; at += CACHE_LINE)
        ((volatile char *)buffer)[at] = 0;
}

static void plain(bool ours, int bytes)
{
    touch(in, bytes);
    CALL(Allreduce, in, out, bytes / 4, MPI_FLOAT, MPI_SUM, WORLD);
}

static void in_place(bool ours, int bytes)
{
    touch(out, bytes);
    CALL(Allreduce, MPI_IN_PLACE, out, bytes / 4, MPI_FLOAT, MPI_SUM, WORLD);
}

static void misaligned(bool ours, int bytes)
{
    touch(in, bytes);
    CALL(Allreduce, in + 4, out + 28, bytes / 4, MPI_FLOAT, MPI_SUM, WORLD);
}

static void sub_communicator(bool ours, int bytes)
{
    touch(in, bytes);
    CALL(Allreduce, in, out, bytes / 4, MPI_FLOAT, MPI_SUM, reversed);
}

static void small_integers(bool ours, int bytes)
{
    touch(in, bytes);
    CALL(Allreduce, in, out, bytes, MPI_INT8_T, MPI_MAX, WORLD);
}

static void located(bool ours, int bytes)
{
    touch(in, bytes);
    CALL(Allreduce, in, out, bytes / 16, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
}

static void strided(bool ours, int bytes)
{
    touch(in, 2 * bytes);
    CALL(Alltoall, in, 1, column, out, 1, column, WORLD);
}

static double time_batch(void (*run)(bool, int), bool ours, int bytes)
{
    const int rounds = 3 + 400000 / (2000 + bytes);
    run(ours, bytes);
    PMPI_Barrier(WORLD);
    const uint64_t start = clock_now();
    for (int round = 0; round < rounds; round++)
        run(ours, bytes);
    return (double)(clock_now() - start) / rounds / 1e3;
}

static void compare(const char *name, void (*run)(bool, int), int bytes)
{
    double host[BATCHES], ours[BATCHES], ratios[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        host[batch] = time_batch(run, false, bytes);
        ours[batch] = time_batch(run, true, bytes);
        ratios[batch] = host[batch] / ours[batch];
    }
    if (rank == 0)
        printf("%-20s %8d %10.3f %10.3f %6.2fx\n", name, bytes, median(host, BATCHES),
               median(ours, BATCHES), median(ratios, BATCHES));
}
#define COMPARE(run, bytes) compare(#run, run, bytes)

int main(int argc, char **argv)
{
    static char exposed[CACHE_LINE];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &window);
    in = calloc(ROOM, 1);
    out = calloc(ROOM, 1);
    COMPARE(dup_reduce_free, 8);
    COMPARE(split_reduce_free, 8);
    COMPARE(one_rank_life, 8);
    COMPARE(one_rank, 8);
    COMPARE(receive_in_barrier, 4 << 20);
    COMPARE(receive_in_barrier, 64 << 10);
    COMPARE(puts_in_barrier, 8);
    for (const int *bytes = (const int[]){ 48, 720, 12000, 100000, 1 << 20, 0 }; *bytes; bytes++) {
        COMPARE(plain, *bytes);
        COMPARE(in_place, *bytes);
        COMPARE(misaligned, *bytes);
        COMPARE(sub_communicator, *bytes);
        COMPARE(small_integers, *bytes);
        COMPARE(located, *bytes);
        MPI_Type_vector(*bytes / 8, 1, 2, MPI_DOUBLE, &column);
        MPI_Type_commit(&column);
        COMPARE(strided, *bytes);
        MPI_Type_free(&column);
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
