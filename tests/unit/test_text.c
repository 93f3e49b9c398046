/* What people type, and what the target's text becomes. */
#include "tests/unit/unit.h"

#include <jansson.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "symbols/demangle.h"

struct quantity {
    const char *text;
    uint64_t value;
};

static void check_parser(struct error *(*parse)(const char *, uint64_t *),
                         const struct quantity *good, const char *const *bad)
{
    uint64_t value;
    for (; good->text; good++) {
        assert_null(parse(good->text, &value));
        assert_int_equal(value, good->value);
    }
    for (; *bad; bad++) {
        struct error *error = parse(*bad, &value);
        assert_non_null(error);
        assert_int_equal(error->code, ERROR_USAGE);
        error_destroy(error);
    }
}

TEST(sizes_as_typed)
{
    static const struct quantity good[] = {{"0", 0},
                                           {"4096", 4096},
                                           {"512k", 512 * KIB},
                                           {"1.5G", 1536 * MIB},
                                           {"64MiB", 64 * MIB},
                                           {" 64 mb ", 64 * MIB},
                                           {"2Gi", 2 * GIB},
                                           {".5K", 512},
                                           {"10B", 10},
                                           {"0x100", 256},
                                           {0}};
    static const char *const bad[] = {"",   "k",   "-1",  "1,5G",         "1 000", "1.2.3", "1e3",
                                      "5x", "1k1", "nan", "99999999999T", "0x",    NULL};
    check_parser(units_parse_size, good, bad);
}

TEST(times_as_typed)
{
    static const struct quantity good[] = {{"0", 0},
                                           {"90s", 90 * SECOND},
                                           {"5m", 300 * SECOND},
                                           {"250ms", 250 * MILLISECOND},
                                           {"1.5", 1500 * MILLISECOND},
                                           {"1m30s", 90 * SECOND},
                                           {"2 Hours", 7200 * SECOND},
                                           {0}};
    static const char *const bad[] = {"", "soon", "-1s", "1:30", "5k", "99999999999h", NULL};
    check_parser(units_parse_duration, good, bad);
}

TEST(quantities_as_read)
{
    assert_string_equal(units_size(1023).text, "1023 B");
    assert_string_equal(units_size(MIB - 1).text, "1.0 MiB");
    assert_string_equal(units_size(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(units_of(1234567, "block").text, "1,234,567 blocks");
    assert_string_equal(units_of(1, "block").text, "1 block");
    assert_string_equal(units_duration(31 * MILLISECOND).text, "31 ms");
}

TEST(patterns)
{
    assert_made(text_pattern("pool-3-thread-12"), "pool-*-thread-*");
    assert_made(text_pattern("/data/00000042.log"), "/data/*.log");
    assert_made(text_pattern("seg-3f2504e0-4f89-11d3.idx"), "seg-*-*-*.idx");
    assert_made(text_pattern("face feed"), "face feed");
}

TEST(any_bytes_become_valid_and_printable)
{
    assert_made(text_printable("caf\xc3\xa9 \x1b[0m\xc2\x9b\xff"),
                "caf\xc3\xa9 \\x1b[0m\\xc2\\x9b\\xff");
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char bytes[9] = "";
        for (size_t i = 0; i + 1 < sizeof bytes; i++)
            bytes[i] =
                (char)(rand_r(&seed) % 2 ? 0x80 + rand_r(&seed) % 0x40 : 1 + rand_r(&seed) % 255);
        AUTO_FREE char *valid = text_valid(bytes), *printable = text_printable(bytes);
        json_t *accepted = json_string(valid), *original = json_string(bytes);
        assert_non_null(accepted);
        assert_int_equal(original != NULL, strcmp(valid, bytes) == 0);
        json_decref(accepted);
        json_decref(original);
        for (const char *at = printable; *at; at++)
            assert_true((uint8_t)*at >= ' ' && *at != 0x7f);
    }
}

TEST(demangling)
{
    assert_made(demangle_symbol("_ZN3app6Server5serveEi.cold"), "app::Server::serve");
    assert_made(demangle_symbol("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
    assert_made(demangle_symbol("_ZN25_$LT$app..cold..Store$GT$3get17h0123456789abcdefE.llvm.12"),
                "<app::cold::Store>::get");
    assert_made(demangle_symbol("_RNvCs1234_7mycrate3foo"), "mycrate::foo");
    assert_made(demangle_symbol("_Z7g_cacheB5cxx11"), "g_cache");
    assert_made(demangle_symbol("memcpy@@GLIBC_2.14"), "memcpy");
    assert_made(demangle_class("N3app3BoxIiEE"), "app::Box<int>");
    assert_null(demangle_class("i"));
    assert_null(demangle_class("5Short and more"));
}

TEST(a_name_that_expands_without_end_is_cut)
{
    /* Each argument is a pair of the one before it. */
    char *name = xstrdup("1AI1BIiiE");
    for (int i = 1; i < 36; i++) {
        char digit = (char)(i < 10 ? '0' + i : 'A' + i - 10);
        char argument[] = {'S', '0', '_', 'I', 'S', digit, '_', 'S', digit, '_', 'E', '\0'};
        name = reconcat(name, name, argument, NULL);
    }
    name = reconcat(name, name, "E", NULL);
    AUTO_FREE char *text = demangle_class(name);
    free(name);
    assert_non_null(text);
    assert_true(ends_with(text, "..."));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(sizes_as_typed),
                                       cmocka_unit_test(times_as_typed),
                                       cmocka_unit_test(quantities_as_read),
                                       cmocka_unit_test(patterns),
                                       cmocka_unit_test(any_bytes_become_valid_and_printable),
                                       cmocka_unit_test(demangling),
                                       cmocka_unit_test(a_name_that_expands_without_end_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
