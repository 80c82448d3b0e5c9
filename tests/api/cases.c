/* The direct API, case by case.    shmcoll launch -n N cases NAME */
#include "support/cases.h"
#include "support/direct.h"
#include "support/footprint.h"

#include <malloc.h>
#include <sched.h>
#include <sys/wait.h>

static shmcoll_comm *world;
static int rank, size;

static int sum_of_ranks(shmcoll_comm *comm)
{
    int sum;
    OK(shmcoll_allreduce(&rank, &sum, 1, SHMCOLL_INT32, SHMCOLL_SUM, comm));
    return sum;
}

CASE(bad_arguments, .ranks = 4)
{
    int x[4] = {};
    const shmcoll_status bad = SHMCOLL_ERR_ARGUMENT;
    const shmcoll_type type = SHMCOLL_INT32;
    shmcoll_op *matrix;
    OK(shmcoll_op_create(matrix_multiply, nullptr, 4, 0, &matrix));
    EXPECT_STATUS(shmcoll_barrier(nullptr), bad, "comm is null");
    EXPECT_STATUS(shmcoll_bcast(x, 1, type, size, world), bad, "bcast: root");
    EXPECT_STATUS(shmcoll_bcast(nullptr, 3, type, 0, world), bad, "3 elements is null");
    EXPECT_STATUS(shmcoll_bcast(x, 1, (shmcoll_type)99, 0, world), bad, "99 is not a shmcoll_type");
    EXPECT_STATUS(shmcoll_bcast(x, SIZE_MAX / 4, type, 0, world), bad, "limit");
    EXPECT_STATUS(shmcoll_bcast(SHMCOLL_IN_PLACE, 1, type, 0, world), bad, "in place");
    EXPECT_STATUS(shmcoll_allreduce(x, x + 2, 1, SHMCOLL_FLOAT, SHMCOLL_BXOR, world), bad,
                  "SHMCOLL_BXOR does not apply");
    EXPECT_STATUS(shmcoll_allreduce(x, x + 2, 1, type, nullptr, world), bad, "operation is null");
    EXPECT_STATUS(shmcoll_allreduce(x, x + 2, 2, type, matrix, world), bad, "width");
    EXPECT_STATUS(shmcoll_scan(x, x + 2, 1, SHMCOLL_FLOAT, SHMCOLL_AVG, world), bad, "average");
    EXPECT_STATUS(shmcoll_allgatherv(x, 1, x, nullptr, nullptr, type, world), bad, "array");
    EXPECT_STATUS(shmcoll_comm_free(&world), bad, "shmcoll_finalize");
    EXPECT_STATUS(shmcoll_free(world, x), bad, "not a block");
    EXPECT_STATUS(shmcoll_alloc(world, SIZE_MAX, &(void *){}), SHMCOLL_ERR_MEMORY, "no room");
    OK(shmcoll_op_free(&matrix));
    EXPECT(sum_of_ranks(world) == size * (size - 1) / 2);
}

/* Rank 0 may finish a call in which it only sends, but then the next one fails. */
static void expect_mismatch(shmcoll_comm *comm, shmcoll_status status, const char *ours,
                            const char *theirs)
{
    EXPECT_STATUS(status ? status : shmcoll_barrier(comm), SHMCOLL_ERR_MISMATCH, ours);
    EXPECT(strstr(shmcoll_last_error(), theirs));
    OK(shmcoll_comm_free(&comm));
}

CASE(mismatches, .ranks = 2)
{
    static char data[2][8192];
    shmcoll_comm *comm;
    OK(shmcoll_comm_dup(world, &comm));
    expect_mismatch(comm,
                    rank ? shmcoll_bcast(data, 4096, SHMCOLL_BYTE, 0, comm)
                         : shmcoll_allreduce(data[0], data[1], 8, SHMCOLL_INT8, SHMCOLL_SUM, comm),
                    "rank 0 called allreduce (8 bytes)", "called bcast (4096 bytes, root 0)");
    OK(shmcoll_comm_dup(world, &comm));
    expect_mismatch(comm, shmcoll_bcast(data, 8, SHMCOLL_BYTE, !rank, comm), "root 1", "root 0");
    OK(shmcoll_comm_dup(world, &comm));
    expect_mismatch(comm, shmcoll_bcast(data, rank ? 100 : 200, SHMCOLL_BYTE, 0, comm), "100 bytes",
                    "200 bytes");
    EXPECT(sum_of_ranks(world) == size * (size - 1) / 2);
}

