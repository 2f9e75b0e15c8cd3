#include "keyspace/capacity.h"
#include "keyspace/database.h"
#include "keyspace/room.h"
#include "support/cache.h"

enum {
    KEYS = 8000,
    READS = 15 * KEYS,
    LARGEST = CAPACITY_POINTS - 1
};

static struct capacity_curve curve_of(const struct cache *cache) {
    struct capacity_curve curve;
    assert_int_equal(capacity_curve(cache->engine.keyspace, &curve), CAPACITY_KNOWN);
    return curve;
}

static double read_skewed(struct cache *cache) {
    double hits = 0;
    for (size_t i = 0; i < READS; i++)
        hits +=
            !cache_read(cache, cache_skewed_key(cache, 8 * KEYS) + (uint32_t)random_below(&cache->random, KEYS / 2));
    return hits / READS;
}

static void test_the_curve_foretells_half_and_twice_the_limit(void **state) {
    (void)state;
    static const enum eviction_policy policies[] = {POLICY_ALLKEYS_ADAPTIVE, POLICY_ALLKEYS_LRU};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct cache cache = cache_open(policies[i], KEYS);
        double present = read_skewed(&cache);
        struct capacity_curve curve = curve_of(&cache);
        engine_close(&cache.engine);
        assert_int_equal(curve.reads, READS);
        assert_between(curve.points[CAPACITY_PRESENT_POINT].hit_ratio - present, -1e-9, 1e-9);
        for (size_t point = CAPACITY_PRESENT_POINT - 1; point <= CAPACITY_PRESENT_POINT + 1; point += 2) {
            cache = cache_open(policies[i], KEYS);
            room_set_limit(cache.engine.keyspace, curve.points[point].limit_bytes);
            assert_between(curve.points[point].hit_ratio - read_skewed(&cache), -0.08, 0.08);
            engine_close(&cache.engine);
        }
    }
}

/* Under LRU each pass of this loop misses every key, and four times the memory holds them all. */
static double hits_expected_of_loop(int64_t ttl_ms, void (*after_pass)(struct cache *)) {
    struct cache cache = cache_open(POLICY_ALLKEYS_LRU, KEYS);
    cache.ttl_ms = ttl_ms;
    for (size_t pass = 0; pass < 4; pass++) {
        cache_read_in_order(&cache, 0, 2 * KEYS, 1);
        if (after_pass)
            after_pass(&cache);
    }
    struct capacity_curve curve = curve_of(&cache);
    engine_close(&cache.engine);
    assert_between(curve.points[CAPACITY_PRESENT_POINT].hit_ratio, 0, 0.01);
    return curve.points[LARGEST].hit_ratio;
}

static void delete_half(struct cache *cache) {
    for (uint32_t key = 0; key < KEYS; key++)
        cache_delete(cache, key);
}

static void flush(struct cache *cache) {
    database_flush(cache->engine.keyspace, cache->db);
}

static void swap(struct cache *cache) {
    database_swap(cache->engine.keyspace, 0, 1);
    cache->db = !cache->db;
}

static void test_more_memory_does_not_keep_what_expires(void **state) {
    (void)state;
    assert_between(hits_expected_of_loop(0, NULL), 0.7, 0.8);
    assert_between(hits_expected_of_loop(KEYS * 3 / 2, NULL), 0, 0.02);
    assert_between(hits_expected_of_loop((int64_t)KEYS * 3, NULL), 0.45, 0.55);
}

/* The keys that it deletes are ones that the real cache has already evicted. */
static void test_more_memory_does_not_keep_what_is_deleted(void **state) {
    (void)state;
    assert_between(hits_expected_of_loop(0, delete_half), 0.3, 0.45);
    assert_between(hits_expected_of_loop(0, flush), 0, 0.02);
    assert_between(hits_expected_of_loop(0, swap), 0.7, 0.8);
}

static void test_the_sample_thins_out_in_a_large_cache(void **state) {
    (void)state;
    struct cache cache = cache_open(POLICY_ALLKEYS_LRU, KEYS / 2);
    cache.value_bytes = 1;
    size_t fixed_bytes = memory_usage(cache.engine.memory)->block_bytes[MEMORY_FIXED];
    cache_read_in_order(&cache, 0, 20 * KEYS, 2);
    struct capacity_curve curve = curve_of(&cache);
    assert_between(curve.sampled_share, 0.005, 0.02);
    assert_between(curve.points[LARGEST].hit_ratio, 0.42, 0.58);
    assert_in_range(memory_usage(cache.engine.memory)->block_bytes[MEMORY_FIXED], 0, fixed_bytes + (size_t)64 * KIB);
    engine_close(&cache.engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_curve_foretells_half_and_twice_the_limit),
        cmocka_unit_test(test_more_memory_does_not_keep_what_expires),
        cmocka_unit_test(test_more_memory_does_not_keep_what_is_deleted),
        cmocka_unit_test(test_the_sample_thins_out_in_a_large_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
