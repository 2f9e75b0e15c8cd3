/*
 * Scale models of the cache under other limits. They see the keys whose hashes are below a bound, have that same share
 * of their limit, and evict by the real policy. A key that one of them misses is taken to be stored again at once, as
 * an application would do. Private to keyspace/.
 */
#pragma once

#include "keyspace/capacity.h"

enum {
    SHADOW_MARKS = 12
};

struct read_counts {
    int64_t time_ms;
    uint64_t hits, misses, sampled_reads;
    double shadow_misses[CAPACITY_POINTS];
};

struct table;

struct shadow_caches {
    uint64_t hash_bound;       /* 0 while they are idle */
    struct key_sample *sample; /* NULL when switched off */
    /* What the counts below are about. */
    size_t limit_bytes;
    int policy;
    uint64_t earlier_hits, earlier_misses; /* the part of the keyspace's that is left out */
    uint64_t sampled_reads;
    double misses[CAPACITY_POINTS]; /* scaled up to all keys */
    /* Counts that do not fade, and how they stood at some earlier times, the latest first. */
    struct read_counts running, marks[SHADOW_MARKS];
};

/* Call when the settings or the limit have changed. */
void shadow_caches_apply_settings(struct keyspace *keyspace);
void shadow_caches_restart_counts(struct keyspace *keyspace);
/* Whether the sampled keys have been read too seldom for the larger ones to show what they gain. */
bool shadow_caches_are_filling(const struct shadow_caches *shadow_caches);
void shadow_caches_free(struct keyspace *keyspace);
void shadow_caches_note_flush(struct keyspace *keyspace, uint32_t db);
/* For any key whose object now takes more or less room, with the same contents. */
void shadow_caches_note_resize(struct keyspace *keyspace, const struct table *table, const struct object *object);
void shadow_caches_note_swap(struct keyspace *keyspace, uint32_t first, uint32_t second);

static inline bool shadow_caches_see(const struct shadow_caches *shadow_caches, const struct entry *entry) {
    return UNLIKELY(entry->hash < shadow_caches->hash_bound);
}

/* For a key that they see: after it was looked for, after any change to it, and when it is deleted. */
void shadow_caches_note_find(struct keyspace *keyspace, const struct entry *entry, unsigned flags);
void shadow_caches_note_write(struct keyspace *keyspace, const struct entry *entry);
void shadow_caches_note_delete(struct keyspace *keyspace, const struct entry *entry);

static inline double shadow_caches_share(const struct shadow_caches *shadow_caches) {
    return (double)shadow_caches->hash_bound * 0x1p-64;
}

static inline size_t shadow_caches_limit(size_t limit_bytes, size_t point) {
    return (size_t)MIN((__uint128_t)limit_bytes << point >> CAPACITY_PRESENT_POINT, (__uint128_t)INT64_MAX);
}
