/*
 * Runs the real algorithms on synthetic hwloc machines and prices the messages they send. It prints
 * the modelled table of docs/performance.md, and fails if the default tree misses a requirement.
 *
 * A message arrives one line latency after it is posted, and costs each end a fixed overhead plus
 * its bytes. Contention and back-pressure are left out.
 */
#include "sim/node.h"

enum { MAX_RANKS = 192, MOST_POLLED = 16 };
#define NEAR_LATENCY 70.0 /* nanoseconds, as measured on an AMD EPYC */
#define FAR_LATENCY 270.0
#define NEAR_BYTES_A_NS 30.0
#define FAR_BYTES_A_NS 10.0
#define OVERHEAD 10.0

struct stamp {
    double time;
    int hops;
};

static struct meter {
    struct stamp now, posted[RING];
    bool talks_to[MAX_RANKS];
    size_t bytes_from_afar;
} meters[MAX_RANKS];
static struct place places[MAX_RANKS];

struct cost {
    double microseconds;
    int hops, polled;
    size_t die_lines, package_lines, most_into_a_die;
};
static struct cost cost;

void observe_post(const struct channel *channel, const struct slot *slot, size_t bytes)
{
    struct meter *meter = &meters[channel->rank];
    meter->now.time += OVERHEAD + (double)bytes / NEAR_BYTES_A_NS;
    meter->posted[((const char *)slot - (char *)(channel->board + 1)) / channel->slot_pitch] =
        meter->now;
}

void observe_read(const struct channel *channel, int peer, const struct slot *slot, size_t bytes)
{
    struct meter *meter = &meters[channel->rank];
    const struct place *here = &places[channel->rank], *there = &places[peer];
    const bool far = place_compare(here, there) != 0;
    const struct stamp sent = meters[peer].posted[slot_index(slot->key)];
    const double arrival = sent.time + (far ? FAR_LATENCY : NEAR_LATENCY);
    meter->now.time = (arrival > meter->now.time ? arrival : meter->now.time) + OVERHEAD +
                      (double)bytes / (far ? FAR_BYTES_A_NS : NEAR_BYTES_A_NS);
    if (meter->now.hops <= sent.hops)
        meter->now.hops = sent.hops + 1;
    meter->talks_to[peer] = meters[peer].talks_to[channel->rank] = true;
    const size_t lines = (bytes + sizeof *slot + CACHE_LINE - 1) / CACHE_LINE;
    cost.die_lines += far ? lines : 0;
    cost.package_lines +=
        here->in[SHMCOLL_DOMAIN_PACKAGE] != there->in[SHMCOLL_DOMAIN_PACKAGE] ? lines : 0;
    meters[here->in[SHMCOLL_DOMAIN_CACHE]].bytes_from_afar += far ? bytes : 0;
}

/* Ranks go round-robin over the packages if `scattered`, as mpirun's default puts them. */
static int place_ranks(const char *machine, bool scattered)
{
    static struct topology topology;
    EXPECT(topology_discover(&topology, machine));
    int size = 0;
    while (topology.cpu[size].in[SHMCOLL_DOMAIN_CACHE] != NOWHERE)
        size++;
    for (int rank = 0; rank < size; rank++)
        places[rank] = topology.cpu[scattered ? rank % 2 * size / 2 + rank / 2 : rank];
    return size;
}

static struct cost price(char *const *variables, int size, enum collective kind, size_t bytes,
                         int root)
{
    struct node node;
    node_create(&node, size, variables, places);
    memset(meters, 0, sizeof meters);
    cost = (struct cost){ 0 };
    bool done[MAX_RANKS] = { 0 };
    for (int rank = 0; rank < size; rank++)
        node_begin(&node, rank,
                   (struct scenario){ .blank = true,
                                      .kind = kind,
                                      .size = size,
                                      .root = root,
                                      .type = SHMCOLL_INT64,
                                      .op = OP_SUM,
                                      .count = bytes / 8 });
    for (int left = size; left;)
        for (int rank = 0; rank < size; rank++)
            if (!done[rank] && (done[rank] = op_step(&node.ranks[rank].op)))
                left--;
    for (int rank = 0; rank < size; rank++) {
        const struct meter *meter = &meters[rank];
        int polled = 0;
        for (int peer = 0; peer < size; peer++)
            polled += meter->talks_to[peer];
        cost.polled = polled > cost.polled ? polled : cost.polled;
        cost.hops = meter->now.hops > cost.hops ? meter->now.hops : cost.hops;
        cost.most_into_a_die = max_size(cost.most_into_a_die, meter->bytes_from_afar);
        if (meter->now.time / 1e3 > cost.microseconds)
            cost.microseconds = meter->now.time / 1e3;
    }
    node_destroy(&node);
    return cost;
}

static const struct {
    const char *name;
    char *variables[3];
} trees[] = {
    { "default", { NULL } },
    { "radix 4", { "SHMCOLL_RADIX=4" } },
    { "radix 16", { "SHMCOLL_RADIX=16" } },
    { "binomial, no topology", { "SHMCOLL_TREE=binomial" } },
};

static void print_rows(const char *label, int size)
{
    for (size_t i = 0; i < LENGTH(trees); i++) {
        const struct cost small = price(trees[i].variables, size, ALLREDUCE, 8, 0);
        const struct cost spread = price(trees[i].variables, size, BCAST, 32 * KIB, 1);
        printf("| %s | %s | %.2f | %d | %d | %zu / %zu | %.1f | %zu / %zu | %.1f | %.1f |\n", label,
               trees[i].name, small.microseconds, small.hops, small.polled, small.die_lines,
               small.package_lines, spread.microseconds, spread.die_lines, spread.package_lines,
               price(trees[i].variables, size, ALLREDUCE, 4 * KIB, 0).microseconds,
               price(trees[i].variables, size, ALLREDUCE, 32 * KIB, 0).microseconds);
    }
    /* No radix is that wide, so the flat tree is priced by formula: all read all. */
    printf("| %s | flat | %.2f | 1 | %d | | | | | |\n", label,
           (FAR_LATENCY + size * OVERHEAD) / 1e3, size - 1);
}

static void check_requirements(int size)
{
    char *const *defaults = trees[0].variables;
    for (int root = 0; root < size; root += 37) {
        EXPECT(price(defaults, size, BCAST, 100 * KIB, root).most_into_a_die == 100 * KIB);
        EXPECT(cost.polled <= MOST_POLLED);
        EXPECT(price(defaults, size, REDUCE, 8, root).polled <= MOST_POLLED);
    }
    EXPECT(price(defaults, size, BARRIER, 0, 0).polled <= MOST_POLLED);
    EXPECT(price(defaults, size, ALLREDUCE, 20 * KIB, 0).polled <= MOST_POLLED);
    for (int ranks = 2, doublings = 1; ranks <= size; ranks *= 2, doublings++)
        EXPECT(price(defaults, ranks, ALLREDUCE, 8, 0).microseconds * 1e3 <=
               doublings * FAR_LATENCY);
}

int main(void)
{
    static const char *const machines[][2] = {
        { "2x12x8", "package:2 [numa] l3cache:12 core:8 pu:1" },
        { "2x56", "package:2 [numa] l3cache:1 core:56 pu:1" },
    };
    for (size_t i = 0; i < LENGTH(machines); i++) {
        check_requirements(place_ranks(machines[i][1], false));
        print_rows(machines[i][0], place_ranks(machines[i][1], true));
    }
    return 0;
}
