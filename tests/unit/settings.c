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
    settings_read(&settings, (char *[]){ (char *)variable, NULL }, note);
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
    { "SHMCOLL_CHUNK=", SET_CHUNK, 32768 },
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

START_TEST(values_as_people_type_them)
{
    ck_assert_uint_eq(read_one(accepted[_i].variable).value[accepted[_i].setting],
                      accepted[_i].value);
    ck_assert_str_eq(complaint, "");
}
END_TEST

static const char *const refused[][2] = {
    { "SHMCOLL_NUMA=interleaved", "\"interleaved\" is not one of local, interleave, bind, off" },
    { "SHMCOLL_NUMA=bind", "needs SHMCOLL_NUMA_NODES" },
    { "SHMCOLL_CHUNK=1,024", "is not from 4 KiB to 256 KiB" },
    { "SHMCOLL_CHUNK=99999999999999999999999", "is not from" },
    { "SHMCOLL_RADIX=-2", "is not from 2 to 16" },
    { "SHMCOLL_SLOT=128.5", "is not from" },
    { "SHMCOLL_REPROT=1", "SHMCOLL_REPROT is not a setting; after SHMCOLL_ come REPORT" },
    { "SHMCOLL_TUNING=/nonexistent", "cannot open it" },
};

START_TEST(wrong_values_are_named_and_change_nothing)
{
    const struct settings defaults = read_one("OTHER=1"), got = read_one(refused[_i][0]);
    ck_assert_msg(strstr(complaint, refused[_i][1]), "got: %s", complaint);
    ck_assert_mem_eq(got.value, defaults.value, sizeof got.value);
}
END_TEST

START_TEST(tuning_file_as_windows_saves_it)
{
    struct settings settings = read_one("SHMCOLL_SLICE_FROM=1k");
    OK(tuning_parse(&settings,
                    text_of("\xef\xbb\xbf# mine\r\nShmcoll-Tuning  1\r\n\r\n RADIX=4 # x\r\n"
                            "slice_from = 2k\r\nhost Bcast = 4 KiB - 16k")));
    ck_assert_uint_eq(settings.value[SET_RADIX], 4);
    ck_assert_uint_eq(settings.value[SET_SLICE_FROM], 1024);
    ck_assert_uint_eq(settings.host_sizes[BCAST], 7u << 13);
}
END_TEST

START_TEST(damaged_tuning_file_applies_nothing)
{
    struct settings settings = read_one("OTHER=1");
    ck_assert_refused(tuning_parse(&settings, text_of("shmcoll-tuning 1\nradix = 4\n\nchunk = x")),
                      "line 4: SHMCOLL_CHUNK=\"x\"");
    ck_assert_refused(tuning_parse(&settings, text_of("shmcoll-tuning 2")), "version 1 only");
    ck_assert_refused(tuning_parse(&settings, text_of("")), "line 1");
    ck_assert_uint_eq(settings.value[SET_RADIX], 8);
}
END_TEST

void add_settings_tests(TCase *tests)
{
    tcase_add_loop_test(tests, values_as_people_type_them, 0, LENGTH(accepted));
    tcase_add_loop_test(tests, wrong_values_are_named_and_change_nothing, 0, LENGTH(refused));
    tcase_add_test(tests, tuning_file_as_windows_saves_it);
    tcase_add_test(tests, damaged_tuning_file_applies_nothing);
}
