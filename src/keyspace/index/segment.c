#include "keyspace/index/segment.h"

_Static_assert(sizeof(struct bucket) == 64 && sizeof(struct segment) == 64, "each is one cache line");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "slots are read as the low bytes of a word");

enum {
    LANE_FULL = 15
}; /* a count that reaches this stays until the segment is rebuilt */

size_t segment_size(unsigned bucket_count, bool has_bounds) {
    return sizeof(struct segment) + bucket_count * (sizeof(struct bucket) + (has_bounds ? sizeof(int64_t) : 0));
}

struct segment *segment_create(struct memory *memory, struct table *table, struct segment_extent extent,
                               unsigned bucket_count, bool has_bounds) {
    struct segment *segment = memory_allocate(memory, MEMORY_SEGMENT, segment_size(bucket_count, has_bounds));
    *segment = (struct segment){.table = table,
                                .first_place = extent.first_place,
                                .bound_ms = NO_DEADLINE,
                                .slot_count = (uint16_t)extent.slot_count,
                                .depth = (uint8_t)extent.depth,
                                .bucket_count = (uint8_t)bucket_count,
                                .has_bounds = has_bounds};
    memset(segment->buckets, 0, bucket_count * sizeof(struct bucket));
    if (has_bounds)
        segment_clear_bounds(segment);
    return segment;
}

void segment_clear_bounds(struct segment *segment) {
    int64_t *bounds = segment_bounds(segment);
    for (unsigned bucket = 0; bucket < segment->bucket_count; bucket++)
        bounds[bucket] = NO_DEADLINE;
}

ALWAYS_INLINE struct position segment_add(struct segment *segment, uint64_t hash, uint64_t slot_value) {
    unsigned index = home_bucket(hash_place(hash), segment->depth, segment->bucket_count);
    unsigned shift = hash_lane_shift(hash), empty;
    while (!(empty = bucket_match(&segment->buckets[index], 0))) {
        uint32_t *overflows = &segment->buckets[index].overflows;
        *overflows += (uint32_t)((*overflows >> shift & LANE_FULL) != LANE_FULL) << shift;
        index = index + 1 == segment->bucket_count ? 0 : index + 1;
    }
    unsigned slot = (unsigned)__builtin_ctz(empty);
    segment->buckets[index].tags[slot] = hash_tag(hash);
    bucket_set_slot(&segment->buckets[index], slot, slot_value);
    segment->key_count++;
    return (struct position){segment, index, slot};
}

void segment_remove(struct position position, uint64_t hash) {
    struct segment *segment = position.segment;
    unsigned index = home_bucket(hash_place(hash), segment->depth, segment->bucket_count);
    unsigned shift = hash_lane_shift(hash);
    while (index != position.bucket) {
        uint32_t *overflows = &segment->buckets[index].overflows;
        *overflows -= (uint32_t)((*overflows >> shift & LANE_FULL) != LANE_FULL) << shift;
        index = index + 1 == segment->bucket_count ? 0 : index + 1;
    }
    position_bucket(position)->tags[position.slot] = 0;
    segment->key_count--;
}
