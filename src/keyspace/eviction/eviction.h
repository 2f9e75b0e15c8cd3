/* Choosing and removing victims. Private to keyspace/. */
#pragma once

#include "keyspace/index/table.h"
#include "keyspace/keyspace.h"

enum {
    SAMPLE_KEYS = 64,
    SAMPLE_BUCKETS = 8,
    SAMPLE_KEYS_MAX = SAMPLE_KEYS + SAMPLE_BUCKETS * BUCKET_SLOTS,
    KEY_INDEX_BYTES = 10, /* about what a key takes of the index */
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
    enum pool_kind pool; /* the policy's */
    uint64_t hand;
    size_t victim_count;
    struct candidate victims[SAMPLE_BUCKETS * BUCKET_SLOTS]; /* the last goes first */
};

/* The keys that the policy may take, in all databases. */
struct stock {
    uint64_t keys;
    size_t bytes;
};

/* Evicts one key, unless the rules turn out to pin all that it tries. False when the policy allows none. */
bool eviction_evict(struct keyspace *keyspace);
struct stock eviction_stock(const struct keyspace *keyspace);
/* The stock's bytes, or 0 while nothing may be evicted. */
size_t eviction_available_bytes(const struct keyspace *keyspace);
/* The part of the limit that goes to anything but the stock and its share of the index. */
size_t eviction_others_bytes(const struct keyspace *keyspace);
/* Under the present policy: the higher, the sooner such a key goes. */
uint64_t eviction_score(struct keyspace *keyspace, uint32_t use, size_t bytes, int64_t deadline_ms);
/* The same under any policy. */
uint64_t eviction_score_by(struct keyspace *keyspace, int policy, uint32_t use, size_t bytes, int64_t deadline_ms);
/* Evicts this key. */
void eviction_remove(struct keyspace *keyspace, struct table *table, struct position position);
void eviction_apply_settings(struct keyspace *keyspace);

/* Call when a table goes. */
static inline void eviction_forget(struct eviction *eviction) {
    eviction->victim_count = 0;
}

static inline bool eviction_may_take(const struct eviction *eviction, const struct object *object) {
    return !(object->flags & OBJECT_PINNED) && (eviction->pool == POOL_ALL || object_has_deadline(object));
}

/* A struct that is returned would be built on the stack and copied, which stalls the CPU. */
static inline void eviction_set_candidate(struct candidate *candidate, struct table *table, struct position position) {
    candidate->table = table;
    candidate->object = table_object_at(table, position);
    candidate->place = position.segment->first_place;
    candidate->use = 0;
    candidate->bucket = (uint8_t)position.bucket;
    candidate->slot = (uint8_t)position.slot;
}

static inline void eviction_add_victim(struct eviction *eviction, const struct candidate *candidate) {
    struct candidate *victim = &eviction->victims[eviction->victim_count++];
    *victim = *candidate;
    victim->use = victim->object->use;
    cache_line_load((const char *)victim->object + 63); /* its removal reads the key, 32 bytes at a time */
}
