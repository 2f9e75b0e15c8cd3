#include "keyspace/index/walk.h"

static void prefetch_bucket(const struct table *table, const struct segment *segment, unsigned bucket) {
    if (bucket < segment->bucket_count)
        table_prefetch_objects(table, &segment->buckets[bucket], bucket_occupied(&segment->buckets[bucket]));
}

bool table_walk_next(const struct table *table, struct table_walk *walk, struct position *position) {
    while (walk->order < PLACE_END) {
        struct segment *segment = table_segment(table, walk->order);
        if (walk->buckets != segment->bucket_count || walk->end_order != segment_end_place(segment))
            *walk = (struct table_walk){walk->order, segment_end_place(segment), segment->bucket_count, 0};
        while (walk->next < walk->buckets * BUCKET_SLOTS) {
            *position = (struct position){segment, walk->next / BUCKET_SLOTS, walk->next % BUCKET_SLOTS};
            if (!position->slot)
                prefetch_bucket(table, segment, position->bucket + 1);
            walk->next++;
            if (position_bucket(*position)->tags[position->slot])
                return true;
        }
        *walk = (struct table_walk){.order = walk->end_order};
    }
    return false;
}

struct object *table_find_hash(const struct table *table, uint64_t hash, struct position *position) {
    *position = table_home(table, hash_place(hash));
    for (unsigned left = position->segment->bucket_count; left; left--) {
        const struct bucket *bucket = position_bucket(*position);
        EACH_SLOT (slot, bucket_match(bucket, hash_tag(hash))) {
            position->slot = slot;
            if (table_hash(table, object_key(table_object(table, bucket, slot))) == hash)
                return table_object(table, bucket, slot);
        }
        if (!bucket_passes_on(bucket, hash))
            break;
        position->bucket = (position->bucket + 1) % position->segment->bucket_count;
    }
    return NULL;
}
