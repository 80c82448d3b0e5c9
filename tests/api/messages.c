/* Sends and receives.    shmcoll launch -n N messages NAME */
#include "support/cases.h"
#include "support/footprint.h"

#include <signal.h>

static shmcoll_comm *world;
static int rank, size;

static unsigned char byte_of(uint64_t seed, size_t at)
{
    return (unsigned char)(scramble(seed + at / 8) >> at % 8 * 8);
}

static unsigned char *filled(uint64_t seed, size_t bytes)
{
    unsigned char *data = zeroed(bytes, 1);
    for (size_t at = 0; at < bytes; at++)
        data[at] = byte_of(seed, at);
    return data;
}

static void expect_filled(unsigned char *data, uint64_t seed, size_t bytes)
{
    for (size_t at = 0; at < bytes; at++)
        EXPECT(data[at] == byte_of(seed, at));
    EXPECT(data[bytes] == 0);
    free(data);
}

/* Every rank draws the same plan. */
struct planned {
    int from, to, tag;
    size_t bytes;
    uint64_t seed;
    unsigned char *sent, *got;
    shmcoll_message about;
};

enum { PLANNED = 60, TAGS = 3 };

static void draw_plan(struct planned *plan, uint64_t *state)
{
    static const size_t limits[] = { 1, 100, 100, 5000, 40000, 40000, 300000 };
    for (struct planned *each = plan; each < plan + PLANNED; each++) {
        *each = (struct planned){ .from = (int)draw(state, (uint64_t)size) };
        each->to = (int)draw(state, (uint64_t)size);
        each->tag = (int)draw(state, TAGS);
        each->bytes = draw(state, limits[draw(state, LENGTH(limits))]);
        each->seed = draw(state, UINT32_MAX);
    }
}

/* Receives go tag by tag, so most are posted in another order than their sends. */
static void play_round(uint64_t *state, shmcoll_comm *comm)
{
    struct planned plan[PLANNED];
    shmcoll_request *requests[2 * PLANNED];
    size_t started = 0;
    int sum = 1;
    draw_plan(plan, state);
    const bool pauses = draw(state, 2);
    for (struct planned *each = plan; each < plan + PLANNED; each++)
        if (each->from == rank)
            OK(shmcoll_isend(each->sent = filled(each->seed, each->bytes), each->bytes,
                             SHMCOLL_BYTE, each->to, each->tag, comm, &requests[started++]));
    if (pauses)
        OK(shmcoll_allreduce(SHMCOLL_IN_PLACE, &sum, 1, SHMCOLL_INT32, SHMCOLL_SUM, comm));
    for (int tag = TAGS; tag--;)
        for (struct planned *each = plan; each < plan + PLANNED; each++) {
            if (each->to != rank || each->tag != tag)
                continue;
            each->got = zeroed(each->bytes + 9, 1);
            OK(each->seed % 2 ? shmcoll_recv(each->got, each->bytes + 9, SHMCOLL_BYTE, each->from,
                                             tag, &each->about, comm)
                              : shmcoll_irecv(each->got, each->bytes, SHMCOLL_BYTE, each->from, tag,
                                              &each->about, comm, &requests[started++]));
        }
    OK(shmcoll_wait_all(started, requests));
    EXPECT(sum == (pauses ? size : 1));
    for (struct planned *each = plan; each < plan + PLANNED; each++) {
        free(each->sent);
        if (each->to != rank)
            continue;
        EXPECT(each->about.source == each->from && each->about.tag == each->tag &&
               each->about.bytes == each->bytes);
        expect_filled(each->got, each->seed, each->bytes);
    }
}

static void play_rounds(void)
{
    uint64_t state = (uint64_t)size << 32;
    for (int round = 0; round < 40; round++) {
        shmcoll_comm *comm;
        OK(shmcoll_comm_dup(world, &comm));
        play_round(&state, comm);
        play_round(&state, world);
        OK(shmcoll_comm_free(&comm));
    }
}

#define RANDOM(name, ...) \
    CASE(name, __VA_ARGS__) \
    { \
        play_rounds(); \
    }

