/* Large vectors take their memory from the budget, and go to the disk beyond it. */
#include "base/range.h"
#include "inspector/target/workspace.h"
#include "tests/unit/unit.h"

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

TEST(a_vector_beyond_the_budget_is_kept_and_sorted)
{
    enum { COUNT = 500000 };
    struct workspace workspace;
    workspace_init(&workspace, 4 * MIB, "/var/tmp");
    range_list list = {0};
    unsigned seed = 1;
    bool has_used_budget = false;
    for (uint64_t i = 0; i < COUNT; i++) {
        VECTOR_PUSH(&list, (struct range){(uint64_t)rand_r(&seed) % 1000, i});
        has_used_budget |= workspace.budget < 4 * MIB;
    }
    VECTOR_SORT(&list, compare_starts);
    uint64_t sum = list.items[0].end;
    for (size_t i = 1; i < COUNT; i++) {
        assert_true(range_compare(&list.items[i - 1], &list.items[i]) < 0);
        sum += list.items[i].end;
    }
    assert_int_equal(sum, (uint64_t)COUNT * (COUNT - 1) / 2);
    VECTOR_DEINIT(&list);
    assert_true(has_used_budget);
    assert_int_equal(workspace.budget, 4 * MIB);
    workspace_deinit(&workspace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vector_beyond_the_budget_is_kept_and_sorted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
