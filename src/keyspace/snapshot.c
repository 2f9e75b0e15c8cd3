/* The cut flips the meaning of each table's mark, so every key is unsaved at once and new keys start saved. */
#include "keyspace/snapshot.h"

#include "keyspace/reclaim.h"
#include "keyspace/state.h"
#include "types/value.h"

enum {
    KEYS_PER_STEP = 128,
    BYTES_PER_STEP = 8 * KIB
};

void snapshot_begin(struct keyspace *keyspace, struct snapshot_sink *sink) {
    CHECK(!keyspace->snapshot.running);
    keyspace->snapshot.running = true;
    keyspace->snapshot.sink = sink;
    keyspace->snapshot.last_drop = keyspace->drops.last_number;
    CHAIN_EACH (link, &keyspace->live_tables) {
        struct table *table = table_of_link(link);
        table->in_snapshot = true;
        table->saved_mark ^= SLOT_MARK;
        table->snapshot_db = table->db;
        table->snapshot_place = 0;
    }
}

void snapshot_save(struct keyspace *keyspace, struct table *table, struct position position) {
    uint64_t value = bucket_slot(position_bucket(position), position.slot);
    if ((value & SLOT_MARK) == table->saved_mark)
        return;
    bucket_set_slot(position_bucket(position), position.slot, value ^ SLOT_MARK);
    struct snapshot_sink *sink = keyspace->snapshot.sink;
    const struct object *object = table_object_at(table, position);
    if (sink && !(UNLIKELY(keyspace->drops.count) &&
                  drops_covered_at(keyspace, table, object_key(object), keyspace->snapshot.last_drop)))
        sink->save(sink, table->snapshot_db, object);
}

void snapshot_hurry(struct keyspace *keyspace, const struct entry *entry) {
    struct table *table = keyspace->tables[entry->db];
    CHECK(entry->object && entry->layout == table->layout);
    snapshot_preserve(keyspace, table, entry->position);
}

static unsigned unsaved_slots(const struct table *table, const struct bucket *bucket) {
    return bucket_flagged(bucket, SLOT_MARK, table->saved_mark ^ SLOT_MARK);
}

/* Each step starts its segment anew, since the marks say what is left however the segment was rebuilt meanwhile. */
static void sweep(struct keyspace *keyspace, struct table *table) {
    struct segment *segment = table_segment(table, table->snapshot_place);
    size_t keys = 0, bytes = 0;
    unsigned unsaved = unsaved_slots(table, &segment->buckets[0]);
    for (unsigned i = 0; i < segment->bucket_count; i++) {
        const struct bucket *bucket = &segment->buckets[i];
        unsigned unsaved_next = i + 1 < segment->bucket_count ? unsaved_slots(table, bucket + 1) : 0;
        table_prefetch_objects(table, bucket + 1, unsaved_next);
        EACH_SLOT (slot, unsaved) {
            if (keys++ == KEYS_PER_STEP || bytes > BYTES_PER_STEP || snapshot_is_congested(keyspace))
                return;
            bytes += value_bytes(keyspace->memory, table_object(table, bucket, slot));
            snapshot_save(keyspace, table, (struct position){segment, i, slot});
        }
        unsaved = unsaved_next;
    }
    table->snapshot_place = segment_end_place(segment);
    table->in_snapshot = table->snapshot_place < PLACE_END;
}

static struct table *first_unsaved(struct chain *tables) {
    CHAIN_EACH (link, tables) {
        if (table_of_link(link)->in_snapshot)
            return table_of_link(link);
    }
    return NULL;
}

bool snapshot_step(struct keyspace *keyspace) {
    /* A flushed table goes first, and is saved as it is freed. */
    struct table *flushed = first_unsaved(&keyspace->reclaim.tables), *live = first_unsaved(&keyspace->live_tables);
    if (flushed && !snapshot_is_congested(keyspace)) {
        reclaim_table_step(keyspace, flushed);
    } else if (live) {
        sweep(keyspace, live);
    } else if (!flushed) {
        keyspace->snapshot.running = false;
        snapshot_abandon(keyspace);
    }
    return keyspace->snapshot.running;
}

void snapshot_review(struct keyspace *keyspace) {
    struct snapshot_sink *sink = keyspace->snapshot.sink;
    keyspace->snapshot.held_bytes = sink && sink->held_bytes ? sink->held_bytes(sink) : 0;
}

void snapshot_abandon(struct keyspace *keyspace) {
    keyspace->snapshot.held_bytes = 0;
    keyspace->snapshot.sink = NULL;
}

bool snapshot_is_running(const struct keyspace *keyspace) {
    return keyspace->snapshot.running;
}

bool snapshot_is_congested(const struct keyspace *keyspace) {
    return keyspace->snapshot.sink && keyspace->snapshot.sink->congested;
}
