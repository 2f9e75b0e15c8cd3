#include "support/cache.h"

#include <math.h>
#include <stdio.h>

#include "keyspace/room.h"

enum {
    KEY_OVERHEAD_BYTES = 40,
    SLACK_BYTES = 24 * KIB
};

struct key_name {
    char bytes[16];
};

static struct slice name_of(const struct cache *cache, uint32_t key, struct key_name *name) {
    if (!cache->prefix)
        return (struct slice){memcpy(name->bytes, &key, sizeof key), sizeof key};
    return (struct slice){name->bytes, (size_t)snprintf(name->bytes, sizeof name->bytes, "%c:%u", cache->prefix, key)};
}

struct cache cache_open(enum eviction_policy policy, size_t keys) {
    struct cache cache = {.engine = engine_open(engine_seed(1)),
                          .random = {engine_seed(1)},
                          .next_stranger = CACHE_FIRST_STRANGER,
                          .value_bytes = CACHE_VALUE_BYTES};
    cache_set_policy(&cache, policy);
    engine_settle(&cache.engine);
    size_t wanted_bytes = keys * (CACHE_VALUE_BYTES + KEY_OVERHEAD_BYTES) + SLACK_BYTES;
    room_set_limit(cache.engine.keyspace, memory_used(cache.engine.memory) + wanted_bytes);
    return cache;
}

void cache_set_policy(struct cache *cache, enum eviction_policy policy) {
    keyspace_settings(cache->engine.keyspace)->policy = (int)policy;
    keyspace_apply_settings(cache->engine.keyspace);
}

bool cache_write(struct cache *cache, uint32_t key) {
    static const char zeros[CACHE_VALUE_MAX_BYTES];
    return engine_set(&cache->engine, cache->db, name_of(cache, key, &(struct key_name){0}),
                      (struct slice){zeros, cache->value_bytes},
                      cache->ttl_ms ? cache->engine.wall_ms + cache->ttl_ms : NO_DEADLINE);
}

void cache_delete(struct cache *cache, uint32_t key) {
    struct entry entry;
    if (keyspace_find(cache->engine.keyspace, cache->db, name_of(cache, key, &(struct key_name){0}), FIND_TO_DELETE,
                      &entry))
        keyspace_delete(cache->engine.keyspace, &entry);
}

bool cache_read(struct cache *cache, uint32_t key) {
    engine_advance(&cache->engine, 1);
    if (cache->engine.monotonic_ms % 16 == 0)
        engine_settle(&cache->engine);
    struct entry entry;
    if (keyspace_find(cache->engine.keyspace, cache->db, name_of(cache, key, &(struct key_name){0}),
                      FIND_TOUCH | FIND_COUNT, &entry))
        return false;
    assert_true(cache_write(cache, key));
    return true;
}

double cache_read_in_order(struct cache *cache, uint32_t first, uint32_t keys, size_t passes) {
    double misses = 0;
    for (size_t i = 0; i < passes * keys; i++)
        misses += cache_read(cache, first + (uint32_t)(i % keys));
    return misses / (double)(passes * keys);
}

double cache_read_at_random(struct cache *cache, uint32_t first, uint32_t keys, size_t reads) {
    double misses = 0;
    for (size_t i = 0; i < reads; i++)
        misses += cache_read(cache, first + (uint32_t)random_below(&cache->random, keys));
    return misses / (double)reads;
}

void cache_scan(struct cache *cache, size_t keys) {
    while (keys--)
        cache_read(cache, cache->next_stranger++);
}

uint32_t cache_skewed_key(struct cache *cache, uint32_t keys) {
    return (uint32_t)pow(keys, (double)random_next(&cache->random) * 0x1p-64) - 1;
}

double cache_held_share(struct cache *cache, uint32_t first, uint32_t keys) {
    double held = 0;
    for (uint32_t key = first; key < first + keys; key++)
        held += engine_peek(&cache->engine, cache->db, name_of(cache, key, &(struct key_name){0})) != NULL;
    return held / keys;
}
