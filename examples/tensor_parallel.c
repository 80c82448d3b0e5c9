/*
 * One layer of tensor-parallel inference: each process multiplies its share of the columns, and an
 * in-place bfloat16 allreduce adds the shares up. The processes need only agree on a name.
 *
 *   ./tensor_parallel NAME RANK SIZE      one process, started in any way
 *   ./tensor_parallel                     starts four
 */
#include <shmcoll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 4096, COLUMNS = 64 };

static uint16_t to_bfloat16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(bits >> 16);
}

static float partial_product(int row, int first_column, int stride)
{
    float sum = 0;
    for (int column = first_column; column < COLUMNS; column += stride)
        sum += (float)((row + column) % 3) * (float)(column % 2); /* weight times activation */
    return sum;
}

static int run_shard(const char *name, int rank, int size)
{
    static uint16_t output[ROWS];
    shmcoll_comm *shards;
    for (int row = 0; row < ROWS; row++)
        output[row] = to_bfloat16(partial_product(row, rank, size));
    if (shmcoll_join(name, rank, size, &shards) ||
        shmcoll_allreduce(SHMCOLL_IN_PLACE, output, ROWS, SHMCOLL_BFLOAT16, SHMCOLL_SUM, shards)) {
        fprintf(stderr, "%s\n", shmcoll_last_error());
        return 1;
    }
    shmcoll_finalize(&shards);
    for (int row = 0; row < ROWS; row++)
        if (output[row] != to_bfloat16(partial_product(row, 0, 1)))
            return 1;
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 4)
        return run_shard(argv[1], (int)strtol(argv[2], NULL, 10), (int)strtol(argv[3], NULL, 10));
    char name[32];
    int failures = 0;
    snprintf(name, sizeof name, "model-%d", (int)getpid());
    for (int rank = 0; rank < 4; rank++)
        if (fork() == 0)
            exit(run_shard(name, rank, 4));
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    if (!failures)
        puts("all 4 processes hold the same layer output");
    return failures;
}