CASE(same_bits, .ranks = 4)
{
    enum { COUNT = 5000 };
    static double in[COUNT], first[COUNT], out[COUNT], of_rank_0[COUNT];
    uint64_t random = (uint64_t)rank << 32;
    for (int i = 0; i < COUNT; i++)
        in[i] = (double[]){ 1e16, 1, -1e16 }[draw(&random, 3)];
    for (size_t count = 5; count <= COUNT; count *= 10)
        for (int round = 0; round < 30; round++) {
            usleep((useconds_t)draw(&random, 200));
            OK(shmcoll_allreduce(in, round ? out : first, count, SHMCOLL_DOUBLE, SHMCOLL_SUM,
                                 world));
            memcpy(of_rank_0, first, sizeof first);
            OK(shmcoll_bcast(of_rank_0, count, SHMCOLL_DOUBLE, 0, world));
            EXPECT(!memcmp((char *)of_rank_0, (char *)(round ? out : first), count * sizeof *out));
        }
}

CASE(beyond_2_gib, .ranks = 2, .needs = "time")
{
    const size_t count = 2 * GIB / 8 + 1001;
    uint64_t *data = zeroed(count, sizeof *data);
    for (size_t i = 0; rank == 1 && i < count; i++)
        data[i] = i;
    OK(shmcoll_bcast(data, count * 8, SHMCOLL_BYTE, 1, world));
    OK(shmcoll_allreduce(SHMCOLL_IN_PLACE, data, count, SHMCOLL_UINT64, SHMCOLL_SUM, world));
    const size_t block = count / (size_t)size;
    memset(data + (size_t)!rank * block, 0, block * sizeof *data);
    OK(shmcoll_allgather(SHMCOLL_IN_PLACE, data, block, SHMCOLL_UINT64, world));
    for (size_t i = 0; i < count; i++)
        EXPECT(data[i] == i * (uint64_t)size);
    free(data);
}

/* Large enough to be read in place at any distance, and written past the caches. */
CASE(large_heap_blocks, .ranks = 2, .needs = "time")
{
    const size_t block = 17 * MIB / 8 + 3, count = block * (size_t)size;
    uint64_t *from, *to = zeroed(count, sizeof *to);
    OK(shmcoll_alloc(world, count * sizeof *from, (void **)&from));
    for (size_t i = 0; i < count; i++)
        from[i] = (size_t)rank * count + i;
    OK(shmcoll_alltoall(from, to, block, SHMCOLL_UINT64, world));
    memset(from, 0, count * sizeof *from);
    for (size_t i = 0; i < count; i++)
        EXPECT(to[i] == i / block * count + (size_t)rank * block + i % block);
    OK(shmcoll_free(world, from));
    free(to);
}

/* More ranks than CPUs start on one of them, and must end with the binding that they had. */
CASE(crowd_keeps_binding, .is_driven = true)
{
    cpu_set_t before, one, after;
    EXPECT(sched_getaffinity(0, sizeof before, &before) == 0 && CPU_COUNT(&before) < size);
    int cpu = sched_getcpu();
    OK(shmcoll_bcast(&cpu, 1, SHMCOLL_INT32, 0, world));
    CPU_ZERO(&one);
    CPU_SET((size_t)cpu, &one);
    EXPECT(!sched_setaffinity(0, sizeof one, &one) &&
           !sched_setaffinity(0, sizeof before, &before));
    for (int call = 0; call < 5000; call++)
        sum_of_ranks(world);
    EXPECT(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&before, &after));
}

/* Rank 1's one message stays in its slot while the call number goes all the way round. */
CASE(call_numbers_wrap, .ranks = 2, .needs = "time")
{
    for (int64_t call = 0; call <= 1 << 24; call++) {
        const int root = call % (1 << 24) == 0;
        int64_t value = rank == root ? call : -1;
        if (rank == 1 && root)
            usleep(20000);
        OK(shmcoll_bcast(&value, 1, SHMCOLL_INT64, root, world));
        EXPECT(value == call);
    }
}

