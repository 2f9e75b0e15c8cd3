/* Linear hashing: each addition splits at most one bucket, and each removal merges at most two. */
#include "memory/name_map.h"

#include "base/check.h"
#include "base/hashing.h"

void name_map_init(struct name_map *map, struct memory *memory, uint64_t seed) {
    *map = (struct name_map){.memory = memory, .seed = seed};
}

/* The largest power of two that is not above `count`. */
static size_t power_below(size_t count) {
    return (size_t)1 << (63 - __builtin_clzl(count));
}

static size_t bucket_of(const struct name_map *map, uint64_t hash) {
    size_t half = power_below(map->bucket_count), bucket = hash & (2 * half - 1);
    return bucket < map->bucket_count ? bucket : bucket - half;
}

static void relink(struct name_map *map, struct name_entry *entry) {
    for (struct name_entry *next; entry; entry = next) {
        struct name_entry **bucket = &map->buckets[bucket_of(map, entry->hash)];
        next = entry->next;
        entry->next = *bucket;
        *bucket = entry;
    }
}

static void set_bucket_count(struct name_map *map, size_t count) {
    map->buckets =
        memory_resize(map->memory, MEMORY_FIXED, map->buckets, 2 * power_below(count) * sizeof(struct name_entry *));
    map->bucket_count = count;
}

static void add_bucket(struct name_map *map) {
    size_t added = map->bucket_count;
    set_bucket_count(map, added + 1);
    map->buckets[added] = NULL;
    if (added) {
        struct name_entry **split = &map->buckets[added - power_below(added)], *entries = *split;
        *split = NULL;
        relink(map, entries);
    }
}

static void remove_bucket(struct name_map *map) {
    struct name_entry *entries = map->buckets[map->bucket_count - 1];
    set_bucket_count(map, map->bucket_count - 1);
    relink(map, entries);
}

void name_map_clear(struct name_map *map) {
    for (struct name_entry *entry = name_map_next(map, NULL), *next; entry; entry = next) {
        next = name_map_next(map, entry);
        memory_free(map->memory, entry);
    }
    memory_free(map->memory, map->buckets);
    name_map_init(map, map->memory, map->seed);
}

struct name_entry *name_map_find(const struct name_map *map, struct slice name) {
    if (!map->count)
        return NULL;
    uint64_t hash = hashing_of(name, map->seed);
    struct name_entry *entry = map->buckets[bucket_of(map, hash)];
    while (entry && !(entry->hash == hash && slice_equal(entry->name, name)))
        entry = entry->next;
    return entry;
}

struct name_entry *name_map_add(struct name_map *map, struct slice name) {
    struct name_entry *entry = name_map_find(map, name);
    if (entry)
        return entry;
    if (++map->count > map->bucket_count)
        add_bucket(map);
    entry = memory_allocate(map->memory, MEMORY_FIXED, sizeof *entry + name.length);
    *entry = (struct name_entry){.hash = hashing_of(name, map->seed),
                                 .name = {memcpy(entry + 1, name.data, name.length), name.length}};
    relink(map, entry);
    return entry;
}

void name_map_remove(struct name_map *map, struct name_entry *entry) {
    struct name_entry **link = &map->buckets[bucket_of(map, entry->hash)];
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    memory_free(map->memory, entry);
    if (--map->count == 0)
        name_map_clear(map);
    while (map->bucket_count > 2 * map->count)
        remove_bucket(map);
}

struct name_entry *name_map_next(const struct name_map *map, const struct name_entry *entry) {
    if (entry && entry->next)
        return entry->next;
    for (size_t bucket = entry ? bucket_of(map, entry->hash) + 1 : 0; bucket < map->bucket_count; bucket++) {
        if (map->buckets[bucket])
            return map->buckets[bucket];
    }
    return NULL;
}
