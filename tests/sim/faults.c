/*
 * Random calls in random interleavings, with deaths at any step and an agreement at the end.
 * The ranks are on one node or several, and each algorithm is forced in turn.
 * No rank may hang or succeed with wrong data, and all survivors must agree.
 *
 *   faults FIRST_SEED SEEDS [SABOTAGE]
 *
 * A sabotage breaks the protocol on purpose, to show that the checks notice.
 */
#include "ft/agree.h"
#include "sim/cluster.h"

#include <inttypes.h>
#include <setjmp.h>

enum { MAX_RANKS = 256 };

static struct actor {
    enum { BETWEEN_CALLS, IN_CALL, AGREEING, FINISHED, DEAD_UNNOTICED, BURIED } state;
    int calls;
    int64_t life; /* events until it dies */
    struct agreement agreement;
} actors[MAX_RANKS];

static struct cluster cluster;
static int nodes[MAX_RANKS];
static bool lends;
static uint64_t seed, events;
static int calls;
static size_t largest;
static const char *sabotage = "";
static jmp_buf death;

static void verify(bool holds, const char *claim)
{
    if (holds)
        return;
    fprintf(stderr, "seed %" PRIu64 ", %d ranks: it is not so that %s\n", seed, cluster.size,
            claim);
    _exit(1);
}

static void name_seed(void)
{
    fprintf(stderr, "replay with seed %" PRIu64 "\n", seed);
}

static void live_one_event(int rank)
{
    events++;
    if (actors[rank].life-- == 0)
        longjmp(death, 1);
}

void observe_post(const struct channel *channel, size_t)
{
    live_one_event(channel->segment->rank);
}

void observe_read(const struct channel *channel, int)
{
    live_one_event(channel->segment->rank);
}

static void start_agreeing(int rank)
{
    actors[rank].state = AGREEING;
    actors[rank].agreement = (struct agreement){ .channel = comm_channel(&cluster.ranks[rank].comm),
                                                 .round = 1,
                                                 .flag = ~(1u << rank % 32) };
}

static void step_call(int rank)
{
    struct simulated_rank *self = &cluster.ranks[rank];
    struct channel *channel = comm_channel(&self->comm);
    const uint64_t calls_before = channel->calls;
    const bool done = op_step(&self->op);
    events += channel->calls - calls_before;
    if (!strcmp(sabotage, "reuse-unread-buffers"))
        for (struct sent *sent = channel->sent; sent < channel->sent + RING; sent++)
            sent->readers.count = 0;
    if (!(done && !strcmp(sabotage, "skip-final-check")) && channel_status(channel)) {
        if (channel->fault != SHMCOLL_ERR_PROC_FAILED)
            fprintf(stderr, "%s: %s\n", self->op.algorithm->name, channel->board->fault_text);
        verify(channel->fault == SHMCOLL_ERR_PROC_FAILED, "the only errors are deaths");
        if (self->comm.network) {
            cluster.wires.revoked = true;
            network_abandon(self->comm.network);
        }
        start_agreeing(rank);
    } else if (done) {
        part_check(&self->part);
        actors[rank].state = BETWEEN_CALLS;
    }
}

static void step_agreement(int rank)
{
    struct agreement *agreement = &actors[rank].agreement;
    const unsigned phase = agreement->phase;
    if (phase == PROPOSING && !strcmp(sabotage, "decide-without-cas"))
        agreement->channel->peers[0].board->decision = 0;
    if (agreement_step(agreement))
        actors[rank].state = FINISHED;
    if (agreement->phase != phase)
        live_one_event(rank);
}

static void act(int rank)
{
    struct actor *actor = &actors[rank];
    const int before = actor->state;
    if (setjmp(death))
        actor->state = DEAD_UNNOTICED;
    else if (before == BETWEEN_CALLS && actor->calls == calls)
        start_agreeing(rank);
    else if (before == BETWEEN_CALLS)
        actor->state = IN_CALL,
        cluster_begin(&cluster, rank,
                      scenario_draw(seed << 8 | (uint64_t)actor->calls++, cluster.size, largest),
                      lends && rank % 3);
    else if (before == IN_CALL)
        step_call(rank);
    else if (before == AGREEING)
        step_agreement(rank);
    else if (before == DEAD_UNNOTICED) {
        member_condemn(&cluster.ranks[0].segment, rank, DEAD);
        member_reclaim(&cluster.ranks[0].segment, rank);
        cluster.wires.revoked = true;
        actor->state = BURIED;
    }
    events += ((int)actor->state != before) + cluster.wires.events;
    cluster.wires.events = 0;
}

