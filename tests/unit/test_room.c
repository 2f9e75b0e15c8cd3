#include <stdio.h>

#include "keyspace/database.h"
#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "support/engine.h"

enum {
    LIMIT_BYTES = 8 * MIB,
    /* Room is made for a write's bytes; the slab and the segment that it opens may take a little more. */
    SLACK_BYTES = 24 * KIB
};

static const char zeros[20000];

static struct engine open_with(enum eviction_policy policy) {
    struct engine engine = engine_open(1);
    keyspace_settings(engine.keyspace)->policy = (int)policy;
    keyspace_apply_settings(engine.keyspace);
    room_set_limit(engine.keyspace, LIMIT_BYTES);
    return engine;
}

static bool set(struct engine *engine, size_t number, size_t size, int64_t deadline_ms) {
    char name[32];
    snprintf(name, sizeof name, "key:%zu", number);
    return engine_set(engine, 0, slice_of(name), (struct slice){zeros, size}, deadline_ms);
}

static uint64_t evicted(const struct engine *engine) {
    return keyspace_stats(engine->keyspace)->evicted_keys;
}

static void test_the_limit_holds_and_stays_full_while_sizes_shift(void **state) {
    (void)state;
    struct engine engine = open_with(POLICY_ALLKEYS_LRU);
    static const size_t sizes[] = {40, 900, 120, 9000, 300};
    size_t number = 0;
    for (size_t phase = 0; phase < COUNT_OF(sizes); phase++) {
        for (size_t written = 0; written < 2 * (size_t)LIMIT_BYTES; written += sizes[phase] + 20, number++) {
            assert_true(set(&engine, number, sizes[phase] + number % (sizes[phase] / 2), NO_DEADLINE));
            assert_in_range(memory_used(engine.memory), 0, LIMIT_BYTES + SLACK_BYTES);
            if (number % 32 == 0) {
                engine_advance(&engine, 1);
                keyspace_upkeep_step(engine.keyspace);
            }
        }
        assert_true(database_size(engine.keyspace, 0).bytes > LIMIT_BYTES * 8 / 10);
    }
    engine_close(&engine);
}

static void test_noeviction_refuses_at_the_limit_and_takes_writes_again_after_deletes(void **state) {
    (void)state;
    struct engine engine = open_with(POLICY_NOEVICTION);
    size_t count = 0;
    while (set(&engine, count, 100, NO_DEADLINE))
        count++;
    assert_in_range(memory_used(engine.memory), LIMIT_BYTES - SLACK_BYTES, LIMIT_BYTES + SLACK_BYTES);
    for (size_t i = 0; i < count; i += 100) {
        char name[32];
        struct entry entry;
        snprintf(name, sizeof name, "key:%zu", i);
        assert_true(keyspace_find(engine.keyspace, 0, slice_of(name), FIND_QUIETLY, &entry));
        keyspace_delete(engine.keyspace, &entry);
    }
    assert_true(set(&engine, count, sizeof zeros, NO_DEADLINE));
    assert_int_equal(evicted(&engine), 0);
    engine_close(&engine);
}

static void test_what_can_never_fit_evicts_nothing(void **state) {
    (void)state;
    struct engine engine = open_with(POLICY_VOLATILE_LRU);
    for (size_t i = 0; i < 6000; i++)
        assert_true(set(&engine, i, 1000, i % 6 ? NO_DEADLINE : engine.wall_ms + 1000));
    assert_false(room_make(engine.keyspace, LIMIT_BYTES / 2));
    assert_false(room_make(engine.keyspace, SIZE_MAX));
    assert_int_equal(evicted(&engine), 0);
    engine_close(&engine);
}

static void test_expired_and_flushed_keys_go_before_a_live_one(void **state) {
    (void)state;
    struct engine engine = open_with(POLICY_ALLKEYS_RANDOM);
    for (size_t i = 0; i < 7000; i++)
        assert_true(set(&engine, i, 1000, engine.wall_ms + 10));
    engine_advance(&engine, 11);
    for (size_t i = 7000; i < 14000; i++)
        assert_true(set(&engine, i, 1000, NO_DEADLINE));
    database_flush(engine.keyspace, 0);
    assert_true(room_pending_bytes(engine.keyspace) > 7000000);
    for (size_t i = 0; i < 7000; i++)
        assert_true(set(&engine, i, 1000, NO_DEADLINE));
    assert_int_equal(evicted(&engine), 0);
    engine_close(&engine);
}

static void test_a_lowered_limit_is_reached_in_steps(void **state) {
    (void)state;
    struct engine engine = open_with(POLICY_ALLKEYS_LFU);
    for (size_t i = 0; i < 50000; i++)
        assert_true(set(&engine, i, 100, NO_DEADLINE));
    room_set_limit(engine.keyspace, LIMIT_BYTES / 4);
    assert_true(set(&engine, 0, 100, NO_DEADLINE));
    keyspace_upkeep_step(engine.keyspace);
    assert_in_range(evicted(&engine), 1, 1000);
    engine_settle(&engine);
    assert_in_range(memory_used(engine.memory), LIMIT_BYTES / 5, LIMIT_BYTES / 4);
    engine_close(&engine);
}

static void test_buffers_are_not_paid_for_with_keys(void **state) {
    (void)state;
    struct engine engine = open_with(POLICY_ALLKEYS_LRU);
    for (size_t i = 0; i < 6000; i++)
        assert_true(set(&engine, i, 1000, NO_DEADLINE));
    void *buffer = memory_allocate(engine.memory, MEMORY_BUFFER, LIMIT_BYTES / 2);
    assert_true(set(&engine, 0, 1000, NO_DEADLINE));
    engine_settle(&engine);
    assert_int_equal(evicted(&engine), 0);
    memory_free(engine.memory, buffer);
    engine_close(&engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_limit_holds_and_stays_full_while_sizes_shift),
        cmocka_unit_test(test_noeviction_refuses_at_the_limit_and_takes_writes_again_after_deletes),
        cmocka_unit_test(test_what_can_never_fit_evicts_nothing),
        cmocka_unit_test(test_expired_and_flushed_keys_go_before_a_live_one),
        cmocka_unit_test(test_a_lowered_limit_is_reached_in_steps),
        cmocka_unit_test(test_buffers_are_not_paid_for_with_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
