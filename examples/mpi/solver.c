/* Plain MPI: power iteration on a small matrix, the kind of loop that collectives dominate. */
#include <mpi.h>
#include <stdio.h>

enum { MOST_RANKS = 1024, ROWS = 32, ITERATIONS = 500000 };

int main(int argc, char **argv)
{
    static double x[MOST_RANKS * ROWS];
    double own[ROWS], largest = 1;
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int n = size * ROWS;
    for (int i = 0; i < n && size <= MOST_RANKS; i++)
        x[i] = 1;

    const double start = MPI_Wtime();
    for (int iteration = 0; iteration < ITERATIONS / size && size <= MOST_RANKS; iteration++) {
        const double scale = 1 / largest;
        largest = 0;
        for (int row = 0, i = rank * ROWS; row < ROWS; row++, i++) {
            own[row] = scale * ((1 + row % 4) * x[i] + x[n - 1 - i] + x[(i + 1) % n]);
            largest = own[row] > largest ? own[row] : largest;
        }
        MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        MPI_Allgather(own, ROWS, MPI_DOUBLE, x, ROWS, MPI_DOUBLE, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("eigenvalue %.9f in %.3f s\n", largest, MPI_Wtime() - start);
    return MPI_Finalize();
}
