#include "keyspace/eviction/sampling.h"

#include "base/cache_line.h"
#include "keyspace/state.h"
#include "keyspace/tenants/victims.h"

/* Steps of the golden ratio visit all buckets about equally often, which random ones do not, and unlike a sweep in
   order they leave no emptier region behind them. */
#define HAND_STEP UINT64_C(0x9e3779b97f4a7c15)

static struct table *pick_table(struct keyspace *keyspace, enum pool_kind pool, uint64_t total_keys) {
    struct chain *link = keyspace->live_tables.next;
    if (table_of_link(link)->pools[pool].keys == total_keys)
        return table_of_link(link);
    uint64_t rank = random_below(&keyspace->random, total_keys);
    for (; rank >= table_of_link(link)->pools[pool].keys; link = link->next)
        rank -= table_of_link(link)->pools[pool].keys;
    return table_of_link(link);
}

static unsigned eligible_slots(const struct table *table, struct position position, enum pool_kind pool) {
    const struct bucket *bucket = position_bucket(position);
    const struct segment *segment = position.segment;
    unsigned slots =
        pool == POOL_VOLATILE ? bucket_flagged(bucket, SLOT_HAS_DEADLINE, SLOT_HAS_DEADLINE) : bucket_occupied(bucket);
    if (LIKELY(table->pools[POOL_ALL].keys == table->key_count) || segment->pool_keys[POOL_ALL] == segment->key_count)
        return slots;
    if (!segment->pool_keys[pool])
        return 0;
    table_prefetch_objects(table, bucket, slots);
    EACH_SLOT (slot, slots) {
        if (table_object(table, bucket, slot)->flags & OBJECT_PINNED)
            slots &= ~(1U << slot);
    }
    return slots;
}

/* Moves on to a bucket with eligible keys, and returns their slots. It looks through one segment at most. */
static unsigned seek(struct keyspace *keyspace, const struct table *table, struct position *position,
                     enum pool_kind pool) {
    unsigned slots = eligible_slots(table, *position, pool);
    if (LIKELY(slots))
        return slots;
    if (!position->segment->pool_keys[pool]) {
        const struct heap *segments = &table->pools[pool].segments;
        uint32_t *member = segments->items[1 + random_below(&keyspace->random, segments->count)].member;
        position->segment = CONTAINER_OF(member - pool, struct segment, pool_places);
    }
    do
        position->bucket = (position->bucket + 1) % position->segment->bucket_count;
    while (!(slots = eligible_slots(table, *position, pool)));
    return slots;
}

size_t sampling_take(struct keyspace *keyspace, uint64_t *hand, size_t buckets, struct candidate *sample) {
    CHECK(buckets <= SAMPLE_BUCKETS);
    enum pool_kind pool = keyspace->eviction.pool;
    uint64_t total_keys = eviction_stock(keyspace).keys;
    if (!total_keys)
        return 0;
    if (UNLIKELY(keyspace->tenants.is_guarded))
        return victims_sample(keyspace, hand, buckets, sample);
    struct table *tables[SAMPLE_BUCKETS];
    struct position positions[SAMPLE_BUCKETS];
    for (size_t i = 0; i < buckets; i++) {
        tables[i] = pick_table(keyspace, pool, total_keys);
        *hand += HAND_STEP;
        positions[i] = UNLIKELY(tables[i]->slots) ? table_draw_bucket(tables[i], pool, *hand)
                                                  : table_home(tables[i], hash_place(*hand));
        cache_line_load(position_bucket(positions[i]));
        cache_line_load(positions[i].segment);
    }
    size_t count = 0;
    for (size_t i = 0; i < buckets; i++) {
        EACH_SLOT (slot, seek(keyspace, tables[i], &positions[i], pool)) {
            positions[i].slot = slot;
            eviction_set_candidate(&sample[count++], tables[i], positions[i]);
        }
        /* A victim's removal changes the counts of the buckets from its home on. */
        cache_line_load((const char *)position_bucket(positions[i]) - sizeof(struct bucket));
    }
    /* In a burst, for the reason given in prefetch.c. */
    for (size_t i = 0; i < count; i++)
        cache_line_load(sample[i].object);
    return count;
}

bool sampling_confirm(const struct keyspace *keyspace, const struct candidate *candidate, struct position *position) {
    *position =
        (struct position){table_segment(candidate->table, candidate->place), candidate->bucket, candidate->slot};
    return position->bucket < position->segment->bucket_count && position_bucket(*position)->tags[position->slot] &&
           table_object_at(candidate->table, *position) == candidate->object &&
           candidate->object->use == candidate->use && eviction_may_take(&keyspace->eviction, candidate->object) &&
           (LIKELY(!keyspace->tenants.is_guarded) || victims_is_offered(keyspace, candidate->object));
}
