#include "tests/unit/unit.h"

#include "base/clock.h"
#include "base/progress.h"

static const char *shown;
static double shown_fraction;

static void note(const char *task, double fraction)
{
    shown = task;
    shown_fraction = fraction;
}

TEST(a_short_task_shows_when_the_work_has_been_long)
{
    progress_set_display(note);
    progress_postpone();
    clock_sleep(400 * MILLISECOND);
    progress_begin("Counting", 4);
    assert_true(progress_advance(1));
    assert_non_null(shown);
    assert_string_equal(shown, "Counting");
    assert_float_equal(shown_fraction, 0.25, 0);
    assert_null(progress_end());
    assert_null(shown);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_task_shows_when_the_work_has_been_long)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
