#include "unit/unit.h"

int main(void)
{
    Suite *suite = suite_create("shmcoll");
    TCase *tests = tcase_create("unit");
    tcase_set_timeout(tests, 120);
    add_settings_tests(tests);
    add_group_tests(tests);
    add_kernel_tests(tests);
    add_tree_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
