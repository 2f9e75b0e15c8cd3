/* Patterns, words and quoting. */
#include <fnmatch.h>

#include "base/glob.h"
#include "base/random.h"
#include "base/text.h"
#include "base/words.h"
#include "support/testing.h"

static bool matches(const char *pattern, const char *subject) {
    return glob_match(slice_of(pattern), slice_of(subject), false);
}

static void patterns_match_as_fnmatch_does(void **state) {
    (void)state;
    static const char *const pieces[] = {"a", "b", "*", "*", "?", "[ab]", "[^a]", "[a-c]", "\\*"};
    struct random random = {3};
    for (int round = 0; round < 50000; round++) {
        struct text pattern = {0};
        char subject[8] = "";
        for (uint64_t left = random_below(&random, 6); left--;)
            text_append(&pattern, slice_of(pieces[random_below(&random, COUNT_OF(pieces))]));
        for (uint64_t left = random_below(&random, sizeof subject); left--;)
            subject[left] = "abc*"[random_below(&random, 4)];
        assert_int_equal(matches(text_slice(&pattern).data, subject),
                         fnmatch(text_slice(&pattern).data, subject, 0) == 0);
        text_free(&pattern);
    }
}

static void odd_patterns_mean_what_they_do_in_redis(void **state) {
    (void)state;
    assert_true(matches("[c-a]", "b"));
    assert_true(matches("[ab", "b"));
    assert_true(matches("a\\", "a\\"));
    assert_true(matches("[\\]]", "]"));
    assert_false(matches("[]", "]"));
    assert_true(glob_match(SLICE("MAX[A-Z]*"), SLICE("maxmemory"), true));
    assert_true(glob_match(SLICE("a?b"), SLICE("a\0b"), false));
}

static void many_stars_do_not_multiply(void **state) {
    (void)state;
    struct text pattern = {0}, subject = {0};
    for (int i = 0; i < GLOB_STARS_MAX; i++) {
        text_append(&pattern, SLICE("a*"));
        text_append(&subject, SLICE("aaaa"));
    }
    assert_true(matches(pattern.data, subject.data));
    text_append(&pattern, SLICE("b"));
    assert_false(matches(pattern.data, subject.data));
    text_free(&pattern);
    text_free(&subject);
}

static void words_split_on_space_outside_quotes(void **state) {
    (void)state;
    static const char *const expected[] = {"set", "a b\n\x41", "it's\\n", "", "one word"};
    struct words words;
    assert_true(words_split(&words, SLICE(" set\t\"a b\\n\\x41\" 'it\\'s\\n' \"\" one' 'word\r\n")));
    assert_int_equal(words.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(words.items[i].data, expected[i]);
    words_free(&words);
    assert_false(words_split(&words, SLICE("a \"b")));
    assert_false(words_split(&words, SLICE("a \"b\\")));
    assert_false(words_split(&words, SLICE("'b'a'r")));
}

static void every_byte_survives_quoting(void **state) {
    (void)state;
    char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)i;
    struct text quoted = {0};
    struct words words;
    text_append_quoted(&quoted, (struct slice){bytes, sizeof bytes});
    for (size_t i = 0; i < quoted.length; i++)
        assert_in_range(quoted.data[i], ' ', '~');
    assert_true(words_split(&words, text_slice(&quoted)));
    assert_int_equal(words.count, 1);
    assert_true(slice_equal(words.items[0], (struct slice){bytes, sizeof bytes}));
    words_free(&words);
    text_free(&quoted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_fnmatch_does), cmocka_unit_test(odd_patterns_mean_what_they_do_in_redis),
        cmocka_unit_test(many_stars_do_not_multiply),     cmocka_unit_test(words_split_on_space_outside_quotes),
        cmocka_unit_test(every_byte_survives_quoting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