RANDOM(random_messages_to_self, .ranks = 1)
RANDOM(random_messages_of_two, .ranks = 2)
RANDOM(random_messages_of_seven, .ranks = 7)
RANDOM(random_messages_in_small_pieces, .ranks = 3, .environment = "SHMCOLL_CHUNK=4k")
RANDOM(random_messages_with_one_buffer, .ranks = 3,
       .environment = "SHMCOLL_CHUNK=256k SHMCOLL_MEMORY=1m")
RANDOM(random_messages_with_overlap, .ranks = 3, .environment = "SHMCOLL_OVERLAP=on")

CASE(any_source_keeps_each_senders_order, .ranks = 5)
{
    enum { EACH = 2000 };
    int next[5] = {};
    for (int i = 0; rank && i < EACH; i++)
        OK(shmcoll_send(&i, 1, SHMCOLL_INT32, 0, rank + 10, world));
    for (int i = 0, value; !rank && i < EACH * (size - 1); i++) {
        shmcoll_message about;
        OK(shmcoll_recv(&value, 1, SHMCOLL_INT32, SHMCOLL_ANY, SHMCOLL_ANY, &about, world));
        EXPECT(about.tag == about.source + 10 && value == next[about.source]++);
    }
    if (!rank)
        EXPECT_STATUS(shmcoll_recv(next, 1, SHMCOLL_INT32, SHMCOLL_ANY, 0, nullptr, world),
                      SHMCOLL_ERR_PROC_FAILED, "all other ranks left");
}

CASE(short_sends_end_before_their_receives, .ranks = 2)
{
    enum { COUNT = 500, BYTES = 1000 };
    for (uint64_t i = 0; i < COUNT; i++) {
        unsigned char *data = filled(i, BYTES);
        OK(shmcoll_send(data, BYTES, SHMCOLL_BYTE, !rank, 0, world));
        free(data);
    }
    OK(shmcoll_barrier(world));
    for (uint64_t i = 0; i < COUNT; i++) {
        unsigned char *data = zeroed(BYTES, 1);
        OK(shmcoll_recv(data, BYTES, SHMCOLL_BYTE, !rank, 0, nullptr, world));
        expect_filled(data, i, BYTES);
    }
}

CASE(a_fast_sender_is_held_back, .ranks = 2, .needs = "time")
{
    static char block[30000];
    shmcoll_request *never = nullptr;
    int done;
    if (rank) {
        OK(shmcoll_irecv(nullptr, 0, SHMCOLL_BYTE, 0, 1, nullptr, world, &never));
        const long before = number_in("/proc/self/status", "RssAnon:");
        OK(shmcoll_wait_for(&never, 0.5, &done));
        EXPECT(!done && number_in("/proc/self/status", "RssAnon:") - before < 24 << 10);
    }
    for (int i = 0; i < 5000; i++)
        OK(rank ? shmcoll_recv(block, sizeof block, SHMCOLL_BYTE, 0, 0, nullptr, world)
                : shmcoll_send(block, sizeof block, SHMCOLL_BYTE, 1, 0, world));
    OK(rank ? shmcoll_wait(&never) : shmcoll_send(nullptr, 0, SHMCOLL_BYTE, 1, 1, world));
}

/* A broadcast that rank 1 has not read yet holds rank 0's only buffer. */
CASE(a_message_passes_an_empty_pool, .ranks = 3,
     .environment = "SHMCOLL_CHUNK=256k SHMCOLL_MEMORY=1m")
{
    enum { BYTES = 100000 };
    shmcoll_comm *pair;
    OK(shmcoll_comm_split(world, rank == 2, 0, &pair));
    unsigned char *held = rank ? zeroed(BYTES, 1) : filled(1, BYTES);
    unsigned char *data = rank ? zeroed(BYTES, 1) : filled(2, BYTES);
    if (rank == 0) {
        OK(shmcoll_bcast(held, 5000, SHMCOLL_BYTE, 0, pair));
        OK(shmcoll_send(data, BYTES, SHMCOLL_BYTE, 2, 0, world));
    } else if (rank == 2) {
        OK(shmcoll_recv(data, BYTES, SHMCOLL_BYTE, 0, 0, nullptr, world));
    }
    OK(shmcoll_barrier(world));
    if (rank == 1)
        OK(shmcoll_bcast(held, 5000, SHMCOLL_BYTE, 0, pair));
    EXPECT(rank == 2 || held[4999] == byte_of(1, 4999));
    free(held);
    if (rank == 1)
        free(data);
    else
        expect_filled(data, 2, BYTES);
}

