#include "keyspace/prefetch.h"

#include "base/cache_line.h"
#include "keyspace/key_hash.h"
#include "keyspace/state.h"

enum {
    /* In a full segment a key may lie several buckets past its home. */
    BUCKETS_FOLLOWED = 6,
    LINES_PER_WRITE = 3,
};

/*
 * A prefetch holds its place in the CPU's window until its page has been looked up, so page lookups overlap only
 * between prefetches that are a few instructions apart. Hence addresses are gathered first, and loaded in a burst.
 */
static inline void load_lines(const void *const *lines, const void *const *end) {
    for (; lines < end; lines++)
        cache_line_load(*lines);
}

static inline void await_lines(const void *const *lines, const void *const *end) {
    for (; lines < end; lines++)
        cache_line_await(*lines);
}

struct prefetch_probe {
    struct coming_key *key;
    const struct bucket *bucket;
};

/* Gathers what a write reads beside the key's bucket, and returns the end of `lines`. */
static inline const void **gather_for_write(const struct keyspace *keyspace, const struct table *table,
                                            const struct coming_key *key, const void **lines) {
    const struct segment *segment = key->position.segment;
    *lines++ = segment;
    if (table->deadline_count) {
        unsigned bucket_count = table_bucket_count(table, hash_place(key->hash));
        *lines++ = (const int64_t *)&segment->buckets[bucket_count] + key->position.bucket;
    }
    ghost_prefetch(&keyspace->adaptive.ghost, key->hash);
    return lines;
}

/* For a key that is not in its probe's bucket. Returns whether the search goes on to another. */
static inline bool advance_probe(const struct table *table, struct prefetch_probe *probe) {
    struct coming_key *key = probe->key;
    if (!bucket_passes_on(probe->bucket, key->hash) && (!key->to_write || bucket_match(probe->bucket, 0)))
        return false;
    if (++key->position.bucket == table_bucket_count(table, hash_place(key->hash)))
        key->position.bucket = 0;
    probe->bucket = position_bucket(key->position);
    cache_line_load(probe->bucket);
    return true;
}

/* Objects load while the searches for other keys go on, and are awaited once. */
static inline void follow_probes(const struct table *table, struct prefetch_probe *probes, size_t count) {
    const void *objects[PREFETCH_KEYS_MAX], **end = objects;
    for (int round = 0; count && round < BUCKETS_FOLLOWED; round++) {
        const void **first = end;
        size_t open = 0;
        for (struct prefetch_probe *probe = probes; probe < probes + count; probe++) {
            struct coming_key *key = probe->key;
            unsigned matches = bucket_match(probe->bucket, hash_tag(key->hash));
            if (LIKELY(matches)) {
                key->position.slot = (unsigned)__builtin_ctz(matches);
                key->layout = table->layout;
                *end++ = table_object(table, probe->bucket, key->position.slot);
            } else if (advance_probe(table, probe)) {
                probes[open++] = *probe;
            }
        }
        count = open;
        for (; first < end; first++) {
            cache_line_load(*first);
            cache_line_load((const char *)*first + 63);
        }
    }
    for (const void **object = objects; object < end; object++) {
        cache_line_await(*object);
        cache_line_await((const char *)*object + 63);
    }
}

/* Runs while the buckets load. */
static NEVER_INLINE void match_rules(const struct rules *rules, struct coming_key *keys, size_t count) {
    for (struct coming_key *key = keys; key < keys + count; key++) {
        if (!key->key.data || !key->to_write)
            continue;
        key->rule = rule_for_key(rules, key->key);
        key->rules_version = rules->version;
    }
}

/* A key that was not found will join its rule's keys. */
static NEVER_INLINE void load_ledgers(const struct table *table, const struct coming_key *keys, size_t count) {
    const void *lines[2 * PREFETCH_KEYS_MAX], **end = lines;
    for (const struct coming_key *key = keys; key < keys + count; key++) {
        if (!key->key.data || key->layout || !key->rule)
            continue;
        *end++ = &key->rule->counts;
        const void *place = key->rule->tenant.is_indexed ? ledger_place_of(key->rule, table, key->hash) : NULL;
        if (place)
            *end++ = place;
    }
    load_lines(lines, end);
}

void prefetch_coming(const struct keyspace *keyspace, uint32_t db, struct coming_key *keys, size_t count) {
    const struct table *table = keyspace->tables[db];
    struct prefetch_probe probes[PREFETCH_KEYS_MAX];
    const void *lines[PREFETCH_KEYS_MAX * LINES_PER_WRITE], **end = lines;
    size_t open = 0;
    CHECK(count <= PREFETCH_KEYS_MAX);
    for (struct coming_key *key = keys; key < keys + count; key++) {
        if (!key->key.data)
            continue;
        key->hash = key_hash(keyspace, key->key);
        key->rule = NULL;
        key->layout = 0;
        if (UNLIKELY(!table))
            continue;
        key->position = table_home(table, hash_place(key->hash));
        probes[open++] = (struct prefetch_probe){key, position_bucket(key->position)};
        *end++ = position_bucket(key->position);
        if (key->to_write)
            end = gather_for_write(keyspace, table, key, end);
    }
    load_lines(lines, end);
    if (UNLIKELY(keyspace->rules.in_force))
        match_rules(&keyspace->rules, keys, count);
    await_lines(lines, end);
    follow_probes(table, probes, open);
    if (UNLIKELY(keyspace->rules.in_force))
        load_ledgers(table, keys, count);
}

void prefetch_keys(const struct keyspace *keyspace, uint32_t db, const struct slice *keys, size_t count) {
    struct coming_key coming[PREFETCH_KEYS_MAX];
    CHECK(count <= PREFETCH_KEYS_MAX);
    for (size_t i = 0; i < count; i++)
        coming[i] = (struct coming_key){.key = keys[i]};
    prefetch_coming(keyspace, db, coming, count);
}

void prefetch_offer_hash(struct keyspace *keyspace, const struct coming_key *key) {
    keyspace->offered = key;
}
