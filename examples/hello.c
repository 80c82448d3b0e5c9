/* shmcoll launch -n 4 ./hello */
#include <shmcoll.h>
#include <stdio.h>

int main(void)
{
    shmcoll_comm *world;
    int rank, size, sum;
    if (shmcoll_init(&world) || shmcoll_comm_rank(world, &rank) ||
        shmcoll_comm_size(world, &size) ||
        shmcoll_allreduce(&rank, &sum, 1, SHMCOLL_INT32, SHMCOLL_SUM, world)) {
        fprintf(stderr, "%s\n", shmcoll_last_error());
        return 1;
    }
    if (rank == 0)
        printf("the sum of %d ranks is %d\n", size, sum);
    return shmcoll_finalize(&world) != SHMCOLL_SUCCESS;
}
