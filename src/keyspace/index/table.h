/*
 * The index of one database: extendible hashing over segments, so a resize touches a few hundred keys at a time. It
 * also keeps the totals of its objects, and the bounds by which due ones are found (bounds.h). It frees no object.
 */
#pragma once

#include "base/cache_line.h"
#include "base/chain.h"
#include "base/hashing.h"
#include "keyspace/index/slot_directory.h"
#include "memory/buffer.h"
#include "memory/heap.h"

struct pool {
    uint64_t keys;
    size_t bytes;
    struct heap segments; /* those with any such key, in no order */
};

/* Hears of each key that comes (`before` is NULL), goes (`after` is NULL) or changes. For a change `hash` is 0. */
struct table_observer {
    void (*observe)(struct table_observer *observer, struct table *table, const struct object *object, uint64_t hash,
                    const struct footprint *before, const struct footprint *after);
};

struct table {
    /* A segment's address plus its bucket count, so that a search need not read its header. */
    char **directory;
    uint8_t *depths;          /* of the same segments */
    struct slot_entry *slots; /* on a cluster node, in place of those two */
    char *base;
    unsigned depth;
    unsigned saved_mark; /* SLOT_MARK or 0: what a key that the snapshot does not need has */
    uint64_t layout;     /* changes whenever positions do; never 0, nor that of another table */
    uint64_t seed;
    struct memory *memory;
    struct table_observer *observer; /* or NULL */

    uint64_t key_count, deadline_count, timed_hash_count, newer_stream_count;
    uint64_t timed_set_count; /* the sets and sorted sets among `timed_hash_count` */
    size_t bytes;             /* of all objects */
    size_t index_bytes;
    __int128_t deadline_sum_ms;
    struct pool pools[POOL_COUNT];

    struct heap heap;   /* of the segments that have a bound */
    bool exact_bounds;  /* repair a bound as soon as it is too low, for volatile-ttl */
    struct buffer thin; /* places of segments that may be worth merging */
    uint32_t segments_at_depth[DEPTH_MAX + 1];

    /* The keyspace's own. */
    struct chain link;
    uint32_t db, snapshot_db;
    bool in_snapshot;
    struct listing *listings;
    uint64_t snapshot_place;
    bool awaits_pins; /* rules have changed, and the sweep has got to `pin_cursor` */
    uint64_t pin_cursor;
    bool awaits_count, awaits_drops; /* likewise, for the counts of rules and for dropped prefixes */
    uint64_t count_cursor, drop_cursor;
    uint64_t dismantled_place; /* a flushed table has no segments below it */
};

struct table *table_create(struct memory *memory, uint64_t seed, bool by_slot);
/* Frees the first remaining segment, whose objects have gone. When that was the last, frees the table and returns true.
 */
bool table_dismantle(struct table *table);

struct object *table_find(const struct table *table, uint64_t hash, struct slice key, struct position *position);
/* By address alone, so `object` is not read. */
bool table_locate(const struct table *table, uint64_t hash, const struct object *object, struct position *position);
/* The key must be absent. */
struct position table_insert(struct table *table, uint64_t hash, struct object *object);
void table_remove(struct table *table, struct position position, uint64_t hash);
/* Puts `object` in place of one that had the same key and the footprint `before`. */
void table_replace(struct table *table, struct position *position, struct object *object,
                   const struct footprint *before);
/* For an object that had a deadline, has one now, and has not moved. */
void table_note_deadline(struct table *table, struct position position, int64_t old_ms, int64_t new_ms);
/* For an object that was copied to `to`. */
void table_note_move(struct table *table, struct position position, const struct object *to);
struct footprint table_footprint(const struct table *table, const struct object *object);

/* Call when the segment's `pool_keys` have changed. */
void table_list_in_pools(struct table *table, struct segment *segment);

typedef void table_visitor(void *context, struct object *object);
/* As database_scan, due keys included. */
uint64_t table_scan(const struct table *table, uint64_t cursor, table_visitor *visit, void *context);

