/*
 * The direct API beside the hardware's floor, in alternating batches on two ranks: a bare swap of
 * one cache line, then each call. Prints median nanoseconds.
 *
 *   shmcoll launch -n 2 latency [BYTES]
 */
#include "bench.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { RING = 64, BATCHES = 101 };
enum subject {
    FLOOR,
    BARRIER,
    ALLREDUCE,
    IALLREDUCE,
    BCAST,
    IBCAST,
    GATHER,
    IGATHER,
    BFLOAT16,
    SUBJECTS
};
static const char *const names[] = { "line swap", "barrier", "allreduce", "iallreduce", "bcast",
                                     "ibcast",    "gather",  "igather",   "bfloat16" };

static struct line {
    alignas(LINE_PAIR) _Atomic long step;
} (*lines)[RING];
static shmcoll_comm *world;
static int rank;
static double *in, *out;
static size_t count;

static void swap_lines(void)
{
    static long step;
    step++;
    store_release(&lines[rank][step % RING].step, step);
    while (load_acquire(&lines[!rank][step % RING].step) < step)
        continue;
}

INLINE void call(enum subject subject, int root)
{
    shmcoll_request *request = nullptr;
    const shmcoll_type type = SHMCOLL_DOUBLE;
    switch (subject) {
    case BARRIER: shmcoll_barrier(world); return;
    case ALLREDUCE: shmcoll_allreduce(in, out, count, type, SHMCOLL_SUM, world); return;
    case BFLOAT16:
        shmcoll_allreduce(in, out, 4 * count, SHMCOLL_BFLOAT16, SHMCOLL_SUM, world);
        return;
    case BCAST: shmcoll_bcast(out, count, type, root, world); return;
    case GATHER: shmcoll_gather(in, out, count, type, root, world); return;
    case IALLREDUCE: shmcoll_iallreduce(in, out, count, type, SHMCOLL_SUM, world, &request); break;
    case IBCAST: shmcoll_ibcast(out, count, type, root, world, &request); break;
    case IGATHER: shmcoll_igather(in, out, count, type, root, world, &request); break;
    default: swap_lines(); return;
    }
    shmcoll_wait(&request);
}

static void map_lines(void)
{
    char name[32];
    snprintf(name, sizeof name, "/shmcoll-latency-%d", getppid());
    const int fd = shm_open(name, O_CREAT | O_RDWR, 0600);
    if (fd < 0 || ftruncate(fd, 2 * sizeof *lines) != 0)
        exit(1);
    lines = mmap(nullptr, 2 * sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    must(shmcoll_barrier(world));
    shm_unlink(name);
}

int main(int argc, char **argv)
{
    static double samples[SUBJECTS][BATCHES];
    count = (argc > 1 ? strtoul(argv[1], nullptr, 10) : 8) / sizeof(double);
    in = calloc(count + 1, sizeof *in);
    out = calloc(2 * count + 1, sizeof *out);
    must(shmcoll_init(&world));
    must(shmcoll_comm_rank(world, &rank));
    map_lines();
    const int rounds = 2 * (int)(5 + 100000 / (100 + count));
    for (int batch = 0; batch < BATCHES; batch++)
        for (enum subject subject = 0; subject < SUBJECTS; subject++) {
            swap_lines();
            const uint64_t start = clock_now();
            for (int round = 0; round < rounds; round++)
                call(subject, round % 2);
            samples[subject][batch] = (double)(clock_now() - start) / rounds;
        }
    for (enum subject subject = 0; rank == 0 && subject < SUBJECTS; subject++)
        printf("%s %.0f%s", names[subject], median(samples[subject], BATCHES),
               subject + 1 < SUBJECTS ? ", " : "\n");
    return shmcoll_finalize(&world) != SHMCOLL_SUCCESS;
}
