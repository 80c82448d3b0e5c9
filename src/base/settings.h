/* The SHMCOLL_* variables. One table feeds the parser, `shmcoll info` and the reference page. */
#pragma once

#include "base/collective.h"
#include "base/parse.h"
#include "base/status.h"

enum setting {
    SET_ENABLE,
    SET_REPORT,
    SET_REPORT_FILE,
    SET_DISABLE,
    SET_VERIFY,
    SET_GPU,
    SET_MPI,
    SET_TUNING,
    SET_ALGORITHM,
    SET_TREE,
    SET_RADIX,
    SET_LEVELS,
    SET_SLOT,
    SET_CHUNK,
    SET_SLICE_FROM,
    SET_LEND_FROM,
    SET_LEADERS,
    SET_LEADER_PLACEMENT,
    SET_MEMORY,
    SET_HEAP,
    SET_NUMA,
    SET_NUMA_NODES,
    SET_HUGE_PAGES,
    SET_SPREAD,
    SET_KERNELS,
    SET_TOPOLOGY,
    SET_OVERLAP,
    SET_THREADS,
    SET_JOIN_TIMEOUT,
    SET_CALL_TIMEOUT,
    SET_STALL_TIMEOUT,
    SET_ON_STALL,
    SET_JOB,
    SET_RANK,
    SET_SIZE,
    SET_RUN,
    SETTINGS
};

/* The values of the settings that are choices, in the table's order. */
enum { REPORT_OFF, REPORT_ON, REPORT_FULL };
enum { VERIFY_OFF, VERIFY_ON, VERIFY_FAIL };
enum { GPU_AUTO, GPU_IGNORE };
enum { FAMILY_AUTO, FAMILY_OPENMPI, FAMILY_MPICH, FAMILY_MPIABI };
enum { TREE_AUTO, TREE_BINOMIAL };
enum { LEADERS_PACKED, LEADERS_SPREAD };
enum { NUMA_LOCAL, NUMA_INTERLEAVE, NUMA_BIND, NUMA_OFF };
enum { KERNELS_AUTO, KERNELS_BASELINE, KERNELS_AVX2, KERNELS_AVX512 };
enum { ON_STALL_AUTO, ON_STALL_EXPEL, ON_STALL_WARN };

enum setting_source { FROM_DEFAULT, FROM_TUNING, FROM_ENVIRONMENT, FROM_OPTION };
enum setting_kind {
    KIND_CHOICE,
    KIND_LIST,
    KIND_COUNT,
    KIND_BYTES,
    KIND_TIME,
    KIND_NODES,
    KIND_TEXT
};

struct setting_spec {
    const char *name; /* without SHMCOLL_ */
    enum setting_kind kind;
    bool shared;    /* ranks must agree on it */
    bool tunable;   /* a tuning file may set it */
    bool automatic; /* it takes "auto", as 0 */
    bool per_job;   /* an option of shmcoll_join_with may set it, as it may a tunable one */
    const char *initial;
    uint64_t least, most;
    const char *const *choices;
    const char *help;
};

enum { MAX_RULES = 256, ALGORITHM_NAME = 24 };

/* An algorithm, or the host MPI, for some sizes of a collective. The first that fits wins. */
struct rule {
    enum collective kind;
    char algorithm[ALGORITHM_NAME]; /* empty for the host */
    size_t from, to;
    int ranks, nodes; /* of the communicators that it holds for; 0 for all */
};

struct settings {
    uint64_t value[SETTINGS];
    const char *text[SETTINGS]; /* as given, for KIND_TEXT; null if unset */
    enum setting_source source[SETTINGS];
    /* Bit b: the host MPI gets this collective when its size has b significant bits. */
    uint64_t host_sizes[COLLECTIVES];
    size_t rule_count;
    struct rule rules[MAX_RULES]; /* those of SHMCOLL_ALGORITHM come first */
};

extern const struct setting_spec setting_specs[SETTINGS];

/* This process's settings. The first call reads them and reports the wrong ones. */
const struct settings *settings_get(void);
/* Wrong variables go to `complain` and keep their defaults. */
void settings_read(struct settings *settings, char *const *environment,
                   void (*complain)(const char *message));
shmcoll_status settings_assign(struct settings *settings, enum setting setting, struct text value,
                               enum setting_source source);
/* Takes "name=value". */
shmcoll_status settings_apply_option(struct settings *settings, const char *option);
/* SETTINGS if there is none of this name. */
enum setting setting_named(struct text name);
void setting_format(char *out, size_t room, enum setting setting, uint64_t value);
void setting_describe_values(char *out, size_t room, enum setting setting);
/* Refuses the first shared setting on which `ours` differs from rank 0's values. */
shmcoll_status settings_compare(const uint64_t *ours, int rank, const uint64_t *first);