static struct buffer *buffer_of(int rank, size_t index)
{
    const struct segment *segment = &cluster.ranks[0].segment;
    return (struct buffer *)(segment_pool(segment, rank) + index * segment->geometry.buffer);
}

/* Leaves each rank one spare buffer, which is all that an algorithm may count on. */
static void exhaust_pools(void)
{
    for (int rank = 0; rank < cluster.size; rank++)
        for (size_t i = 0; i < cluster.ranks[0].segment.geometry.buffers; i++)
            buffer_of(rank, i)->state = 1;
    for (int rank = 0; rank < cluster.size; rank++)
        comm_channel(&cluster.ranks[rank].comm)->spares = 1;
}

static void start_near_wrap(void)
{
    for (int rank = 0; rank < cluster.size; rank++) {
        struct channel *channel = comm_channel(&cluster.ranks[rank].comm);
        channel->calls = ((uint64_t)1 << (64 - ROUND_BITS)) - 3;
        channel->board->consumed = channel->call_key = channel->calls << ROUND_BITS;
        for (int peer = 0; peer < channel->size; peer++)
            channel->peers[peer].consumed = channel->calls << ROUND_BITS;
    }
}

/* Channels that have run for long, some of them with readers that stay on another die. */
static void age_policies(uint64_t *random)
{
    for (int rank = 0; rank < cluster.size; rank++) {
        struct buffer_choice *choice = &cluster.ranks[rank].comm.team->policy.buffers;
        choice->cached.next = (unsigned)draw(random, UINT32_MAX);
        choice->streamed.next = UINT32_MAX - (unsigned)draw(random, 100);
        choice->unanswered = (int)draw(random, 2) * 2 * WINDOW;
        choice->farness = draw(random, 2) ? 0 : UINT8_MAX;
        choice->until_probe = UINT32_MAX;
    }
}

/* Forces a random algorithm for some of the collectives. */
static void draw_algorithms(uint64_t *random, char *text, size_t room)
{
    const struct algorithm *const *registries[] = { node_algorithms, network_algorithms };
    size_t used = (size_t)snprintf(text, room, "SHMCOLL_ALGORITHM=");
    for (enum collective kind = 0; kind < COLLECTIVES; kind++)
        for (size_t i = 0; i < LENGTH(registries); i++)
            for (const struct algorithm *const *each = registries[i]; *each; each++)
                if ((*each)->collectives & BIT(kind) && draw(random, 3) == 0)
                    used += (size_t)snprintf(text + used, room - used, "%s:%s,",
                                             collective_name(kind), (*each)->name);
}

/* One node, or several whose ranks are consecutive or shuffled. */
static void draw_nodes(uint64_t *random, int size)
{
    const uint64_t count = draw(random, 2) ? 1 : 2 + draw(random, (uint64_t)size / 2 + 1);
    const bool shuffled = draw(random, 3) == 0;
    for (int rank = 0; rank < size; rank++)
        nodes[rank] = shuffled ? (int)draw(random, count)
                      : rank   ? nodes[rank - 1] + (draw(random, (uint64_t)size) < count - 1)
                               : 0;
}

static void build_cluster(uint64_t *random)
{
    const int size =
        2 + (int)draw(random, draw(random, 40) ? 4u << draw(random, 4) : MAX_RANKS - 1);
    char radix[32], algorithms[4096];
    snprintf(radix, sizeof radix, "SHMCOLL_RADIX=%d", 2 + (int)draw(random, 15));
    if (draw(random, 8) == 0)
        strcpy(radix, "SHMCOLL_RADIX=auto");
    draw_algorithms(random, algorithms, sizeof algorithms);
    char *variables[] = { radix,
                          draw(random, 4) ? "SHMCOLL_CHUNK=4k" : "SHMCOLL_CHUNK=16k",
                          "SHMCOLL_MEMORY=1m",
                          "SHMCOLL_HEAP=32m",
                          "SHMCOLL_LEND_FROM=4k",
                          draw(random, 5) ? "SHMCOLL_TREE=auto" : "SHMCOLL_TREE=binomial",
                          draw(random, 2) ? "SHMCOLL_SLICE_FROM=16k" : "SHMCOLL_SLICE_FROM=100",
                          draw(random, 2) ? algorithms : nullptr,
                          nullptr };
    struct place places[MAX_RANKS];
    for (int rank = 0; rank < size; rank++) {
        const int16_t cache = (int16_t)draw(random, 1 + (uint64_t)size / 3);
        places[rank] = (struct place){ { (int16_t)(cache / 8), (int16_t)(cache / 2), cache } };
    }
    draw_nodes(random, size);
    cluster_create(&cluster,
                   (struct cluster_plan){ size, variables, draw(random, 2) ? places : nullptr,
                                          nodes, .crowded = draw(random, 4) == 0 });
    cluster.wires.eager_bytes = draw(random, 2) * 4 * KIB;
    lends = size <= 16 && draw(random, 3) == 0;
    if (draw(random, 3) == 0)
        exhaust_pools();
    if (draw(random, 4) == 0)
        start_near_wrap();
    age_policies(random);
    for (int rank = 0; rank < size; rank++) {
        cluster.ranks[rank].comm.team->kernel_copies_refused = draw(random, 8) == 0;
        if (cluster.ranks[rank].comm.network) /* just short of a call that marks its sends */
            cluster.ranks[rank].comm.network->wire.calls = 126;
    }
    calls = size <= 5 && draw(random, 8) == 0 ? 2 * RING : size <= 32 ? 4 : 2;
    largest = 64 + (calls > RING       ? 1000
                    : draw(random, 60) ? 200000
                                       : 12000000) /
                       (size_t)(size * size);
}

