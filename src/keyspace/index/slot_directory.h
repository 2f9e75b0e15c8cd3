/*
 * The directory of a cluster node's table, which keeps the keys of each hash slot together.
 *
 * A table for each slot would cost a segment for each, and one flat directory ordered by slot would double 14 times
 * over for a single busy hash tag. So there are two levels. The first has an entry for each slot. Neighbouring slots
 * with few keys share one segment, which splits between two slots when it fills. A slot that fills a segment alone gets
 * a directory of its own, and is from then on an extendible hash table like any other.
 *
 * A key's hash carries its slot, so a search needs nothing else. Walks go by order, which sorts by slot first:
 *
 *   place   | hash 34 | slot, masked by other bits of the hash 14 |
 *   order   | slot 14 | hash 34 |
 */
#pragma once

#include "keyspace/index/segment.h"

struct segment_link {
    uint64_t bucket_count : 8, depth : 8, offset : 48; /* from memory_base */
};

struct slot_entry {
    union {
        struct segment_link link;    /* at depth 0 */
        struct segment_link *branch; /* otherwise */
    };
    uint64_t depth : 8, key_count : 56;
};

/* The array of HASH_SLOT_COUNT entries, which point nowhere yet. */
struct slot_entry *slot_directory_create(struct memory *memory);
void slot_directory_point_at(struct slot_entry *slots, struct memory *memory, const struct segment *segment);
/* Call after segments of the slot have merged. */
void slot_directory_shrink(struct slot_entry *entry, struct memory *memory);
/* Frees the slot's own directory, and leaves it pointing nowhere. */
void slot_directory_forget(struct slot_entry *entry, struct memory *memory);
/* The slot before which a shared segment splits most evenly. */
unsigned slot_directory_middle(const struct slot_entry *slots, const struct segment *segment);

/* The mask keeps all bits of a hash varied when most keys share a slot, which eviction's tables rely on. */
static inline uint64_t hash_with_slot(uint64_t hash, unsigned slot) {
    const uint64_t field = (uint64_t)(HASH_SLOT_COUNT - 1) << (64 - PLACE_BITS);
    return (hash & ~field) | (((uint64_t)slot << (64 - PLACE_BITS) ^ hash >> 24) & field);
}

static inline unsigned place_slot(uint64_t place) {
    return (unsigned)(place ^ place >> 24) % HASH_SLOT_COUNT;
}

static inline unsigned order_slot(uint64_t order) {
    return (unsigned)(order >> SLOT_ORDER_BITS);
}

static inline uint64_t slot_first_order(unsigned slot) {
    return (uint64_t)slot << SLOT_ORDER_BITS;
}

static inline uint64_t slot_order(uint64_t place) {
    return slot_first_order(place_slot(place)) | place >> HASH_SLOT_BITS;
}

/* The least place with this order, but for its slot. */
static inline uint64_t order_place(uint64_t order) {
    return (order << HASH_SLOT_BITS) % PLACE_END;
}

static inline struct segment_link slot_link(const struct slot_entry *entry, uint64_t place) {
    return entry->depth ? entry->branch[place >> (PLACE_BITS - entry->depth)] : entry->link;
}