CASE(a_computing_rank_still_delivers, .ranks = 2)
{
    enum { BYTES = 5000000 };
    for (int sleeper = 0; sleeper < 2; sleeper++) {
        shmcoll_request *request;
        unsigned char *data = rank ? zeroed(BYTES, 1) : filled(3, BYTES);
        int pids[2] = {}, own = getpid(), caught;
        sigset_t wake;
        sigemptyset(&wake);
        sigaddset(&wake, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &wake, nullptr);
        OK(shmcoll_allgather(&own, pids, 1, SHMCOLL_INT32, world));
        OK(rank ? shmcoll_irecv(data, BYTES, SHMCOLL_BYTE, 0, 0, nullptr, world, &request)
                : shmcoll_isend(data, BYTES, SHMCOLL_BYTE, 1, 0, world, &request));
        if (rank == sleeper)
            sigwait(&wake, &caught);
        OK(shmcoll_wait(&request));
        if (rank != sleeper)
            kill(pids[sleeper], SIGUSR1);
        expect_filled(data, 3, BYTES);
    }
}

CASE(a_long_message_waits_for_a_longer_buffer, .ranks = 2)
{
    for (size_t bytes = 10; bytes <= 100000; bytes *= 100) {
        unsigned char *data = rank ? zeroed(bytes, 1) : filled(4, bytes);
        shmcoll_message about;
        if (rank)
            EXPECT_STATUS(shmcoll_recv(data, 9, SHMCOLL_BYTE, 0, 7, &about, world),
                          SHMCOLL_ERR_ARGUMENT, "but the buffer only 9");
        OK(rank ? shmcoll_recv(data, about.bytes, SHMCOLL_BYTE, 0, 7, nullptr, world)
                : shmcoll_send(data, bytes, SHMCOLL_BYTE, 1, 7, world));
        expect_filled(data, 4, bytes);
    }
}

CASE(bad_message_arguments, .ranks = 2)
{
    const shmcoll_status bad = SHMCOLL_ERR_ARGUMENT;
    EXPECT_STATUS(shmcoll_send(&rank, 1, SHMCOLL_INT32, 2, 0, world), bad,
                  "send: rank 2 is outside");
    EXPECT_STATUS(shmcoll_send(&rank, 1, SHMCOLL_INT32, SHMCOLL_ANY, 0, world), bad, "outside");
    EXPECT_STATUS(shmcoll_send(&rank, 1, SHMCOLL_INT32, 0, -1, world), bad, "tag -1");
    EXPECT_STATUS(shmcoll_recv(nullptr, 1, SHMCOLL_INT32, 0, 0, nullptr, world), bad, "is null");
    EXPECT_STATUS(shmcoll_recv(&rank, SIZE_MAX / 4, SHMCOLL_INT32, 0, 0, nullptr, world), bad,
                  "limit");
    EXPECT_STATUS(shmcoll_recv(&rank, 1, (shmcoll_type)0, 0, 0, nullptr, world), bad,
                  "shmcoll_type");
}

CASE(a_message_outlives_its_sender, .ranks = 2)
{
    unsigned char *data = rank ? zeroed(3000, 1) : filled(5, 3000);
    if (rank) {
        EXPECT_STATUS(shmcoll_recv(data, 1, SHMCOLL_BYTE, 0, 1, nullptr, world),
                      SHMCOLL_ERR_PROC_FAILED, "left the job");
        EXPECT_STATUS(shmcoll_send(data, 1, SHMCOLL_BYTE, 0, 1, world), SHMCOLL_ERR_PROC_FAILED,
                      "left the job");
    }
    OK(rank ? shmcoll_recv(data, 3000, SHMCOLL_BYTE, 0, 0, nullptr, world)
            : shmcoll_send(data, 3000, SHMCOLL_BYTE, 1, 0, world));
    expect_filled(data, 5, 3000);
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
