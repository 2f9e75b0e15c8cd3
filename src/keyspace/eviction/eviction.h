/* Choosing and removing victims. Private to keyspace/. */
#pragma once

#include "keyspace/index/table.h"
#include "keyspace/keyspace.h"

enum {
    SAMPLE_KEYS = 64,
    SAMPLE_KEYS_MAX = SAMPLE_KEYS + 8 * BUCKET_SLOTS
};

/* A key that was sampled. It is checked before use: it may have moved, gone or been used since. */
struct candidate {
    struct table *table;
    struct object *object;
    uint64_t place;
    uint32_t use;
    uint8_t bucket, slot;
};

struct eviction {
    uint64_t hand;
    size_t victim_count;
    struct candidate victims[SAMPLE_KEYS]; /* the last goes first */
};

/* Evicts one key. False when the policy allows none. */
bool eviction_evict(struct keyspace *keyspace);
/* Of all the keys that the policy may take. */
size_t eviction_available_bytes(const struct keyspace *keyspace);

/* Call when a table goes or the policy changes. */
static inline void eviction_forget(struct eviction *eviction) {
    eviction->victim_count = 0;
}