/* Agreement is within a node; the host MPI's ULFM does it between them. */
static void check_agreement(const struct channel *node)
{
    const struct agreement *first = nullptr;
    for (int peer = 0; peer < node->size; peer++) {
        const struct actor *actor = &actors[peer_member(node, peer)];
        const struct agreement *own = &actor->agreement;
        if (actor->state != FINISHED)
            continue;
        first = first ? first : own;
        verify(own->flag == first->flag && !memcmp(own->failed, first->failed, sizeof own->failed),
               "all survivors reach the same agreement");
    }
    uint32_t flag = UINT32_MAX;
    for (int peer = 0; first && peer < node->size; peer++) {
        const int rank = peer_member(node, peer);
        const bool accused = bitmap_has(first->failed, (size_t)peer);
        verify(!accused || actors[rank].state == BURIED, "only the dead are accused");
        verify(accused || actors[rank].agreement.phase > CASTING, "the silent are accused");
        flag &= accused ? UINT32_MAX : ~(1u << rank % 32);
    }
    verify(!first || first->flag == flag, "the flag is the AND of the survivors'");
}

/* Once the survivors have freed the communicator, whatever the dead held is theirs again. */
static void check_pools(void)
{
    const struct segment *segment = &cluster.ranks[0].segment;
    for (int rank = 0; rank < cluster.size; rank++)
        if (actors[rank].state == FINISHED)
            channel_clear(comm_channel(&cluster.ranks[rank].comm));
    for (int rank = 0; rank < cluster.size; rank++)
        for (size_t i = 0; actors[rank].state == FINISHED && i < segment->geometry.buffers; i++) {
            const uint64_t state = buffer_of(rank, i)->state;
            verify(state < CLAIM || !(state & READERS), "no buffer is lost");
        }
}

static void simulate(void)
{
    uint64_t random = scramble(seed);
    build_cluster(&random);
    const uint64_t size = (uint64_t)cluster.size;
    for (int rank = 0; rank < cluster.size; rank++)
        actors[rank] = (struct actor){ .life = -1 };
    for (uint64_t deaths = draw(&random, 2) * (1 + draw(&random, 3)); deaths--;)
        actors[draw(&random, 3) ? draw(&random, size) : 0].life =
            (int64_t)draw(&random, 4u << draw(&random, 5));
    for (uint64_t before = UINT64_MAX; before != events;) {
        /* A few ranks at a time, so that some get far ahead; then all, to detect a hang. */
        const uint64_t first = draw(&random, size), span = 1 + draw(&random, size);
        for (uint64_t steps = draw(&random, 40 * span); steps--;)
            act((int)((first + draw(&random, span)) % size));
        before = events;
        for (int rank = 0; rank < cluster.size && before == events; rank++)
            act((int)((first + (uint64_t)rank) % size));
    }
    for (int rank = 0; rank < cluster.size; rank++)
        verify(actors[rank].state == FINISHED || actors[rank].state == BURIED, "no rank hangs");
    for (int rank = 0; rank < cluster.size; rank++)
        if (comm_channel(&cluster.ranks[rank].comm)->rank == 0)
            check_agreement(comm_channel(&cluster.ranks[rank].comm));
    verify(cluster.wires.revoked || wires_are_idle(&cluster.wires), "every message is received");
    check_pools();
    cluster_destroy(&cluster);
}

int main(int argc, char **argv)
{
    const uint64_t first = (uint64_t)argument(argc, argv, 1, 1);
    const uint64_t count = (uint64_t)argument(argc, argv, 2, 1);
    on_wrong_result = name_seed;
    sabotage = argc > 3 ? argv[3] : "";
    for (seed = first; seed < first + count; seed++)
        simulate();
    printf("%" PRIu64 " seeds passed\n", count);
    return 0;
}
