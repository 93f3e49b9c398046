#include "inspector/ownership/search/pointer_filter.h"
#include "tests/unit/unit.h"

static void test_both_pointer_filters_agree(void **state)
{
    (void)state;
    const struct range bounds = {UINT64_C(0x550000000000), UINT64_C(0x7f0000000000)};
    const struct range hole = {UINT64_C(0x560000000000), UINT64_C(0x7e0000000000)};
    const uint64_t values[] = {0,
                               bounds.start - 1,
                               bounds.start,
                               bounds.end - 1,
                               bounds.end,
                               INT64_MAX,
                               UINT64_MAX,
                               bounds.start | UINT64_C(1) << 63,
                               hole.start - 1,
                               hole.end,
                               hole.start,
                               hole.end - 1};
    const uint64_t bits = (UINT64_C(1) << 47) - 1;
    unsigned seed = 1;
    for (uint64_t round = 0; round < 650; round++) {
        uint64_t words[64], count = round % 65, expected = 0;
        for (uint64_t i = 0; i < ARRAY_SIZE(words); i++) {
            size_t pick = (size_t)rand_r(&seed) % ARRAY_SIZE(values);
            words[i] = values[pick];
            expected |=
                (uint64_t)(i < count && (pick == 2 || pick == 3 || (pick >= 7 && pick <= 9))) << i;
        }
        assert_int_equal(pointer_filter_plain((const uint8_t *)words, count, bounds, &hole, bits),
                         expected);
        assert_int_equal(
            pointer_filter_choose()((const uint8_t *)words, count, bounds, &hole, bits), expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_both_pointer_filters_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
