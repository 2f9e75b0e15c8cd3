#include <math.h>

#include "keyspace/database.h"
#include "keyspace/rules/rules.h"
#include "keyspace/state.h"
#include "support/cache.h"

enum {
    KEYS = 4000,
    OTHER = 1000000,
    HOUR_MS = 3600 * 1000
};

static const uint32_t cache_sizes[] = {400, KEYS};

static void test_a_scan_spares_the_hot_set(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(cache_sizes); i++) {
        uint32_t keys = cache_sizes[i / 2], hot = keys / 2;
        struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, keys);
        if (i % 2)
            cache_read_at_random(&cache, 0, hot, 8 * (size_t)hot);
        cache_read_in_order(&cache, 0, hot, 3);
        cache_scan(&cache, 10 * (size_t)keys);
        assert_between(cache_held_share(&cache, 0, hot), 0.95, 1);
        engine_close(&cache.engine);
    }
}

static void test_a_new_hot_set_displaces_the_old_within_three_cache_fulls(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cache_sizes); i++) {
        uint32_t keys = cache_sizes[i], hot = keys * 2 / 3;
        struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, keys);
        cache_scan(&cache, 2 * (size_t)keys);
        cache_read_at_random(&cache, 0, hot, 20 * (size_t)keys);
        cache_read_at_random(&cache, OTHER, hot, 3 * (size_t)keys);
        assert_between(cache_held_share(&cache, OTHER, hot), 0.93, 1);
        engine_close(&cache.engine);
    }
}

static void test_a_loop_keeps_nearly_as_much_as_fits(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    cache_read_in_order(&cache, 0, 2 * KEYS, 4);
    double least = 1 - (double)database_size(cache.engine.keyspace, 0).keys / (2 * KEYS);
    assert_between(cache_read_in_order(&cache, 0, 2 * KEYS, 4), least - 0.01, least + 0.05);
    engine_close(&cache.engine);
}

/* After a scan, which has taught that new keys are worth nothing. */
static void test_keys_that_are_read_once_more_stay_until_then(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    cache_scan(&cache, 5 * (size_t)KEYS);
    double misses = 0;
    for (uint32_t i = 0; i < 6 * KEYS; i++) {
        cache_read(&cache, i + KEYS / 4);
        misses += cache_read(&cache, i) && i >= 3 * KEYS;
    }
    assert_between(misses / (3 * KEYS), 0, 0.02);
    engine_close(&cache.engine);
}

/* After a bulk load, which has taught that new keys are worth nothing. */
static void test_short_lived_tokens_stay_until_they_are_read(void **state) {
    (void)state;
    for (size_t i = 0; i < 2; i++) {
        struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
        cache.prefix = i ? 'a' : 0;
        cache_scan(&cache, 5 * (size_t)KEYS);
        for (uint32_t token = 0; token < KEYS / 4; token++) {
            cache.ttl_ms = 2000;
            assert_true(cache_write(&cache, token));
            assert_false(token >= 100 && cache_read(&cache, token - 100));
            cache.ttl_ms = 0;
            cache_scan(&cache, 9);
        }
        engine_close(&cache.engine);
    }
}

static void test_a_prefix_that_is_read_again_outlasts_one_that_is_not(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    double misses = 0;
    for (uint32_t i = 0; i < 6 * KEYS; i++) {
        cache.prefix = 'a';
        cache_read(&cache, i + KEYS / 2);
        misses += cache_read(&cache, i) && i >= 4 * KEYS;
        cache.prefix = 'b';
        cache_scan(&cache, 2);
    }
    assert_between(misses / (2 * KEYS), 0, 0.1);
    engine_close(&cache.engine);
}

static void test_a_scan_under_a_new_prefix_spares_the_hot_set(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    cache.prefix = 'a';
    cache_read_at_random(&cache, 0, KEYS * 2 / 3, 6 * (size_t)KEYS);
    cache.prefix = 'b';
    cache_scan(&cache, 5 * (size_t)KEYS);
    cache.prefix = 'a';
    assert_between(cache_held_share(&cache, 0, KEYS * 2 / 3), 0.95, 1);
    engine_close(&cache.engine);
}

