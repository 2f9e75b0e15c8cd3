#include "keyspace/expiry/census.h"

#include "keyspace/expiry/expiry.h"
#include "keyspace/index/bounds.h"
#include "keyspace/state.h"

enum {
    SEGMENTS_PER_STEP = 128
};

/* Nothing else repairs bounds while expiry is held, and then each census would visit more buckets than the last. */
static uint64_t count_in(const struct keyspace *keyspace, struct table *table, struct segment *segment) {
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket < segment->bucket_count; bucket++) {
        if (segment_bounds(segment)[bucket] >= keyspace->time.now_ms)
            continue;
        table_prefetch_objects(table, &segment->buckets[bucket], bounds_timed_slots(segment, bucket));
        EACH_SLOT (slot, bounds_timed_slots(segment, bucket))
            count += expiry_is_dead(keyspace, table_object(table, &segment->buckets[bucket], slot));
        bounds_repair_bucket(table, segment, bucket);
    }
    bounds_repair_segment(table, segment);
    return count;
}

bool due_census_step(struct keyspace *keyspace, struct due_census *census) {
    for (int visits = 0; visits < SEGMENTS_PER_STEP && census->db < keyspace->database_count; visits++) {
        struct table *table = keyspace->tables[census->db];
        if (!table || census->place >= PLACE_END || heap_least_time(&table->heap) >= keyspace->time.now_ms) {
            census->db++;
            census->place = 0;
            continue;
        }
        struct segment *segment = table_segment(table, census->place);
        census->place = segment_end_place(segment);
        if (segment->bound_ms < keyspace->time.now_ms) {
            census->count += count_in(keyspace, table, segment);
            return true;
        }
    }
    return census->db < keyspace->database_count;
}

bool due_census_is_needed(const struct keyspace *keyspace) {
    return expiry_bound_ms(keyspace) < keyspace->time.now_ms;
}
