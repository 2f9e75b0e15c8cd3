#include "keyspace/index/bounds.h"

#include "types/value.h"

static void set_segment_bound(struct table *table, struct segment *segment, int64_t bound_ms) {
    segment->bound_ms = bound_ms;
    if (bound_ms == NO_DEADLINE)
        heap_remove(&table->heap, &segment->heap_place);
    else
        heap_set(&table->heap, &segment->heap_place, bound_ms);
}

void bounds_lower(struct table *table, struct position position, int64_t deadline_ms) {
    struct segment *segment = position.segment;
    int64_t *bound = &segment_bounds(segment)[position.bucket];
    *bound = MIN(*bound, deadline_ms);
    if (deadline_ms < segment->bound_ms)
        set_segment_bound(table, segment, deadline_ms);
}

void bounds_relax(struct table *table, struct position position, int64_t old_ms) {
    struct segment *segment = position.segment;
    if (!segment->deadline_count && !segment->timed_hash_count) {
        segment_clear_bounds(segment);
        set_segment_bound(table, segment, NO_DEADLINE);
    } else if (table->exact_bounds && segment_bounds(segment)[position.bucket] == old_ms) {
        bounds_repair_bucket(table, segment, position.bucket);
        if (segment->bound_ms == old_ms)
            bounds_repair_segment(table, segment);
    }
}

unsigned bounds_timed_slots(const struct segment *segment, unsigned bucket) {
    if (segment->timed_hash_count)
        return bucket_occupied(&segment->buckets[bucket]);
    return bucket_flagged(&segment->buckets[bucket], SLOT_HAS_DEADLINE, SLOT_HAS_DEADLINE);
}

void bounds_repair_bucket(const struct table *table, struct segment *segment, unsigned bucket) {
    int64_t least_ms = NO_DEADLINE;
    EACH_SLOT (slot, bounds_timed_slots(segment, bucket)) {
        int64_t deadline_ms = value_next_deadline(table_object(table, &segment->buckets[bucket], slot));
        least_ms = MIN(least_ms, deadline_ms);
    }
    segment_bounds(segment)[bucket] = least_ms;
}

void bounds_repair_segment(struct table *table, struct segment *segment) {
    const int64_t *bounds = segment_bounds(segment);
    int64_t least_ms = NO_DEADLINE;
    for (unsigned bucket = 0; bucket < segment->bucket_count; bucket++)
        least_ms = MIN(least_ms, bounds[bucket]);
    set_segment_bound(table, segment, least_ms);
}
