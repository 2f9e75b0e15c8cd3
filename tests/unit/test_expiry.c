#include <stdio.h>

#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/settings.h"
#include "support/engine.h"

enum {
    HOUR_MS = 3600000
};

static void fill(struct engine *engine, const char *prefix, size_t count, int64_t ttl_ms) {
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s%zu", prefix, i);
        assert_true(engine_set(engine, 0, slice_of(name), SLICE("value"), timeline_now(engine->keyspace) + ttl_ms));
    }
}

static uint64_t held_after(struct engine *engine, int64_t elapsed_ms) {
    engine_advance(engine, elapsed_ms);
    engine_settle(engine);
    return database_size(engine->keyspace, 0).keys;
}

static struct engine open_with(enum expire_strategy strategy, enum clock_step clock_step) {
    struct engine engine = engine_open(1);
    keyspace_settings(engine.keyspace)->expire_strategy = (int)strategy;
    keyspace_settings(engine.keyspace)->clock_step = (int)clock_step;
    keyspace_apply_settings(engine.keyspace);
    return engine;
}

static void step_clock(struct engine *engine, int64_t step_ms) {
    engine->wall_ms += step_ms;
    engine_advance(engine, 0);
}

static void test_exact_finds_a_few_due_keys_among_many(void **state) {
    (void)state;
    struct engine engine = open_with(EXPIRE_EXACT, CLOCK_STEP_FOLLOW);
    fill(&engine, "far", 50000, HOUR_MS);
    fill(&engine, "near", 10, 40);
    assert_int_equal(held_after(&engine, 0), 50010);
    assert_int_equal(keyspace_upkeep_delay_ms(engine.keyspace), 41);
    assert_int_equal(held_after(&engine, 40), 50010);
    assert_int_equal(held_after(&engine, 1), 50000);
    assert_int_equal(keyspace_stats(engine.keyspace)->expiry_lateness_max_ms, 1);
    engine_close(&engine);
}

static void test_a_storm_goes_in_small_steps_and_gives_its_memory_back(void **state) {
    (void)state;
    struct engine engine = open_with(EXPIRE_EXACT, CLOCK_STEP_FOLLOW);
    size_t empty_bytes = memory_used(engine.memory);
    fill(&engine, "key", 100000, 10);
    size_t full_bytes = memory_used(engine.memory);
    engine_advance(&engine, 11);
    for (uint64_t before = 100000; keyspace_upkeep_step(engine.keyspace);) {
        uint64_t after = database_size(engine.keyspace, 0).keys;
        assert_in_range(before - after, 0, 200);
        before = after;
    }
    for (int tick = 0; tick < 4; tick++)
        assert_int_equal(held_after(&engine, 100), 0);
    assert_true(memory_used(engine.memory) < empty_bytes + full_bytes / 50);
    engine_close(&engine);
}

static void test_sampled_stops_when_few_are_due(void **state) {
    (void)state;
    struct engine engine = open_with(EXPIRE_SAMPLED, CLOCK_STEP_FOLLOW);
    fill(&engine, "far", 10000, HOUR_MS);
    fill(&engine, "near", 1000, 10);
    assert_in_range(held_after(&engine, 100), 10900, 11000);
    engine_close(&engine);
}

static void test_lazy_hides_a_key_and_removes_it_on_access(void **state) {
    (void)state;
    struct engine engine = open_with(EXPIRE_LAZY, CLOCK_STEP_FOLLOW);
    fill(&engine, "key", 2, 10);
    assert_int_equal(held_after(&engine, HOUR_MS), 2);
    assert_null(engine_peek(&engine, 0, SLICE("key0")));
    assert_int_equal(held_after(&engine, 0), 1);
    engine_close(&engine);
}

static void test_a_hold_hides_due_keys_and_keeps_them(void **state) {
    (void)state;
    struct engine engine = open_with(EXPIRE_EXACT, CLOCK_STEP_FOLLOW);
    fill(&engine, "key", 1, 10);
    timeline_hold(engine.keyspace, HOLD_FOR_REPLICA, true);
    assert_int_equal(held_after(&engine, 20), 1);
    assert_null(engine_peek(&engine, 0, SLICE("key0")));
    assert_null(database_random_key(engine.keyspace, 0));
    assert_int_equal(held_after(&engine, 0), 1);
    timeline_hold(engine.keyspace, HOLD_FOR_REPLICA, false);
    assert_int_equal(held_after(&engine, 0), 0);
    engine_close(&engine);
}

static void test_no_expired_key_returns_when_the_clock_steps_back(void **state) {
    (void)state;
    struct engine engine = open_with(EXPIRE_LAZY, CLOCK_STEP_FOLLOW);
    fill(&engine, "near", 100, 10);
    fill(&engine, "far", 1, 1000);
    engine_advance(&engine, 500);
    step_clock(&engine, -HOUR_MS);
    assert_null(engine_peek(&engine, 0, SLICE("near0")));
    assert_int_equal(held_after(&engine, 1), 1);
    assert_int_equal(held_after(&engine, 1), 1);
    assert_int_equal(timeline_now(engine.keyspace), engine.wall_ms);
    engine_advance(&engine, 2000);
    assert_non_null(engine_peek(&engine, 0, SLICE("far0")));
    assert_int_equal(keyspace_stats(engine.keyspace)->clock_steps, 1);
    engine_close(&engine);
}

static void test_hold_keeps_the_time_left_across_steps(void **state) {
    (void)state;
    struct engine engine = open_with(EXPIRE_EXACT, CLOCK_STEP_HOLD);
    fill(&engine, "key", 1, 1000);
    step_clock(&engine, HOUR_MS);
    assert_int_equal(held_after(&engine, 500), 1);
    step_clock(&engine, -3 * (int64_t)HOUR_MS);
    int64_t deadline_ms = object_deadline(engine_peek(&engine, 0, SLICE("key0")));
    assert_int_equal(timeline_to_unix(engine.keyspace, deadline_ms), engine.wall_ms + 500);
    assert_int_equal(held_after(&engine, 500), 1);
    assert_int_equal(held_after(&engine, 1), 0);
    engine_close(&engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_exact_finds_a_few_due_keys_among_many),
        cmocka_unit_test(test_a_storm_goes_in_small_steps_and_gives_its_memory_back),
        cmocka_unit_test(test_sampled_stops_when_few_are_due),
        cmocka_unit_test(test_lazy_hides_a_key_and_removes_it_on_access),
        cmocka_unit_test(test_a_hold_hides_due_keys_and_keeps_them),
        cmocka_unit_test(test_no_expired_key_returns_when_the_clock_steps_back),
        cmocka_unit_test(test_hold_keeps_the_time_left_across_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
