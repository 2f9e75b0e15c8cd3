#include "keyspace/prefetch.h"

#include "base/cache_line.h"
#include "keyspace/key_hash.h"
#include "keyspace/state.h"

enum {
    LINES_PER_KEY_MAX = 4,
    /* A key that is not at home is nearly always in one of the next two buckets. */
    BUCKETS_FOLLOWED = 3
};

/*
 * A prefetch holds its place in the CPU's window until its page has been looked up, so page lookups overlap only
 * between prefetches that are a few instructions apart. Hence addresses are gathered first, and loaded in a burst.
 */
struct burst {
    size_t count;
    const void *lines[PREFETCH_KEYS_MAX * LINES_PER_KEY_MAX];
};

struct prefetch_probe {
    const struct coming_key *key;
    struct position position;
    unsigned bucket_count;
};

static inline void gather(struct burst *burst, const void *address) {
    burst->lines[burst->count++] = address;
}

static void load(struct burst *burst) {
    for (size_t i = 0; i < burst->count; i++)
        cache_line_load(burst->lines[i]);
    for (size_t i = 0; i < burst->count; i++)
        cache_line_await(burst->lines[i]);
    burst->count = 0;
}

static inline struct prefetch_probe start_probe(const struct keyspace *keyspace, const struct table *table,
                                                const struct coming_key *key, struct burst *burst) {
    uint64_t place = hash_place(key->hash);
    struct prefetch_probe probe = {key, table_home(table, place), table_bucket_count(table, place)};
    gather(burst, position_bucket(probe.position));
    if (!key->to_write)
        return probe;
    gather(burst, probe.position.segment);
    if (table->deadline_count)
        gather(burst, (const int64_t *)&probe.position.segment->buckets[probe.bucket_count] + probe.position.bucket);
    ghost_prefetch(&keyspace->adaptive.ghost, key->hash);
    return probe;
}

/* Returns whether the search goes on to another bucket. */
static inline bool advance_probe(const struct table *table, struct prefetch_probe *probe, struct burst *burst) {
    const struct bucket *bucket = position_bucket(probe->position);
    uint64_t hash = probe->key->hash;
    unsigned matches = bucket_match(bucket, hash_tag(hash));
    if (matches) {
        const char *object = (const char *)table_object(table, bucket, (unsigned)__builtin_ctz(matches));
        gather(burst, object);
        gather(burst, object + 63);
        return false;
    }
    if (!bucket_passes_on(bucket, hash) && (!probe->key->to_write || bucket_match(bucket, 0)))
        return false;
    probe->position.bucket = probe->position.bucket + 1 == probe->bucket_count ? 0 : probe->position.bucket + 1;
    gather(burst, position_bucket(probe->position));
    return true;
}

/* One after another, the searches' misses overlap. */
__attribute__((noinline)) static void match_rules(const struct rules *rules, const struct table *table,
                                                  struct coming_key *keys, size_t count) {
    for (struct coming_key *key = keys; key < keys + count; key++) {
        if (!key->key.data || !key->to_write)
            continue;
        key->rule = rule_for_key(rules, key->key);
        key->rules_version = rules->version;
        if (key->rule)
            cache_line_load(&key->rule->counts);
        if (key->rule && key->rule->tenant.is_indexed)
            ledger_prefetch(key->rule, table, key->hash);
    }
}

void prefetch_coming(const struct keyspace *keyspace, uint32_t db, struct coming_key *keys, size_t count) {
    const struct table *table = keyspace->tables[db];
    struct prefetch_probe probes[PREFETCH_KEYS_MAX];
    struct burst burst;
    size_t open = burst.count = 0;
    CHECK(count <= PREFETCH_KEYS_MAX);
    for (struct coming_key *key = keys; key < keys + count; key++) {
        if (!key->key.data)
            continue;
        key->hash = key_hash(keyspace, key->key);
        key->rule = NULL;
        if (table)
            probes[open++] = start_probe(keyspace, table, key, &burst);
    }
    if (UNLIKELY(keyspace->rules.in_force))
        match_rules(&keyspace->rules, table, keys, count);
    load(&burst);
    for (int round = 0; open && round < BUCKETS_FOLLOWED; round++) {
        size_t probed = open;
        open = 0;
        for (size_t i = 0; i < probed; i++) {
            if (advance_probe(table, &probes[i], &burst))
                probes[open++] = probes[i];
        }
        load(&burst);
    }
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
