#include "unit/unit.h"

struct unit_test *unit_tests;

int main(void)
{
    Suite *suite = suite_create("shmcoll");
    TCase *tests = tcase_create("unit");
    tcase_set_timeout(tests, 120);
    for (const struct unit_test *each = unit_tests; each; each = each->next)
        tcase_add_loop_test(tests, *each->test, each->first, each->end);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
