/*
 * A segment of the index: a few hundred keys whose hashes share a prefix, in buckets of one cache line.
 *
 *   hash     | place 48: prefix, then home bucket | unused 5 | overflow lane 3 | tag 8 |
 *   bucket   | 10 tags | 10 slots of 5 bytes | 8 overflow counts of 4 bits |
 *   slot     | offset in the arena 38 | snapshot mark 1 | has a deadline 1 |
 *   segment  | header 64 | buckets | if it has deadlines: a lower bound on them for each bucket |
 *
 * A key that finds its home full goes to the next bucket with room, and each bucket that it passes counts it in the
 * key's lane. A search stops at the first zero in its lane, so there are no tombstones, and misses stay short at a high
 * load.
 */
#pragma once

#include <stdalign.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

#include "base/hash_slot.h"
#include "keyspace/index/position.h"
#include "types/object.h"

#define PLACE_END (UINT64_C(1) << PLACE_BITS)
#define SLOT_MASK ((UINT64_C(1) << 40) - 1)

enum {
    PLACE_BITS = 48,
    HOME_BITS = 16,
    DEPTH_MAX = PLACE_BITS - HOME_BITS,
    SLOT_ORDER_BITS = PLACE_BITS - HASH_SLOT_BITS,
    BUCKET_SLOTS = 10,
    SLOT_BYTES = 5,
    ALL_SLOTS = (1 << BUCKET_SLOTS) - 1,
    SLOT_HAS_DEADLINE = 1,
    SLOT_MARK = 2,
    /* With or without bounds, both sizes fill a size class exactly. */
    SMALL_SEGMENT_BUCKETS = 47,
    LARGE_SEGMENT_BUCKETS = 63,
    FULL_KEYS_PER_BUCKET = 9,
};

/* The keys that eviction may take: all that are not pinned, and those of them with a deadline. */
enum pool_kind {
    POOL_ALL,
    POOL_VOLATILE,
    POOL_COUNT
};

struct bucket {
    uint8_t tags[BUCKET_SLOTS]; /* 0 in an empty slot */
    uint8_t slots[BUCKET_SLOTS * SLOT_BYTES];
    uint32_t overflows;
};

struct segment {
    struct table *table;
    uint64_t first_place; /* in a table by hash slot, an order (slot_directory.h) */
    int64_t bound_ms;     /* at most the least of its buckets' */
    uint32_t heap_place, pool_places[POOL_COUNT];
    uint16_t key_count, deadline_count, timed_hash_count, pool_keys[POOL_COUNT];
    uint16_t slot_count; /* the hash slots whose keys it shares in: all, unless its table is by slot */
    uint8_t depth, bucket_count;
    bool has_bounds, awaits_merge;
    alignas(64) struct bucket buckets[];
};

/* The keys that a segment is for, as in its header. */
struct segment_extent {
    uint64_t first_place;
    unsigned slot_count, depth;
};

/* Runs the body with `slot` as each set bit of `mask`. */
#define EACH_SLOT(slot, mask)                                                                                       \
    for (unsigned slot##_mask = (mask), slot; slot##_mask && ((slot) = (unsigned)__builtin_ctz(slot##_mask), true); \
         slot##_mask &= slot##_mask - 1)

size_t segment_size(unsigned bucket_count, bool has_bounds);
/* Empty, and not yet in its table's directory. */
struct segment *segment_create(struct memory *memory, struct table *table, struct segment_extent extent,
                               unsigned bucket_count, bool has_bounds);
void segment_clear_bounds(struct segment *segment);
/* These two keep `key_count` and the overflow counts; the rest is the table's. */
struct position segment_add(struct segment *segment, uint64_t hash, uint64_t slot_value);
void segment_remove(struct position position, uint64_t hash);

static inline uint64_t hash_place(uint64_t hash) {
    return hash >> (64 - PLACE_BITS);
}

static inline uint8_t hash_tag(uint64_t hash) {
    return (uint8_t)hash ? (uint8_t)hash : 1;
}

static inline unsigned hash_lane_shift(uint64_t hash) {
    return (unsigned)(hash >> 8 & 7) * 4;
}

/* Buckets are in the order of their places, which lets a scan's cursor outlive splits and merges. */
static inline unsigned home_bucket(uint64_t place, unsigned depth, unsigned bucket_count) {
    return (unsigned)((uint16_t)(place >> (DEPTH_MAX - depth)) * bucket_count) >> HOME_BITS;
}

static inline uint64_t segment_end_place(const struct segment *segment) {
    return segment->first_place + ((uint64_t)segment->slot_count << SLOT_ORDER_BITS >> segment->depth);
}

static inline int64_t *segment_bounds(struct segment *segment) {
    return (int64_t *)&segment->buckets[segment->bucket_count];
}

/* A bit for each slot with this tag. */
static inline unsigned bucket_match(const struct bucket *bucket, uint8_t tag) {
#if defined(__x86_64__)
    __m128i equal = _mm_cmpeq_epi8(_mm_load_si128((const __m128i *)bucket), _mm_set1_epi8((char)tag));
    return (unsigned)_mm_movemask_epi8(equal) & ALL_SLOTS;
#else
    const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2};
    uint8x16_t bits = vandq_u8(vceqq_u8(vld1q_u8((const uint8_t *)bucket), vdupq_n_u8(tag)), weights);
    return vaddv_u8(vget_low_u8(bits)) | (unsigned)vaddv_u8(vget_high_u8(bits)) << 8;
#endif
}

/* Whether a key with this hash may lie beyond the bucket. */
static inline bool bucket_passes_on(const struct bucket *bucket, uint64_t hash) {
    return bucket->overflows >> hash_lane_shift(hash) & 15;
}

static inline unsigned bucket_occupied(const struct bucket *bucket) {
    return bucket_match(bucket, 0) ^ ALL_SLOTS;
}

static inline uint64_t bucket_slot(const struct bucket *bucket, unsigned slot) {
    uint64_t value; /* the last slot is followed by the counts, so eight bytes can always be read */
    memcpy(&value, (const char *)bucket + offsetof(struct bucket, slots) + (size_t)slot * SLOT_BYTES, sizeof value);
    return value & SLOT_MASK;
}

static inline void bucket_set_slot(struct bucket *bucket, unsigned slot, uint64_t value) {
    memcpy(&bucket->slots[(size_t)slot * SLOT_BYTES], &value, SLOT_BYTES);
}

/* The occupied slots in which `flag` has this value. */
static inline unsigned bucket_flagged(const struct bucket *bucket, unsigned flag, unsigned value) {
    unsigned mask = 0;
    for (size_t slot = 0; slot < BUCKET_SLOTS; slot++)
        mask |= (unsigned)((bucket->slots[slot * SLOT_BYTES] & flag) == value) << slot;
    return mask & bucket_occupied(bucket);
}

static inline struct bucket *position_bucket(struct position position) {
    return &position.segment->buckets[position.bucket];
}
