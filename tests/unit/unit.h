#pragma once

#include "support/expect.h"

#include <check.h>

void add_settings_tests(TCase *tests);
void add_group_tests(TCase *tests);
void add_kernel_tests(TCase *tests);
void add_tree_tests(TCase *tests);

#define ck_assert_refused(call, text) \
    do { \
        ck_assert_int_eq(call, SHMCOLL_ERR_ARGUMENT); \
        ck_assert_msg(strstr(shmcoll_last_error(), text), "got: %s", shmcoll_last_error()); \
    } while (0)
