/*
 * Prices the real algorithms on machines that we cannot time.
 *
 *   model MACHINE RANKS COLLECTIVES SIZES [core|socket|none] [SHMCOLL_X=Y]...
 *   model check
 *
 * The three lists are separated by commas, and COLLECTIVES may be "all". The second form asserts
 * the counts of messages, copies and contended atomics at 256 ranks.
 */
#include "sim/coherence.h"

#include <sys/mman.h>

/* The first two are the measured pair of cores; the rest follow their makers' public figures. */
static const struct machine machines[] = {
    { "near", 2, 2, { 0, 33, 130, 200 }, { 80, 40, 15, 10 }, 60, 120, 400, MIB, 32 * MIB },
    { "far", 1, 2, { 0, 33, 130, 200 }, { 80, 40, 15, 10 }, 60, 120, 400, MIB, 32 * MIB },
    { "epyc", 8, 128, { 0, 33, 130, 200 }, { 80, 40, 15, 10 }, 60, 120, 400, MIB, 32 * MIB },
    { "xeon", 128, 128, { 0, 70, 110, 160 }, { 50, 15, 12, 9 }, 1e3, 120, 500, 2 * MIB, 500 * MIB },
    { "graviton",
      128,
      128,
      { 0, 45, 110, 220 },
      { 50, 25, 20, 10 },
      1e3,
      100,
      450,
      2 * MIB,
      48 * MIB },
};

struct trial {
    const struct machine *machine;
    int size;
    enum collective kind;
    size_t bytes;
    const char *binding;
    char **variables;
};

struct cost {
    double nanoseconds;
    struct counts most;
    const char *algorithm;
};

static struct trial trial;
static struct cluster cluster;
static int calls_a_run;

