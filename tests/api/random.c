/*
 * Random collectives in all three forms, with random delays and no barriers between them.
 *
 *   shmcoll launch -n N random BATCHES LARGEST [SEED]      or      random BATCHES LARGEST SEED
 * THREADS
 */
#include "support/direct.h"

#include <pthread.h>

enum { BATCH = 6, COMMS = 3 };

static long batches, largest, seed, threads;
static thread_local shmcoll_comm *world;

static void *from_heap(size_t bytes)
{
    void *memory;
    OK(shmcoll_alloc(world, bytes, &memory));
    return memory;
}

static void to_heap(void *memory)
{
    OK(shmcoll_free(world, memory));
}

static const struct part_options in_heap = { 1, 1, from_heap, to_heap };

static void complete(shmcoll_request **requests, uint64_t style)
{
    int index = 0, done = 0;
    if (style == 0)
        OK(shmcoll_wait_all(BATCH, requests));
    while (style == 1 && index != SHMCOLL_UNDEFINED)
        OK(shmcoll_wait_any(BATCH, requests, &index));
    for (int i = BATCH - 1; style == 2 && i >= 0; i -= done)
        OK(shmcoll_test(&requests[i], &done));
}

/* `shared` draws the same on all ranks and `own` differently. */
static void play_batch(shmcoll_comm **comms, uint64_t shared, uint64_t *own)
{
    struct part parts[BATCH];
    shmcoll_request *requests[BATCH] = {};
    enum play forms[BATCH];
    const struct part_options *options = draw(own, 8) == 0 ? &in_heap : nullptr;
    for (int i = 0; i < BATCH; i++) {
        shmcoll_comm *comm = comms[draw(&shared, COMMS)];
        int rank, size;
        OK(shmcoll_comm_rank(comm, &rank));
        OK(shmcoll_comm_size(comm, &size));
        forms[i] = (enum play)(draw(&shared, 5) % 3);
        part_build(&parts[i], scenario_draw(draw(&shared, 1 << 30), size, (size_t)largest), rank,
                   options);
        if (draw(own, 50) == 0)
            usleep((useconds_t)draw(own, 300));
        OK(play_direct(&parts[i], comm, forms[i], &requests[i]));
    }
    for (uint64_t i = 0, first = draw(own, BATCH); i < BATCH; i++)
        if (forms[(first + i) % BATCH] == PLAY_PERSISTENT)
            OK(shmcoll_start(requests[(first + i) % BATCH]));
    if (draw(&shared, 4) == 0) /* with its requests pending */
        OK(shmcoll_comm_free(&comms[COMMS - 1]));
    complete(requests, draw(own, 3));
    for (int i = 0; i < BATCH; i++) {
        EXPECT((requests[i] != nullptr) == (forms[i] == PLAY_PERSISTENT));
        OK(shmcoll_request_free(&requests[i]));
        part_check(&parts[i]);
        part_free(&parts[i], options);
    }
}

static void play_all(void)
{
    int rank;
    OK(shmcoll_comm_rank(world, &rank));
    uint64_t own = scramble((uint64_t)(seed * 1024 + rank));
    shmcoll_comm *comms[COMMS] = { world, world };
    for (long batch = 0; batch < batches; batch++) {
        if (!comms[COMMS - 1])
            OK(shmcoll_comm_split(world, draw(&own, 4) == 0, (int)draw(&own, 5),
                                  &comms[COMMS - 1]));
        play_batch(comms, scramble((uint64_t)(seed << 32 | batch)), &own);
    }
    OK(shmcoll_finalize(&world));
}

static void *play_as_thread(void *rank)
{
    char name[32];
    snprintf(name, sizeof name, "threads %d", getpid());
    OK(shmcoll_join(name, (int)(intptr_t)rank, (int)threads, &world));
    play_all();
    return nullptr;
}

int main(int argc, char **argv)
{
    batches = argument(argc, argv, 1, 100);
    largest = argument(argc, argv, 2, 100000);
    seed = argument(argc, argv, 3, 1);
    threads = argument(argc, argv, 4, 0);
    pthread_t ranks[16];
    for (intptr_t rank = 0; rank < threads; rank++)
        EXPECT(pthread_create(&ranks[rank], nullptr, play_as_thread, (void *)rank) == 0);
    for (int rank = 0; rank < threads; rank++)
        pthread_join(ranks[rank], nullptr);
    if (!threads) {
        OK(shmcoll_init(&world));
        play_all();
    }
    return 0;
}
