/* cmocka, with the headers that it needs first. */
#ifndef TESTS_UNIT_UNIT_H
#define TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/common.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Takes MADE. */
#define assert_made(made, expected)               \
    do {                                          \
        AUTO_FREE char *made_text = (made);       \
        assert_non_null(made_text);               \
        assert_string_equal(made_text, expected); \
    } while (0)

#endif
