/*
 * Integrates pi panel by panel, loses a rank on the way, and finishes with the survivors.
 *
 *   shmcoll launch -n 4 --keep-going ./recovery
 */
#include <shmcoll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { PANELS = 100, POINTS = 10000 };

static void must(shmcoll_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", shmcoll_last_error());
        exit(1);
    }
}

static double share_of_panel(int panel, int rank, int size)
{
    double sum = 0;
    for (int point = rank; point < POINTS; point += size) {
        const double x = (panel * POINTS + point + 0.5) / (PANELS * POINTS);
        sum += 4 / (1 + x * x) / (PANELS * POINTS);
    }
    return sum;
}

int main(void)
{
    shmcoll_comm *world;
    int world_rank, rank, size;
    double pi = 0;
    must(shmcoll_init(&world));
    must(shmcoll_comm_rank(world, &world_rank));
    shmcoll_comm *comm = world;
    for (int panel = 0; panel < PANELS;) {
        must(shmcoll_comm_rank(comm, &rank));
        must(shmcoll_comm_size(comm, &size));
        if (world_rank == 0 && panel == PANELS / 2 && size > 1)
            raise(SIGKILL);
        double area = share_of_panel(panel, rank, size);
        /* A call can succeed on some ranks and fail on others, so they agree on which it was. */
        uint32_t worked =
            !shmcoll_allreduce(SHMCOLL_IN_PLACE, &area, 1, SHMCOLL_DOUBLE, SHMCOLL_SUM, comm);
        must(shmcoll_comm_agree(comm, &worked));
        if (worked) {
            pi += area;
            panel++;
        } else {
            must(shmcoll_comm_shrink(comm, &comm));
        }
    }
    if (rank == 0)
        printf("pi is %.9f, computed by %d ranks\n", pi, size);
    must(shmcoll_finalize(&world));
    return 0;
}