/* All ranks share the same untouched addresses, since only short copies are really made. */
static void play(int rank)
{
    static char *buffers;
    static int64_t counts[MOST_CORES], displs[MOST_CORES];
    const size_t room = MOST_CORES * 32 * MIB;
    if (!buffers)
        buffers = mmap(nullptr, 2 * room, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (int other = 0; other < trial.size; other++)
        displs[other] = other * (counts[other] = (int64_t)(trial.bytes / sizeof(double)));
    struct call call = { .send = { buffers, counts[0], SHMCOLL_DOUBLE, NUMBERS(counts),
                                   NUMBERS(displs), nullptr },
                         .op = OP_SUM };
    call.recv = call.send;
    call.recv.base = buffers + room;
    for (int i = 0; i < calls_a_run; i++) {
        call.root = i % trial.size;
        cluster_begin_call(&cluster, rank, trial.kind, &call);
        coherence_finish(&cluster.ranks[rank].op);
    }
}

/* Linux puts a rank on any core that its binding allows. */
static void place_ranks(int *cores, struct place *places)
{
    const bool to_core = !strcmp(trial.binding, "core"),
               to_socket = !strcmp(trial.binding, "socket");
    const int socket_cores = trial.machine->socket_cores;
    uint64_t random = 1;
    for (int rank = 0; rank < trial.size; rank++) {
        const int first = to_socket ? rank / socket_cores * socket_cores : 0;
        const int other = to_core ? rank : first + (int)draw(&random, (uint64_t)(rank - first) + 1);
        cores[rank] = rank;
        cores[rank] = cores[other];
        cores[other] = rank;
    }
    for (int rank = 0; rank < trial.size; rank++) {
        const int16_t socket =
            (int16_t)(to_core || to_socket ? cores[rank] / socket_cores : NOWHERE);
        const bool is_one_cache = trial.machine->die_cores == socket_cores;
        places[rank] = (struct place){ { socket, socket,
                                         (int16_t)(to_core ? cores[rank] / trial.machine->die_cores
                                                   : is_one_cache ? socket
                                                                  : NOWHERE) } };
    }
}

static bool has_block_for_each(enum collective kind)
{
    return is_alltoall(kind) || is_allgather(kind) || is_reduce_scatter(kind);
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

static struct cost price(void)
{
    static int cores[MOST_CORES];
    static struct place places[MOST_CORES];
    static struct counts counts[MOST_CORES];
    const size_t blocks = has_block_for_each(trial.kind) ? (size_t)trial.size : 1;
    const size_t work = (size_t)trial.size * blocks * (1 + trial.bytes / (32 * KIB));
    place_ranks(cores, places);
    cluster_create(&cluster, (struct cluster_plan){
                                 trial.size, trial.variables, .places = places,
                                 .caches = { trial.machine->core_cache, trial.machine->die_cache,
                                             (trial.size - 1) / trial.machine->die_cores + 1 } });
    coherence_reset((struct run){ trial.machine, &cluster, cores,
                                  (blocks + (is_alltoall(trial.kind) ? blocks : 1)) * trial.bytes,
                                  play });
    calls_a_run = trial.size == 2 ? 64 : 1; /* two ranks are timed in a loop, with a moving root */
    for (int warming = work > 100000 ? 0 : work > 1000 ? 3 : RING + 1; warming--;)
        coherence_run(counts);
    struct cost cost = { coherence_run(counts) / calls_a_run,
                         .algorithm = cluster.ranks[0].op.algorithm->name };
    for (const struct counts *own = counts; own < counts + trial.size; own++)
        cost.most = (struct counts){ most(cost.most.posts, own->posts / calls_a_run),
                                     most(cost.most.reads, own->reads / calls_a_run),
                                     most(cost.most.copied, own->copied / calls_a_run),
                                     most(cost.most.folded, own->folded / calls_a_run),
                                     most(cost.most.contended, own->contended / calls_a_run),
                                     most(cost.most.far_bytes, own->far_bytes / calls_a_run) };
    cluster_destroy(&cluster);
    return cost;
}

/* docs/performance.md justifies it. */
static double lower_bound(void)
{
    const struct machine *machine = trial.machine;
    const enum collective kind = trial.kind;
    const double ranks = trial.size, block = kind == BARRIER ? 0 : (double)trial.bytes;
    const double die = (double)min_size((size_t)machine->die_cores, (size_t)trial.size);
    const double socket = (double)min_size((size_t)machine->socket_cores, (size_t)trial.size);
    const enum distance farthest = ranks > socket ? OTHER_SOCKET
                                   : ranks > die  ? OTHER_DIE
                                                  : SAME_DIE;
    const double written =
        (is_alltoall(kind) || is_allgather(kind) || is_reduce_scatter(kind) ? ranks : 1) * block;
    double into_die = block, into_socket = block;
    if (is_alltoall(kind)) {
        into_die *= die * (ranks - die);
        into_socket *= socket * (ranks - socket);
    } else if (is_allgather(kind) || is_gather(kind) || is_scatter(kind)) {
        into_die *= is_allgather(kind) ? ranks - die : die;
        into_socket *= ranks - socket;
    } else if (is_reduce_scatter(kind)) {
        into_die *= ranks - die;
        into_socket *= ranks - socket;
    }
    const double touched =
        (is_alltoall(kind) || kind == ALLREDUCE || is_scan(kind) ? 2 : 1) * written;
    const bool spills =
        touched * die > (double)machine->die_cache + die * (double)machine->core_cache;
    double bound = written / machine->core_rate[spills ? OTHER_DIE : SAME_DIE];
    bound = most(bound, ranks > die ? into_die / machine->die_link : 0);
    bound = most(bound, ranks > socket ? into_socket / machine->socket_link : 0);
    bound = most(bound, spills ? touched * socket / machine->memory : 0);
    return machine->miss[farthest] + bound;
}

static struct cost print_row(void)
{
    const struct cost cost = price();
    const double bytes = (double)max_size(trial.bytes, 1);
    printf(
        "%-9s %3d %-20s %8zu %-12s %10.2f us %6.1fx bound  posts %-5.0f reads %-6.0f copies %-7.2f "
        "folds %-7.2f contended %.0f\n",
        trial.machine->name, trial.size, collective_name(trial.kind), trial.bytes, cost.algorithm,
        cost.nanoseconds / 1e3, cost.nanoseconds / lower_bound(), cost.most.posts, cost.most.reads,
        cost.most.copied / bytes, cost.most.folded / bytes, cost.most.contended);
    fflush(stdout);
    return cost;
}

static void check_counts(void)
{
    static const struct {
        enum collective kind;
        size_t bytes;
        double posts, reads, copies, contended; /* the most; copies are of a block */
    } limits[] = {
        { BARRIER, 0, 2, 20, 0, 0 },
        { BCAST, 8, 1, 1, 0, 0 },
        { ALLREDUCE, 8, 2, 20, 0, 0 },
        { ALLREDUCE, MIB, 140, 3000, 2.5, 3000 },
        { GATHER, 8, 1, 20, 256, 20 },
        { GATHER, MIB, 1, 255, 1.1, 2 },
        { SCATTER, 512, 4, 4, 256, 2 },
        { SCATTER, MIB, 1, 255, 1.1, 2 },
        { ALLGATHER, KIB, 2, 255, 600, 20 },
        { ALLTOALL, 8, 30, 30, 0, 0 },
        { ALLTOALLV, 8, 30, 30, 0, 0 },
        { REDUCE_SCATTER_BLOCK, 4 * KIB, 70, 1400, 300, 1400 },
        { SCAN, MIB, 600, 11000, 3.5, 11000 },
    };
    for (size_t i = 0; i < LENGTH(limits); i++) {
        trial = (struct trial){ &machines[2],    MOST_CORES, limits[i].kind,
                                limits[i].bytes, "core",     nullptr };
        const struct counts counts = print_row().most;
        EXPECT(counts.posts <= limits[i].posts && counts.reads <= limits[i].reads);
        EXPECT(counts.copied <= limits[i].copies * (double)trial.bytes);
        EXPECT(counts.contended <= limits[i].contended);
    }
}

static void print_sizes(const char *sizes)
{
    struct text list = text_of(sizes);
    for (struct text word; (word = text_next_word(&list)).length;) {
        uint64_t bytes;
        EXPECT(parse_bytes(word, &bytes) && bytes <= 32 * MIB);
        trial.bytes = bytes;
        print_row();
    }
}

static bool is_listed(const char *names, const char *name)
{
    struct text list = text_of(names), word;
    while ((word = text_next_word(&list)).length && !text_is(word, name) && !text_is(word, "all"))
        continue;
    return word.length;
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "check"))
        return check_counts(), 0;
    EXPECT(argc >= 5);
    const bool has_binding = argc > 5 && !strchr(argv[5], '=');
    trial.binding = has_binding ? argv[5] : "core";
    trial.variables = argv + 5 + has_binding;
    for (trial.machine = machines; trial.machine < machines + LENGTH(machines); trial.machine++)
        for (struct text list = text_of(argv[2]), word; (word = text_next_word(&list)).length;) {
            uint64_t size;
            EXPECT(parse_count(word, &size) && size >= 2 && size <= MOST_CORES);
            trial.size = (int)size;
            for (trial.kind = 0; trial.kind < COLLECTIVES; trial.kind++)
                if (is_listed(argv[1], trial.machine->name) && !is_neighbourly(trial.kind) &&
                    is_listed(argv[3], collective_name(trial.kind)))
                    print_sizes(argv[4]);
        }
    return 0;
}
