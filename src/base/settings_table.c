#include "base/settings.h"

#define WORDS(...) .choices = ((const char *const[]){ __VA_ARGS__, nullptr })
#define RANGE(low, high) .least = (low), .most = (high)
#define SETTING(id, kind, shared, ...) [SET_##id] = { #id, kind, shared, .initial = __VA_ARGS__ }
#define SHARED true
#define LOCAL false

const struct setting_spec setting_specs[SETTINGS] = {
    SETTING(ENABLE, KIND_CHOICE, LOCAL, "on", WORDS("off", "on"),
            .help = "off makes the interposer pass every call on, and set nothing up"),
    SETTING(REPORT, KIND_CHOICE, LOCAL, "off", WORDS("off", "on", "full"),
            .help = "Print the job's calls at the end; full adds sizes, times and late ranks"),
    SETTING(REPORT_FILE, KIND_TEXT, LOCAL, "",
            .help = "Where rank 0 writes the full report as JSON"),
    SETTING(DISABLE, KIND_LIST, SHARED, "none",
            .choices = ((const char *const[]){ COLLECTIVE_NAMES }),
            .help = "Collectives that the interposer leaves to the host MPI"),
    SETTING(VERIFY, KIND_CHOICE, SHARED, "off", WORDS("off", "on", "fail"),
            .help = "Also run blocking calls through the host MPI, and report differences; fail "
                    "also makes them fail the job"),
    SETTING(GPU, KIND_CHOICE, LOCAL, "auto", WORDS("auto", "ignore"),
            .help = "ignore promises that no buffer is device memory, even beside a GPU"),
    SETTING(MPI, KIND_CHOICE, LOCAL, "auto", WORDS("auto", "openmpi", "mpich", "mpiabi"),
            .help = "The MPI family for `shmcoll bench` and `tune`, and the only one that `shmcoll "
                    "run` then serves"),
    SETTING(TUNING, KIND_TEXT, SHARED, "", .help = "A file written by `shmcoll tune`"),
    SETTING(ALGORITHM, KIND_TEXT, SHARED, "",
            .help = "Forces algorithms wherever they apply, as in `allreduce:tree,gather:direct`"),
    SETTING(TREE, KIND_CHOICE, SHARED, "auto", WORDS("auto", "binomial"), .tunable = true,
            .help = "binomial forces radix 2 in rank order, whatever the topology"),
    SETTING(RADIX, KIND_COUNT, SHARED, "auto", RANGE(2, 16), .automatic = true, .tunable = true,
            .help = "The most ranks that meet in one step; auto is 8, or up to 48 where ranks "
                    "outnumber CPUs"),
    SETTING(LEVELS, KIND_LIST, SHARED, "all", WORDS("package", "numa", "cache"), .tunable = true,
            .help = "The boundaries that trees respect"),
    SETTING(SLOT, KIND_BYTES, SHARED, "576", RANGE(64, KIB), .tunable = true,
            .help = "A slot: a 16-byte header and the payload that travels with it"),
    SETTING(CHUNK, KIND_BYTES, SHARED, "auto", RANGE(4 * KIB, 256 * KIB), .automatic = true,
            .tunable = true,
            .help = "The largest piece of a pipelined message; auto takes it from the size of a "
                    "core's cache"),
    SETTING(SLICE_FROM, KIND_BYTES, SHARED, "4k", RANGE(0, 1024 * GIB), .tunable = true,
            .help =
                "Ranks share the work of a reduction from this size; two ranks from 16 times that"),
    SETTING(LEND_FROM, KIND_BYTES, LOCAL, "1m", RANGE(4 * KIB, 1024 * GIB), .tunable = true,
            .help = "Peers read heap buffers in place from this size: always if it is set, and "
                    "otherwise where that wins"),
    SETTING(LEADERS, KIND_COUNT, SHARED, "auto", RANGE(1, 16), .automatic = true, .tunable = true,
            .help = "Ranks of a node that share the network traffic of large messages; auto is 4, "
                    "or 1 where ranks outnumber CPUs"),
    SETTING(LEADER_PLACEMENT, KIND_CHOICE, SHARED, "spread", WORDS("packed", "spread"),
            .tunable = true, .help = "Leaders are a node's first ranks, or evenly spaced"),
    SETTING(MEMORY, KIND_BYTES, SHARED, "256m", RANGE(MIB, 4 * GIB), .per_job = true,
            .help = "The cap on a rank's shared memory, the heap aside"),
    SETTING(HEAP, KIND_BYTES, SHARED, "4g", RANGE(0, 64 * GIB), .per_job = true,
            .help = "Address space for a rank's shared heap; 0 turns it off"),
    SETTING(NUMA, KIND_CHOICE, LOCAL, "local", WORDS("local", "interleave", "bind", "off"),
            .per_job = true, .help = "Where a rank's shared pages go"),
    SETTING(NUMA_NODES, KIND_NODES, LOCAL, "all", .per_job = true,
            .help = "The NUMA nodes for bind and interleave"),
    SETTING(HUGE_PAGES, KIND_CHOICE, LOCAL, "off", WORDS("off", "on"), .per_job = true,
            .help = "Ask for transparent huge pages, at the price of more memory"),
    SETTING(SPREAD, KIND_CHOICE, LOCAL, "on", WORDS("off", "on"), .per_job = true,
            .help = "Where ranks outnumber CPUs, a waiting rank may move to the emptiest CPU of "
                    "its binding"),
    SETTING(KERNELS, KIND_CHOICE, LOCAL, "auto", WORDS("auto", "baseline", "avx2", "avx512"),
            .help = "The widest vector instructions to use, where the processor has them"),
    SETTING(TOPOLOGY, KIND_TEXT, LOCAL, "",
            .help =
                "For tests: an hwloc synthetic machine, whose CPUs a node's ranks take in order"),
    SETTING(OVERLAP, KIND_CHOICE, LOCAL, "off", WORDS("off", "on"), .per_job = true,
            .help = "Direct API: a thread advances requests while their rank computes"),
    SETTING(THREADS, KIND_COUNT, LOCAL, "1", RANGE(1, 16), .per_job = true,
            .help = "Threads that share a rank's copying and folding in calls from 1 MiB"),
    SETTING(JOIN_TIMEOUT, KIND_TIME, LOCAL, "30s", RANGE(MILLISECOND, 86400 * SECOND),
            .per_job = true, .help = "How long set-up waits for the other ranks"),
    SETTING(CALL_TIMEOUT, KIND_TIME, LOCAL, "0", RANGE(0, 366 * (86400 * SECOND)), .per_job = true,
            .help = "A call that stands still this long breaks its communicator; 0 means never"),
    SETTING(STALL_TIMEOUT, KIND_TIME, SHARED, "30s", RANGE(0, 86400 * SECOND), .per_job = true,
            .help = "A rank without a heartbeat for this long has stalled; 0 means never"),
    SETTING(ON_STALL, KIND_CHOICE, SHARED, "auto", WORDS("auto", "expel", "warn"), .per_job = true,
            .help = "auto expels a stalled rank in the direct API, and warns under MPI"),
    SETTING(JOB, KIND_TEXT, LOCAL, "", .help = "Set by `shmcoll launch`: the job's name"),
    SETTING(RANK, KIND_COUNT, LOCAL, "0", RANGE(0, SHMCOLL_MAX_RANKS - 1),
            .help = "Set by `shmcoll launch`: this process's rank"),
    SETTING(SIZE, KIND_COUNT, LOCAL, "1", RANGE(1, SHMCOLL_MAX_RANKS),
            .help = "Set by `shmcoll launch`: the number of ranks"),
    SETTING(RUN, KIND_TEXT, LOCAL, "",
            .help = "Set by `shmcoll run`, so that a job which gains nothing says why"),
};
