#pragma once

#include "support/expect.h"

#include <check.h>

struct unit_test {
    const TTest **test;
    int first, end;
    struct unit_test *next;
};

extern struct unit_test *unit_tests;

/* Each test registers itself. In a loop test, Check's `_i` runs from `first` to before `end`. */
#define LOOP_TEST(name, first, end) \
    static const TTest *name; \
    static __attribute__((constructor)) void register_##name(void) \
    { \
        static struct unit_test own = { &(name), first, end, nullptr }; \
        own.next = unit_tests; \
        unit_tests = &own; \
    } \
    START_TEST(name)
#define UNIT_TEST(name) LOOP_TEST(name, 0, 1)

#define ck_assert_refused(call, text) \
    do { \
        ck_assert_int_eq(call, SHMCOLL_ERR_ARGUMENT); \
        ck_assert_msg(strstr(shmcoll_last_error(), text), "got: %s", shmcoll_last_error()); \
    } while (0)
