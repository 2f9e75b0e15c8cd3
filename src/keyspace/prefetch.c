#include "keyspace/prefetch.h"

#include "base/cache_line.h"
#include "base/hashing.h"
#include "keyspace/state.h"

enum {
    GROUP_KEYS = 32
};

struct hashed_key prefetch_bucket(const struct keyspace *keyspace, uint32_t db, struct slice key) {
    uint64_t hash = hashing_of(key, keyspace->seed);
    if (keyspace->tables[db])
        cache_line_load(position_bucket(table_home(keyspace->tables[db], hash_place(hash))));
    return (struct hashed_key){key, hash};
}

void prefetch_object(const struct keyspace *keyspace, uint32_t db, uint64_t hash, bool to_write) {
    const struct table *table = keyspace->tables[db];
    if (!table)
        return;
    struct position home = table_home(table, hash_place(hash));
    const struct bucket *bucket = position_bucket(home);
    unsigned matches = bucket_match(bucket, hash_tag(hash));
    if (matches) {
        const char *object = (const char *)table_object(table, bucket, (unsigned)__builtin_ctz(matches));
        cache_line_load(object);
        cache_line_load(object + 63);
    } else if (to_write || bucket->overflows) {
        cache_line_load(bucket + 1);
    }
    if (!to_write)
        return;
    cache_line_load(home.segment);
    if (table->deadline_count) {
        /* The directory has the bucket count too, so this need not wait for the segment's header. */
        unsigned bucket_count =
            directory_bucket_count(table->directory[table_directory_index(table, hash_place(hash))]);
        cache_line_load((const int64_t *)&home.segment->buckets[bucket_count] + home.bucket);
    }
    if (!matches)
        ghost_prefetch(&keyspace->adaptive.ghost, hash);
}

void prefetch_keys(const struct keyspace *keyspace, uint32_t db, const struct slice *keys, size_t count) {
    uint64_t hashes[GROUP_KEYS];
    for (size_t done = 0; done < count; done += GROUP_KEYS) {
        size_t group = MIN(count - done, GROUP_KEYS);
        for (size_t i = 0; i < group; i++)
            hashes[i] = prefetch_bucket(keyspace, db, keys[done + i]).hash;
        for (size_t i = 0; i < group; i++)
            prefetch_object(keyspace, db, hashes[i], false);
    }
}

void prefetch_offer_hash(struct keyspace *keyspace, struct hashed_key hashed) {
    keyspace->offered = hashed;
}