/* Until rank 0 has finished and says so with a file, the others stay out of the library. */
CASE(progress_while_computing, .ranks = 4)
{
    enum { COUNT = 1 << 20 };
    int *data = zeroed(COUNT, sizeof *data), parent = getppid();
    char flag[64];
    snprintf(flag, sizeof flag, "/tmp/shmcoll-test-%d", parent);
    for (int i = 0; i < COUNT; i++)
        data[i] = i + rank;
    shmcoll_request *request;
    OK(shmcoll_iallreduce(SHMCOLL_IN_PLACE, data, COUNT, SHMCOLL_INT32, SHMCOLL_MAX, world,
                          &request));
    while (rank > 0 && access(flag, F_OK) != 0)
        usleep(1000);
    OK(shmcoll_wait(&request));
    if (rank == 0)
        fclose(fopen(flag, "w"));
    for (int i = 0; i < COUNT; i++)
        EXPECT(data[i] == i + size - 1);
    OK(shmcoll_barrier(world));
    unlink(flag);
    free(data);
}

CASE(requests, .ranks = 4)
{
    enum { MANY = 500 };
    static int values[MANY];
    static shmcoll_request *pending[MANY];
    int in = 0, out[SHMCOLL_MAX_RANKS], done;
    shmcoll_request *request, *copy;
    OK(shmcoll_gather_init(&in, out, 1, SHMCOLL_INT32, 0, world, &request));
    for (int round = 0; round < 100; round++) {
        in = round * rank;
        OK(shmcoll_start(request));
        EXPECT_STATUS(shmcoll_start(request), SHMCOLL_ERR_ARGUMENT, "is active");
        EXPECT_STATUS(shmcoll_request_free(&request), SHMCOLL_ERR_ARGUMENT, "is active");
        OK(shmcoll_wait(&request));
        EXPECT(rank > 0 || out[size - 1] == round * (size - 1));
    }
    OK(shmcoll_test(&request, &done));
    EXPECT(done && request);
    OK(shmcoll_request_free(&request));
    OK(shmcoll_ibarrier(world, &request));
    copy = request;
    OK(shmcoll_wait(&request));
    EXPECT_STATUS(shmcoll_wait(&copy), SHMCOLL_ERR_ARGUMENT, "already been completed");
    for (int i = 0; i < MANY; i++) {
        values[i] = rank == i % size ? i : -1;
        OK(shmcoll_ibcast(&values[i], 1, SHMCOLL_INT32, i % size, world, &pending[i]));
    }
    const size_t allocated = mallinfo2().uordblks;
    for (int round = 0; round < 20000; round++) { /* beside many that stay uncollected */
        OK(shmcoll_ibarrier(world, &request));
        OK(shmcoll_ibarrier(world, &copy));
        OK(shmcoll_wait(&request));
        OK(shmcoll_wait(&copy));
    }
    EXPECT(mallinfo2().uordblks == allocated);
    OK(shmcoll_wait_all(MANY, pending));
    for (int i = 0; i < MANY; i++)
        EXPECT(values[i] == i && !pending[i]);
}

CASE(communicators, .ranks = 4)
{
    shmcoll_group *all, *evens, *members;
    shmcoll_comm *comm;
    shmcoll_relation relation;
    const int last_even = (size - 1) / 2 * 2;
    OK(shmcoll_comm_group(world, &all));
    OK(shmcoll_group_range_include(all, 1, &(shmcoll_range){ last_even, 0, -2 }, &evens));
    if (rank % 2)
        EXPECT_STATUS(shmcoll_comm_create(world, evens, &comm), SHMCOLL_ERR_ARGUMENT,
                      "not in the group");
    for (int round = 0; round < 200 && rank % 2 == 0; round++) {
        OK(shmcoll_comm_create(world, evens, &comm));
        OK(play_checked(comm, (uint64_t)round, 2000));
        OK(shmcoll_comm_free(&comm));
    }
    OK(shmcoll_comm_split(world, rank % 2 ? SHMCOLL_UNDEFINED : 7, -rank, &comm));
    EXPECT((comm == nullptr) == rank % 2);
    if (comm) {
        OK(shmcoll_comm_group(comm, &members));
        OK(shmcoll_group_compare(members, evens, &relation));
        EXPECT(relation == SHMCOLL_IDENTICAL);
        OK(shmcoll_group_free(&members));
    }
    OK(shmcoll_group_free(&all));
    OK(shmcoll_group_free(&evens));
}

