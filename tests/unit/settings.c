#include "base/tuning.h"
#include "unit/unit.h"

static char complaint[ERROR_TEXT];

static void note(const char *message)
{
    snprintf(complaint, sizeof complaint, "%s", message);
}

static struct settings read_one(const char *variable)
{
    struct settings settings;
    *complaint = 0;
    settings_read(&settings, (char *[]){ (char *)variable, nullptr }, note);
    return settings;
}

static const struct {
    const char *variable;
    enum setting setting;
    uint64_t value;
} accepted[] = {
    { "SHMCOLL_CHUNK=64k", SET_CHUNK, 65536 },
    { "SHMCOLL_CHUNK= 64 KiB\r\n", SET_CHUNK, 65536 },
    { "shmcoll_chunk=\"64KB\"", SET_CHUNK, 65536 },
    { "SHMCOLL_CHUNK=", SET_CHUNK, 0 },
    { "SHMCOLL_MEMORY=1.5 g", SET_MEMORY, 3 * GIB / 2 },
    { "SHMCOLL_NUMA= Interleave ", SET_NUMA, NUMA_INTERLEAVE },
    { "SHMCOLL_NUMA=0", SET_NUMA, NUMA_OFF },
    { "SHMCOLL_NUMA_NODES=0 - 2, 5", SET_NUMA_NODES, 0x27 },
    { "SHMCOLL_REPORT=1", SET_REPORT, REPORT_ON },
    { "SHMCOLL_REPORT=FALSE", SET_REPORT, REPORT_OFF },
    { "SHMCOLL_DISABLE=Bcast, scan", SET_DISABLE, 1 << BCAST | 1 << SCAN },
    { "SHMCOLL_DISABLE=1", SET_DISABLE, (1 << COLLECTIVES) - 1 },
    { "SHMCOLL_STALL_TIMEOUT=0.25", SET_STALL_TIMEOUT, 250 * MILLISECOND },
    { "SHMCOLL_STALL_TIMEOUT=2 min", SET_STALL_TIMEOUT, 120 * SECOND },
};

LOOP_TEST(values_as_people_type_them, 0, LENGTH(accepted))
{
    ck_assert_uint_eq(read_one(accepted[_i].variable).value[accepted[_i].setting],
                      accepted[_i].value);
    ck_assert_str_eq(complaint, "");
}

static const char *const refused[][2] = {
    { "SHMCOLL_NUMA=interleaved", "\"interleaved\" is not one of local, interleave, bind, off" },
    { "SHMCOLL_NUMA=bind", "needs SHMCOLL_NUMA_NODES" },
    { "SHMCOLL_CHUNK=1,024", "is not auto, or from 4 KiB to 256 KiB" },
    { "SHMCOLL_CHUNK=99999999999999999999999", "is not auto, or from" },
    { "SHMCOLL_RADIX=-2", "is not auto, or from 2 to 16" },
    { "SHMCOLL_SLOT=128.5", "is not from" },
    { "SHMCOLL_REPROT=1", "SHMCOLL_REPROT is not a setting; after SHMCOLL_ come ENABLE" },
    { "SHMCOLL_TUNING=/nonexistent", "cannot open it" },
};

LOOP_TEST(wrong_values_are_named_and_change_nothing, 0, LENGTH(refused))
{
    const struct settings defaults = read_one("OTHER=1"), got = read_one(refused[_i][0]);
    ck_assert_msg(strstr(complaint, refused[_i][1]), "got: %s", complaint);
    ck_assert_mem_eq(got.value, defaults.value, sizeof got.value);
}

UNIT_TEST(tuning_file_as_windows_saves_it)
{
    struct settings settings = read_one("SHMCOLL_SLICE_FROM=1k");
    OK(tuning_parse(&settings,
                    text_of("\xef\xbb\xbf# mine\r\nShmcoll-Tuning  1\r\n\r\n RADIX=4 # x\r\n"
                            "slice_from = 2k\r\nhost Bcast = 4 KiB - 16k")));
    ck_assert_uint_eq(settings.value[SET_RADIX], 4);
    ck_assert_uint_eq(settings.value[SET_SLICE_FROM], 1024);
    ck_assert_uint_eq(settings.host_sizes[BCAST], 7u << 13);
}

UNIT_TEST(damaged_tuning_file_applies_nothing)
{
    struct settings settings = read_one("OTHER=1");
    ck_assert_refused(tuning_parse(&settings, text_of("shmcoll-tuning 1\nradix = 4\n\nchunk = x")),
                      "line 4: SHMCOLL_CHUNK=\"x\"");
    ck_assert_refused(tuning_parse(&settings, text_of("shmcoll-tuning 3")), "versions 1 to 2");
    ck_assert_refused(tuning_parse(&settings, text_of("")), "line 1");
    ck_assert_uint_eq(settings.value[SET_RADIX], 0);
}

UNIT_TEST(version_1_as_tune_wrote_it)
{
    static struct settings settings;
    OK(tuning_parse(&settings, text_of("shmcoll-tuning 1\n# Measured on 64 ranks.\nradix = 4\n"
                                       "slice_from = 16384\nleaders = 2\nhost bcast = 8 - 16\n"
                                       "host alltoallv = 0 - 0\n")));
    ck_assert_uint_eq(settings.value[SET_RADIX], 4);
    ck_assert_uint_eq(settings.value[SET_SLICE_FROM], 16 * KIB);
    ck_assert_uint_eq(settings.value[SET_LEADERS], 2);
    ck_assert_uint_eq(settings.host_sizes[BCAST], 3 << 4);
    ck_assert_uint_eq(settings.host_sizes[ALLTOALLV], 1);
}

UNIT_TEST(rules_keep_their_shape_and_yield_to_the_variable)
{
    static struct settings settings;
    OK(tuning_force(&settings, text_of(" Allreduce : Leader-Tree ,, bcast:tree")));
    OK(tuning_parse(&settings, text_of("shmcoll-tuning 2\r\nShape = 8 Ranks on 1 node\r\n"
                                       "algorithm allreduce:tree = 4 KiB - 64k\r\n"
                                       "host scan = 0 - 8\r\nshape = any\r\nhost reduce = 8-8")));
    const struct rule *rules = settings.rules;
    ck_assert_uint_eq(settings.rule_count, 4);
    ck_assert_str_eq(rules[0].algorithm, "leader_tree");
    ck_assert(rules[2].from == 4 * KIB && rules[2].to == 64 * KIB && rules[2].ranks == 8);
    ck_assert(rules[3].kind == SCAN && !*rules[3].algorithm && rules[3].nodes == 1);
    ck_assert(settings.host_sizes[REDUCE] && !settings.host_sizes[SCAN]);
    ck_assert_refused(tuning_force(&settings, text_of("bcast:tree,allreduce")),
                      "after \"allreduce:\"");
    ck_assert_refused(tuning_parse(&settings, text_of("shmcoll-tuning 2\nshape = 8")), "line 2");
    ck_assert_uint_eq(settings.rule_count, 4);
}
