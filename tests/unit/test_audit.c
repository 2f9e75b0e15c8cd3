#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "audit/audit.h"
#include "audit/hot_sketch.h"
#include "audit/render.h"
#include "base/duration.h"
#include "base/random.h"
#include "support/testing.h"

#define NOW_MS INT64_C(1800000000000)

struct bench {
    struct audit *audit;
    struct audit_report report;
    struct random random;
};

static int set_up(void **state) {
    struct bench *bench = *state = calloc(1, sizeof *bench);
    bench->audit = audit_start(malloc(audit_size()), NOW_MS, AUDIT_ALL_DATABASES, SLICE(""), 1);
    return 0;
}

static int tear_down(void **state) {
    free(((struct bench *)*state)->audit);
    free(*state);
    return 0;
}

PRINTF_LIKE(3) static void add(struct bench *bench, int64_t ttl_ms, const char *format, ...) {
    char name[64];
    va_list arguments;
    va_start(arguments, format);
    struct slice key = {name, (size_t)vsnprintf(name, sizeof name, format, arguments)};
    va_end(arguments);
    audit_add(bench->audit,
              &(struct audited_key){key, "string", 0, 100, .deadline_unix_ms = ttl_ms < 0 ? -1 : NOW_MS + ttl_ms});
}

static const struct audit_report *finish(struct bench *bench) {
    struct audit_context context = {.traffic = &(struct traffic_sample){0}, .traffic_count = 1};
    audit_finish(bench->audit, NOW_MS, &context, &bench->report);
    return &bench->report;
}

static uint64_t keys_under(const struct audit_report *report, const char *prefix) {
    for (size_t i = 0; i < report->prefix_count; i++) {
        if (slice_equal(audit_prefix_slice(&report->prefixes[i].prefix), slice_of(prefix)))
            return report->prefixes[i].totals.keys;
    }
    return 0;
}

static void a_prefix_leaves_out_identifiers(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"user:17", "user:"},
        {"user:17:cart", "user:"},
        {"tenant:shop19:page:7", "tenant:shop19:page:"},
        {"user:ab12:cart", "user:"},
        {"app:page:home", "app:page:"},
        {"a:b:c:d:e", "a:b:c:"},
        {":1:views:9", ":1:views:"},
        {"app:v2:page:9", "app:v2:page:"},
        {"my_app:x_y", "my_app:"},
        {"sess_9f3a", "sess_"},
        {"key123", "key"},
        {"9f3a77", ""},
        {"plain", ""},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_true(slice_equal(prefix_of_key(slice_of(cases[i][0])), slice_of(cases[i][1])));
}

static void heavy_prefixes_survive_among_keys_that_each_have_another(void **state) {
    struct bench *bench = *state;
    for (unsigned i = 0; i < 200000; i++) {
        add(bench, -1, "p%u:k", i);
        if (i % 10 == 0)
            add(bench, -1, "user:%c%c%c:cart", 'a' + i / 10 % 26, 'a' + i / 260 % 26, 'a' + i / 6760 % 26);
        if (i >= 190000)
            add(bench, -1, "late:%u", i);
    }
    const struct audit_report *report = finish(bench);
    assert_false(report->prefixes_are_exact);
    assert_in_range(keys_under(report, "user:"), 19000, 20000);
    assert_in_range(keys_under(report, "late:"), 9500, 10000);
    uint64_t keys = 0;
    for (size_t i = 0; i < report->prefix_count; i++)
        keys += report->prefixes[i].totals.keys;
    assert_int_equal(keys, 230000);
}

static void batches_are_found_far_ahead_and_under_other_deadlines(void **state) {
    struct bench *bench = *state;
    for (unsigned i = 0; i < 500000; i++) {
        add(bench, (int64_t)random_below(&bench->random, INT64_C(30) * DAY_MS), "page:%u", i);
        if (i % 25 == 0)
            add(bench, INT64_C(7) * DAY_MS + i % 1999, "app:otp:%u", i);
    }
    const struct audit_report *report = finish(bench);
    assert_int_equal(report->batch_count, 2);
    assert_int_equal(report->batches[0].unix_s, (NOW_MS + INT64_C(7) * DAY_MS) / SECOND_MS);
    assert_in_range(report->batches[0].keys + report->batches[1].keys, 19500, 20005);
    assert_int_equal(report->findings.count, 1);
    assert_string_equal(report->findings.items[0].directive, "rule app:otp: jitter 1m");
}

static void a_steady_flow_is_no_batch(void **state) {
    struct bench *bench = *state;
    for (unsigned i = 0; i < 300000; i++)
        add(bench, HOUR_MS + (int64_t)random_below(&bench->random, MINUTE_MS), "page:%u", i);
    assert_int_equal(finish(bench)->batch_count, 0);
}

static void advice_for_the_shell_matches_the_prefix_literally(void **state) {
    for (unsigned i = 0; i < 200; i++)
        add(*state, -1, "-it's$(x)[*]:%u", i);
    assert_string_equal(finish(*state)->findings.items[0].steps[0].arguments, "'\\-it'\\''s$(x)\\[\\*\\]:*' --ttl 1d");
}

static void the_farthest_deadlines_can_be_shown(void **state) {
    for (unsigned i = 0; i < 2000; i++)
        add(*state, INT64_MAX - NOW_MS, "k:%u", i);
    struct text text = {0};
    audit_render_text(finish(*state), &(struct advice_target){"ebb", .address = ""}, &text);
    assert_non_null(strstr(text.data, "292278994-08-17 07:12:55 UTC"));
    text_free(&text);
}

/* Samples stand for unequal numbers of uses, as the gap between them follows the traffic. */
static void the_hottest_names_are_found_in_a_long_tail(void **state) {
    struct bench *bench = *state;
    struct hot_sketch *sketch = malloc(sizeof *sketch);
    for (uint64_t seed = 0; seed < 20; seed++) {
        hot_sketch_start(sketch, seed);
        for (size_t i = 0; i < 5000; i++) {
            char name[16];
            (void)snprintf(name, sizeof name, "%d",
                           (int)pow(30000, (double)random_below(&bench->random, 1000000) / 1e6));
            hot_sketch_add(sketch, 0, slice_of(name), 100 + random_below(&bench->random, 100));
        }
        struct hot_name names[AUDIT_HOT_NAMES];
        size_t count = hot_sketch_list(sketch, names), found = 0;
        for (size_t i = 0; i < count; i++)
            found += names[i].name.length == 1 && names[i].name.bytes[0] <= '3';
        assert_int_equal(found, 3);
    }
    free(sketch);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_prefix_leaves_out_identifiers),
        TEST(heavy_prefixes_survive_among_keys_that_each_have_another),
        TEST(batches_are_found_far_ahead_and_under_other_deadlines),
        TEST(a_steady_flow_is_no_batch),
        TEST(advice_for_the_shell_matches_the_prefix_literally),
        TEST(the_hottest_names_are_found_in_a_long_tail),
        TEST(the_farthest_deadlines_can_be_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
