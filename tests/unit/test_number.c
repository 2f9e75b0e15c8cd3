#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/check.h"
#include "base/number.h"
#include "base/random.h"
#include "support/testing.h"

enum {
    ROUNDS = 100000
};

static const char *spell(char text[NUMBER_DOUBLE_SIZE], double value) {
    text[number_format_double(text, value).length] = '\0';
    return text;
}

static void integers_have_one_spelling(void **state) {
    (void)state;
    static const char *const refused[] = {"",
                                          "-",
                                          "-0",
                                          "+1",
                                          "01",
                                          " 1",
                                          "1 ",
                                          "1.0",
                                          "9223372036854775808",
                                          "-9223372036854775809",
                                          "18446744073709551617"};
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(number_parse_integer(slice_of(refused[i]), &value));
    assert_true(number_parse_integer(SLICE("-9223372036854775808"), &value));
    assert_int_equal(value, INT64_MIN);
}

static void integers_match_the_c_library(void **state) {
    (void)state;
    struct random random = {1};
    for (int round = 0; round < ROUNDS; round++) {
        int64_t value = round ? (int64_t)random_next(&random) >> round % 64 : INT64_MIN, read;
        char expected[32], text[NUMBER_INTEGER_SIZE];
        (void)snprintf(expected, sizeof expected, "%" PRId64, value);
        assert_true(slice_equal(number_format_integer(text, value), slice_of(expected)));
        assert_true(number_parse_integer(slice_of(expected), &read));
        assert_int_equal(read, value);
    }
}

static void doubles_are_spelt_as_redis_does(void **state) {
    (void)state;
    static const char *const spellings[] = {"0",
                                            "-0",
                                            "inf",
                                            "-inf",
                                            "1",
                                            "-1.5",
                                            "0.1",
                                            "0.30000000000000004",
                                            "1e-7",
                                            "0.000001",
                                            "1.2345e-5",
                                            "0.0012345678",
                                            "1.23451234567e+4",
                                            "1e+19",
                                            "1e+22",
                                            "5e-324",
                                            "1.7976931348623157e+308",
                                            "4611686018427387904",
                                            "9223372036854776000",
                                            "1700000000.123456",
                                            "0.5294740529999999",
                                            "2088500967840237.7"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        char text[NUMBER_DOUBLE_SIZE];
        double value;
        assert_true(number_parse_double(slice_of(spellings[i]), &value));
        assert_string_equal(spell(text, value), spellings[i]);
    }
}

static void doubles_read_back(void **state) {
    (void)state;
    struct random random = {2};
    for (int round = 0; round < ROUNDS; round++) {
        double scale = pow(10, round % 24), read;
        double value = round % 3
                           ? (double)(random_next(&random) >> (11 + round % 50)) / scale
                           : ldexp(round % 5 ? (double)(random_next(&random) >> 11) : 0x1p52, round % 2096 - 1125);
        char text[NUMBER_DOUBLE_SIZE];
        assert_true(number_parse_double(slice_of(spell(text, value)), &read));
        assert_true(read == value && strtod(text, NULL) == value);
    }
}

static void bad_doubles_are_refused(void **state) {
    (void)state;
    static const char *const refused[] = {"", ".", "-", " 1", "1 ", "nan", "1e99999", "1e-99999", "1.2.3", "1x"};
    double value;
    long double long_value;
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_false(number_parse_double(slice_of(refused[i]), &value));
        assert_false(number_parse_long_double(slice_of(refused[i]), &long_value));
    }
    assert_false(number_parse_double(SLICE("1\0"), &value));
}

static void long_doubles_lose_their_trailing_zeros(void **state) {
    (void)state;
    char text[NUMBER_LONG_DOUBLE_SIZE];
    assert_true(slice_equal(number_format_long_double(text, 10.5L + 0.1L), SLICE("10.6")));
    assert_true(slice_equal(number_format_long_double(text, 5000), SLICE("5000")));
    assert_true(slice_equal(number_format_long_double(text, -1e-30L), SLICE("0")));
}

static void sizes_take_units_and_never_wrap(void **state) {
    (void)state;
    static const char *const refused[] = {"", "mb", "-1", "1.5gb", "1 kb", "1x", "8589934592gb", "17592186044480mb"};
    int64_t bytes;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(number_parse_size(slice_of(refused[i]), &bytes));
    assert_true(number_parse_size(SLICE("2k"), &bytes) && bytes == 2000);
    assert_true(number_parse_size(SLICE("3GB"), &bytes) && bytes == 3 * GIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_have_one_spelling),      cmocka_unit_test(integers_match_the_c_library),
        cmocka_unit_test(doubles_are_spelt_as_redis_does), cmocka_unit_test(doubles_read_back),
        cmocka_unit_test(bad_doubles_are_refused),         cmocka_unit_test(long_doubles_lose_their_trailing_zeros),
        cmocka_unit_test(sizes_take_units_and_never_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
