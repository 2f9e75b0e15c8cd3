/* An engine under a limit, used as an application uses a cache. Keys are numbers. */
#pragma once

#include "base/random.h"
#include "keyspace/settings.h"
#include "support/engine.h"

enum {
    CACHE_VALUE_BYTES = 400,
    CACHE_VALUE_MAX_BYTES = 50 * KIB,
    CACHE_FIRST_STRANGER = 1 << 30, /* tests leave the keys from here on to cache_scan */
};

struct cache {
    struct engine engine;
    struct random random;
    uint32_t db, next_stranger;
    /* Of what is stored from now on. A TTL of 0 is none. */
    size_t value_bytes;
    int64_t ttl_ms;
    char prefix; /* a letter, with which keys are named like "a:17"; or 0 */
};

/* With room for about this many values of CACHE_VALUE_BYTES. Close its engine. */
struct cache cache_open(enum eviction_policy policy, size_t keys);
void cache_set_policy(struct cache *cache, enum eviction_policy policy);

bool cache_write(struct cache *cache, uint32_t key);
void cache_delete(struct cache *cache, uint32_t key);
/* Takes a millisecond. Returns true for a miss, after which it writes the key. */
bool cache_read(struct cache *cache, uint32_t key);
/* Read keys from `first` on, and return the share that missed. */
double cache_read_in_order(struct cache *cache, uint32_t first, uint32_t keys, size_t passes);
double cache_read_at_random(struct cache *cache, uint32_t first, uint32_t keys, size_t reads);
/* Reads keys that were never read before. */
void cache_scan(struct cache *cache, size_t keys);
/* A key below `keys`, with odds of about one over its number. */
uint32_t cache_skewed_key(struct cache *cache, uint32_t keys);
/* The share of these keys that is stored. */
double cache_held_share(struct cache *cache, uint32_t first, uint32_t keys);

#define assert_between(value, least, most)                                                            \
    do {                                                                                              \
        double actual = (value);                                                                      \
        if (!(actual >= (least) && actual <= (most)))                                                 \
            fail_msg("%s is %g, not from %g to %g", #value, actual, (double)(least), (double)(most)); \
    } while (0)