/* Needs a machine, real or synthetic, with a cache for each rank and one package. */
CASE(domains, .is_driven = true)
{
    shmcoll_comm *comm;
    OK(shmcoll_comm_split_domain(world, SHMCOLL_DOMAIN_CACHE, 0, &comm));
    EXPECT(sum_of_ranks(comm) == rank);
    OK(shmcoll_comm_split_domain(world, SHMCOLL_DOMAIN_PACKAGE, 0, &comm));
    EXPECT(sum_of_ranks(comm) == size * (size - 1) / 2);
}

/* Needs SHMCOLL_MEMORY=8m. */
CASE(memory_cap, .ranks = 3, .environment = "SHMCOLL_MEMORY=8m")
{
    static shmcoll_comm *comms[1000];
    static char large[MIB];
    size_t made = 0;
    const size_t first = shared_bytes(&(long){});
    EXPECT(first > 0 && first <= 4 * MIB * (size_t)size);
    while (shmcoll_comm_dup(world, &comms[made]) == SHMCOLL_SUCCESS)
        OK(shmcoll_bcast(large, sizeof large, SHMCOLL_BYTE, 0, comms[made++]));
    EXPECT(made > 90 && strstr(shmcoll_last_error(), "SHMCOLL_MEMORY"));
    EXPECT(shared_bytes(&(long){}) - first <= 64 * KIB * made * (size_t)size);
    OK(shmcoll_comm_free(&comms[0]));
    OK(shmcoll_barrier(world));
    OK(shmcoll_comm_dup(world, &comms[0]));
    EXPECT(sum_of_ranks(comms[0]) == size * (size - 1) / 2);
}

/* Runs for SOAK_SECONDS, and compares the second half with the first. */
CASE(soak, .ranks = 4, .needs = "time")
{
    const char *setting = getenv("SOAK_SECONDS");
    const uint64_t half = (setting ? strtoull(setting, nullptr, 10) : 4) * SECOND / 2;
    long descriptors[2] = {}, mappings[2], resident[2], shared[2];
    uint64_t seed = 0;
    for (int part = 0; part < 2; part++) {
        const uint64_t end = clock_now() + half;
        for (bool again = true; again;) {
            shmcoll_comm *comm;
            OK(shmcoll_comm_split(world, (int)(scramble(seed + (uint64_t)rank) % 2), 0, &comm));
            for (int call = 0; call < 8; call++, seed++)
                OK(play_checked(call % 2 ? comm : world, seed, 60000));
            OK(shmcoll_comm_free(&comm));
            again = clock_now() < end;
            OK(shmcoll_bcast(&again, 1, SHMCOLL_BOOL, 0, world));
        }
        shared[part] = (long)shared_bytes(&descriptors[part]);
        mappings[part] = number_in("/proc/self/maps", nullptr);
        resident[part] = number_in("/proc/self/status", "RssAnon:");
    }
    if (rank == 0)
        printf("%zu calls; halfway and at the end: %ld, %ld KiB private; %ld, %ld KiB shared\n",
               (size_t)seed, resident[0], resident[1], shared[0] >> 10, shared[1] >> 10);
    EXPECT(descriptors[1] == descriptors[0] && mappings[1] <= mappings[0] + 2);
    EXPECT(resident[1] <= resident[0] + 2048 && shared[1] <= shared[0] + (long)MIB);
}

CASE(forks, .ranks = 4)
{
    for (int round = 0; round < 5; round++) {
        const pid_t child = fork();
        if (child == 0)
            exit(0);
        EXPECT(waitpid(child, nullptr, 0) == child &&
               system("true") == 0); /* NOLINT(cert-env33-c,*-command-processor) */
        usleep(30000);
        EXPECT(sum_of_ranks(world) == size * (size - 1) / 2);
    }
}

/* For `shmcoll status` and the launcher to find. */
CASE(hang, .is_driven = true)
{
    OK(shmcoll_barrier(world));
    printf("ready\n");
    fflush(stdout);
    if (rank == 1)
        pause();
    sum_of_ranks(world);
}

int main(int argc, char **argv)
{
    const struct test_case *chosen = chosen_case(argc, argv);
    OK(shmcoll_init(&world));
    OK(shmcoll_comm_rank(world, &rank));
    OK(shmcoll_comm_size(world, &size));
    chosen->run();
    OK(shmcoll_finalize(&world));
    return 0;
}