static double misses_when_skewed(enum eviction_policy policy, bool sizes_vary) {
    struct cache cache = cache_open(policy, sizes_vary ? 4 * KEYS : KEYS / 4);
    double misses = 0;
    for (size_t i = 0; i < 60000; i++) {
        uint32_t key = cache_skewed_key(&cache, 10000);
        if (sizes_vary)
            cache.value_bytes = (size_t)(50 * pow(1000, fmod(key * M_SQRT2, 1)));
        misses += cache_read(&cache, key) && i >= 20000;
    }
    engine_close(&cache.engine);
    return misses;
}

static void test_it_misses_less_than_lru_and_far_less_when_sizes_vary(void **state) {
    (void)state;
    assert_between(misses_when_skewed(POLICY_ALLKEYS_ADAPTIVE, false) / misses_when_skewed(POLICY_ALLKEYS_LRU, false),
                   0, 0.9);
    assert_between(misses_when_skewed(POLICY_ALLKEYS_ADAPTIVE, true) / misses_when_skewed(POLICY_ALLKEYS_LFU, true), 0,
                   0.8);
}

static void test_a_key_that_is_about_to_expire_goes_first(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    for (uint32_t key = 0; key < KEYS * 5 / 4; key++) {
        cache.ttl_ms = key % 2 ? 50 : HOUR_MS;
        assert_true(cache_write(&cache, key % 2 * OTHER + key / 2));
    }
    assert_between(cache_held_share(&cache, 0, KEYS * 5 / 8), 0.97, 1);
    assert_between(cache_held_share(&cache, OTHER, KEYS * 5 / 8), 0, 0.7);
    engine_close(&cache.engine);
}

static void test_volatile_adaptive_takes_only_keys_with_a_deadline(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_VOLATILE_ADAPTIVE, KEYS);
    cache.ttl_ms = HOUR_MS;
    cache_read_in_order(&cache, OTHER, KEYS / 4, 3);
    for (uint32_t key = 0; key < KEYS / 2; key++) {
        cache.ttl_ms = HOUR_MS;
        cache_scan(&cache, 10);
        /* It had a deadline when it arrived. */
        assert_true(cache_write(&cache, key));
        cache.ttl_ms = 0;
        assert_true(cache_write(&cache, key));
    }
    assert_between(cache_held_share(&cache, 0, KEYS / 2), 1, 1);
    assert_between(cache_held_share(&cache, OTHER, KEYS / 4), 0.95, 1);
    uint32_t stored = KEYS / 2;
    while (cache_write(&cache, stored))
        stored++;
    assert_in_range(stored, KEYS * 9 / 10, KEYS * 11 / 10);
    assert_between(cache_held_share(&cache, 0, stored), 1, 1);
    engine_close(&cache.engine);
}

static void test_keys_that_are_pinned_amid_a_scan_stay(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    cache_scan(&cache, 4 * (size_t)KEYS);
    /* These two bytes begin none of the scan's keys that come after. */
    char name[] = "\xff\xff?";
    for (name[2] = 0; name[2] < 20; name[2]++)
        assert_true(engine_set(&cache.engine, 0, (struct slice){name, 3},
                               (struct slice){(char[CACHE_VALUE_BYTES]){0}, CACHE_VALUE_BYTES}, NO_DEADLINE));
    bool was_held[20];
    for (name[2] = 0; name[2] < 20; name[2]++)
        was_held[(size_t)name[2]] = engine_peek(&cache.engine, 0, (struct slice){name, 3}) != NULL;
    assert_true(was_held[19]);
    struct text error = {0};
    assert_true(rules_set(cache.engine.keyspace, (struct slice){name, 2}, &(struct rule_terms){.pin = true}, &error));
    cache_scan(&cache, 4 * (size_t)KEYS);
    for (name[2] = 0; name[2] < 20; name[2]++)
        assert_int_equal(engine_peek(&cache.engine, 0, (struct slice){name, 3}) != NULL, was_held[(size_t)name[2]]);
    engine_close(&cache.engine);
}

