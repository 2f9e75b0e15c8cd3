#include "keyspace/eviction/sampling.h"

#include "keyspace/index/bounds.h"
#include "keyspace/state.h"

enum {
    BUCKETS_AT_ONCE = 8,
    ROUNDS_MAX = 4
};

/* Steps of the golden ratio visit all buckets about equally often, which random ones do not, and unlike a sweep in
   order they leave no emptier region behind them. */
#define HAND_STEP UINT64_C(0x9e3779b97f4a7c15)

static uint64_t eligible_keys(const struct table *table, bool volatile_only) {
    return volatile_only ? table->deadline_count : table->key_count;
}

static unsigned eligible_slots(const struct bucket *bucket, bool volatile_only) {
    return volatile_only ? bucket_flagged(bucket, SLOT_HAS_DEADLINE, SLOT_HAS_DEADLINE) : bucket_occupied(bucket);
}

static struct table *pick_table(struct keyspace *keyspace, bool volatile_only, uint64_t total_keys) {
    uint64_t rank = random_below(&keyspace->random, total_keys);
    struct chain *link = keyspace->live_tables.next;
    for (; rank >= eligible_keys(table_of_link(link), volatile_only); link = link->next)
        rank -= eligible_keys(table_of_link(link), volatile_only);
    return table_of_link(link);
}

static struct segment *next_eligible_segment(struct keyspace *keyspace, const struct table *table,
                                             struct segment *segment, bool volatile_only) {
    if (!volatile_only) {
        while (!segment->key_count)
            segment = table_segment(table, segment_end_place(segment) % PLACE_END);
        return segment;
    }
    /* Where deadlines are rare, the heap knows the few segments that have any. */
    uint32_t heap_place = (uint32_t)random_below(&keyspace->random, table->heap.count);
    while (!segment->deadline_count)
        segment = bounds_segment(table, 1 + heap_place++ % table->heap.count);
    return segment;
}

/* Moves on to a bucket with eligible keys, and returns their slots. */
static unsigned seek(struct keyspace *keyspace, const struct table *table, struct position *position,
                     bool volatile_only) {
    unsigned slots = eligible_slots(position_bucket(*position), volatile_only);
    if (LIKELY(slots))
        return slots;
    position->segment = next_eligible_segment(keyspace, table, position->segment, volatile_only);
    do
        position->bucket = (position->bucket + 1) % position->segment->bucket_count;
    while (!(slots = eligible_slots(position_bucket(*position), volatile_only)));
    return slots;
}

size_t sampling_take(struct keyspace *keyspace, bool volatile_only, size_t wanted,
                     struct candidate sample[SAMPLE_KEYS_MAX]) {
    uint64_t total_keys = 0;
    CHAIN_EACH (link, &keyspace->live_tables)
        total_keys += eligible_keys(table_of_link(link), volatile_only);
    size_t count = 0, buckets = MIN(wanted, BUCKETS_AT_ONCE);
    for (size_t round = 0; total_keys && round < ROUNDS_MAX && count < wanted - wanted / 4; round++) {
        struct table *tables[BUCKETS_AT_ONCE];
        struct position positions[BUCKETS_AT_ONCE];
        for (size_t i = 0; i < buckets; i++) {
            tables[i] = pick_table(keyspace, volatile_only, total_keys);
            positions[i] = table_home(tables[i], hash_place(keyspace->eviction.hand += HAND_STEP));
            __builtin_prefetch(position_bucket(positions[i]));
            __builtin_prefetch(positions[i].segment);
        }
        for (size_t i = 0; i < buckets; i++) {
            EACH_SLOT (slot, seek(keyspace, tables[i], &positions[i], volatile_only)) {
                struct object *object = table_object(tables[i], position_bucket(positions[i]), slot);
                __builtin_prefetch(object);
                sample[count++] = (struct candidate){.table = tables[i],
                                                     .object = object,
                                                     .place = positions[i].segment->first_place,
                                                     .bucket = (uint8_t)positions[i].bucket,
                                                     .slot = (uint8_t)slot};
            }
        }
    }
    return count;
}

bool sampling_confirm(const struct candidate *candidate, bool volatile_only, struct position *position) {
    *position =
        (struct position){table_segment(candidate->table, candidate->place), candidate->bucket, candidate->slot};
    return position->bucket < position->segment->bucket_count && position_bucket(*position)->tags[position->slot] &&
           table_object_at(candidate->table, *position) == candidate->object &&
           candidate->object->use == candidate->use && (!volatile_only || object_has_deadline(candidate->object));
}
