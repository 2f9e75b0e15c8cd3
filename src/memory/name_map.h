/* A hash map from names to pointers, for channels, watched keys, scripts and the like. It grows a bucket at a time. */
#pragma once

#include "base/slice.h"
#include "memory/memory.h"

/* Stays at its address until it is removed. */
struct name_entry {
    struct name_entry *next;
    uint64_t hash;
    void *value;
    struct slice name; /* the map's own copy */
};

struct name_map {
    struct memory *memory;
    uint64_t seed;
    struct name_entry **buckets;
    size_t bucket_count, count;
};

void name_map_init(struct name_map *map, struct memory *memory, uint64_t seed);
/* Frees the entries, not their values, and leaves the map usable. */
void name_map_clear(struct name_map *map);
struct name_entry *name_map_find(const struct name_map *map, struct slice name);
/* Finds the entry, or adds one whose value is NULL. */
struct name_entry *name_map_add(struct name_map *map, struct slice name);
void name_map_remove(struct name_map *map, struct name_entry *entry);
/* The entry after `entry`, or the first for NULL; NULL at the end. The map must not change during a walk. */
struct name_entry *name_map_next(const struct name_map *map, const struct name_entry *entry);