/* The same for a table by slot. It stops at the order `end`, which is a slot's first, and may return PLACE_END. */
uint64_t table_scan_slots(const struct table *table, uint64_t cursor, uint64_t end, table_visitor *visit,
                          void *context);
/* For a table by slot, whose keys are not spread evenly over places. Any bucket of a segment with keys of the pool. */
struct position table_draw_bucket(const struct table *table, enum pool_kind pool, uint64_t random);
/* Likewise: a slot, with a chance in proportion to its keys. */
unsigned table_draw_slot(const struct table *table, uint64_t random);

static inline uint64_t index_hash(struct slice key, uint64_t seed, bool by_slot) {
    uint64_t hash = hashing_of(key, seed);
    return UNLIKELY(by_slot) ? hash_with_slot(hash, hash_slot_of(key)) : hash;
}

static inline uint64_t table_hash(const struct table *table, struct slice key) {
    return index_hash(key, table->seed, table->slots);
}

/* Where a walk through the segments meets this hash. */
static inline uint64_t table_order(const struct table *table, uint64_t hash) {
    return UNLIKELY(table->slots) ? slot_order(hash_place(hash)) : hash_place(hash);
}

static inline struct segment *table_linked_segment(const struct table *table, struct segment_link link) {
    return (struct segment *)(void *)(table->base + link.offset);
}

static inline size_t table_directory_index(const struct table *table, uint64_t place) {
    return place >> (PLACE_BITS - table->depth);
}

static inline unsigned directory_bucket_count(const char *link) {
    return (uintptr_t)link % alignof(struct segment);
}

static inline struct segment *table_segment(const struct table *table, uint64_t order) {
    if (UNLIKELY(table->slots))
        return table_linked_segment(table, slot_link(&table->slots[order_slot(order)], order_place(order)));
    char *link = table->directory[table_directory_index(table, order)];
    return (struct segment *)(link - directory_bucket_count(link));
}

static inline unsigned table_bucket_count(const struct table *table, uint64_t place) {
    if (UNLIKELY(table->slots))
        return slot_link(&table->slots[place_slot(place)], place).bucket_count;
    return directory_bucket_count(table->directory[table_directory_index(table, place)]);
}

/* The first slot of the bucket where a search for this place starts. */
static ALWAYS_INLINE struct position table_home(const struct table *table, uint64_t place) {
    if (UNLIKELY(table->slots)) {
        struct segment_link link = slot_link(&table->slots[place_slot(place)], place);
        return (struct position){table_linked_segment(table, link), home_bucket(place, link.depth, link.bucket_count),
                                 0};
    }
    size_t index = table_directory_index(table, place);
    unsigned bucket = home_bucket(place, table->depths[index], directory_bucket_count(table->directory[index]));
    return (struct position){table_segment(table, place), bucket, 0};
}

static inline struct object *table_object(const struct table *table, const struct bucket *bucket, unsigned slot) {
    return (struct object *)(table->base + (bucket_slot(bucket, slot) & ~(uint64_t)(SLOT_HAS_DEADLINE | SLOT_MARK)));
}

static inline struct object *table_object_at(const struct table *table, struct position position) {
    return table_object(table, position_bucket(position), position.slot);
}

/* NULL unless the slot holds `key`. */
static ALWAYS_INLINE struct object *table_find_at(const struct table *table, struct position position,
                                                  struct slice key) {
    struct object *object = table_object_at(table, position);
    bool is_there = position_bucket(position)->tags[position.slot] && slice_equal_inline(object_key(object), key);
    return LIKELY(is_there) ? object : NULL;
}

static inline void table_prefetch_objects(const struct table *table, const struct bucket *bucket, unsigned slots) {
    EACH_SLOT (slot, slots) {
        /* The header and a usual key, which may lie across two lines. */
        cache_line_load(table_object(table, bucket, slot));
        cache_line_load((const char *)table_object(table, bucket, slot) + 31);
    }
}
