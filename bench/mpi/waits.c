/* Nanoseconds for a message to oneself and its two waits. Run it without and with shmcoll. */
#include "../bench.h"

#include <mpi.h>

enum { BATCHES = 201, ROUNDS = 2000 };

int main(int argc, char **argv)
{
    double samples[BATCHES];
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Ibarrier(MPI_COMM_WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    for (int batch = 0; batch < BATCHES; batch++) {
        const uint64_t start = clock_now();
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Irecv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests[0]);
            MPI_Isend(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests[1]);
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
            MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        }
        samples[batch] = (double)(clock_now() - start) / ROUNDS;
    }
    printf("%.1f\n", median(samples, BATCHES));
    return MPI_Finalize();
}