static void test_a_change_of_policy_keeps_warm_keys_warm(void **state) {
    (void)state;
    static const enum eviction_policy policies[] = {POLICY_ALLKEYS_LRU, POLICY_ALLKEYS_LFU, POLICY_ALLKEYS_ADAPTIVE};
    for (size_t i = 0; i < COUNT_OF(policies) * COUNT_OF(policies); i++) {
        struct cache cache = cache_open(policies[i / COUNT_OF(policies)], KEYS);
        cache_read_in_order(&cache, 0, KEYS / 4, 1);
        cache_scan(&cache, KEYS * 2 / 3);
        cache_read_in_order(&cache, 0, KEYS / 4, 4);
        cache_set_policy(&cache, policies[i % COUNT_OF(policies)]);
        cache_scan(&cache, KEYS / 2);
        assert_between(cache_held_share(&cache, 0, KEYS / 4), 0.98, 1);
        engine_close(&cache.engine);
    }
}

static void test_lru_tells_keys_apart_after_a_quiet_spell(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_LRU, KEYS);
    cache_read_in_order(&cache, 0, KEYS * 9 / 10, 1);
    engine_advance(&cache.engine, HOUR_MS / 2);
    cache_scan(&cache, KEYS * 3 / 10);
    assert_between(cache_held_share(&cache, KEYS / 2, KEYS * 4 / 10), 0.97, 1);
    engine_close(&cache.engine);
}

static void test_new_keys_may_vanish_before_they_are_judged(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    cache_read_in_order(&cache, 0, KEYS / 4, 3);
    cache_scan(&cache, 4 * (size_t)KEYS);
    for (size_t round = 0; round < 300; round++) {
        cache.db = 1;
        cache_scan(&cache, 20);
        cache_delete(&cache, cache.next_stranger - 1);
        if (round % 2)
            database_swap(cache.engine.keyspace, 1, 2);
        database_flush(cache.engine.keyspace, 1 + round % 2);
        cache.db = 0;
        cache_scan(&cache, 50);
    }
    assert_between(cache_held_share(&cache, 0, KEYS / 4), 0.95, 1);
    engine_close(&cache.engine);
}

static void assert_ghost_fits(struct cache *cache) {
    struct keyspace *keyspace = cache->engine.keyspace;
    const struct ghost *ghost = &keyspace->adaptive.ghost;
    size_t bytes = ghost->slots ? memory_block_size(cache->engine.memory, ghost->slots) : 0;
    assert_in_range(bytes, 0, 2 * database_size(keyspace, 0).keys);
}

static void test_evicted_keys_take_at_most_two_bytes_for_each_stored_one(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_ADAPTIVE, KEYS);
    static const size_t sizes[] = {400, 10, 4000, 100};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        cache.value_bytes = sizes[i];
        cache_scan(&cache, 3 * (size_t)KEYS * CACHE_VALUE_BYTES / (sizes[i] + 30));
        assert_non_null(cache.engine.keyspace->adaptive.ghost.slots);
        assert_ghost_fits(&cache);
    }
    database_flush(cache.engine.keyspace, 0);
    engine_advance(&cache.engine, 10000);
    engine_settle(&cache.engine);
    assert_ghost_fits(&cache);
    engine_close(&cache.engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_scan_spares_the_hot_set),
        cmocka_unit_test(test_a_new_hot_set_displaces_the_old_within_three_cache_fulls),
        cmocka_unit_test(test_a_loop_keeps_nearly_as_much_as_fits),
        cmocka_unit_test(test_keys_that_are_read_once_more_stay_until_then),
        cmocka_unit_test(test_short_lived_tokens_stay_until_they_are_read),
        cmocka_unit_test(test_a_prefix_that_is_read_again_outlasts_one_that_is_not),
        cmocka_unit_test(test_a_scan_under_a_new_prefix_spares_the_hot_set),
        cmocka_unit_test(test_it_misses_less_than_lru_and_far_less_when_sizes_vary),
        cmocka_unit_test(test_a_key_that_is_about_to_expire_goes_first),
        cmocka_unit_test(test_volatile_adaptive_takes_only_keys_with_a_deadline),
        cmocka_unit_test(test_keys_that_are_pinned_amid_a_scan_stay),
        cmocka_unit_test(test_a_change_of_policy_keeps_warm_keys_warm),
        cmocka_unit_test(test_lru_tells_keys_apart_after_a_quiet_spell),
        cmocka_unit_test(test_new_keys_may_vanish_before_they_are_judged),
        cmocka_unit_test(test_evicted_keys_take_at_most_two_bytes_for_each_stored_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
