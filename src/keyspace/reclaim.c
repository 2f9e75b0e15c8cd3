#include "keyspace/reclaim.h"

#include "keyspace/state.h"
#include "types/pages.h"
#include "types/value.h"

enum {
    PAGES_AT_ONCE = 16,
    PAGES_PER_STEP = 256,
    SAVED_BYTES_PER_STEP = 64 * KIB
};

/* Pages change hands between a collection and its frozen view while they wait, so the total is an estimate. */
static void note_freed(struct keyspace *keyspace, size_t bytes) {
    keyspace->reclaim.pending_bytes -= MIN(bytes, keyspace->reclaim.pending_bytes);
    if (!keyspace->reclaim.first && chain_is_empty(&keyspace->reclaim.tables))
        keyspace->reclaim.pending_bytes = 0;
}

static void note_value_gone(struct keyspace *keyspace) {
    keyspace->reclaim.pending_values--;
    keyspace->stats.reclaimed_values++;
}

void keyspace_discard(struct keyspace *keyspace, struct object *object) {
    if (UNLIKELY(object_is_compressed(object)))
        stored_forget(keyspace, object);
    struct pages *pages = value_release(keyspace->memory, object);
    if (UNLIKELY(pages))
        keyspace_discard_pages(keyspace, pages);
}

void keyspace_discard_pages(struct keyspace *keyspace, struct pages *pages) {
    if (pages_free_some(pages, PAGES_AT_ONCE))
        return;
    if (keyspace->reclaim.first)
        keyspace->reclaim.last->next_dying = pages;
    else
        keyspace->reclaim.first = pages;
    keyspace->reclaim.last = pages;
    keyspace->reclaim.pending_bytes += pages_bytes(pages);
    keyspace->reclaim.pending_values++;
}

void reclaim_table(struct keyspace *keyspace, struct table *table) {
    chain_remove(&table->link);
    chain_append(&keyspace->reclaim.tables, &table->link);
    keyspace->reclaim.pending_bytes += table->bytes + table->index_bytes;
    keyspace->reclaim.pending_values += table->key_count;
}

bool reclaim_pages_step(struct keyspace *keyspace) {
    struct pages *pages = keyspace->reclaim.first;
    if (!pages)
        return false;
    struct pages *next = pages->next_dying;
    size_t bytes = pages_bytes(pages);
    if (pages_free_some(pages, PAGES_PER_STEP)) {
        keyspace->reclaim.first = next;
        note_value_gone(keyspace);
    } else {
        bytes -= pages_bytes(pages);
    }
    note_freed(keyspace, bytes);
    return true;
}

bool reclaim_table_step(struct keyspace *keyspace, struct table *table) {
    struct segment *segment = table_segment(table, table->dismantled_place);
    size_t freed_bytes = 0;
    for (unsigned i = 0; i < segment->bucket_count; i++) {
        struct bucket *bucket = &segment->buckets[i];
        if (i + 1 < segment->bucket_count)
            table_prefetch_objects(table, bucket + 1, bucket_occupied(bucket + 1));
        EACH_SLOT (slot, bucket_occupied(bucket)) {
            struct object *object = table_object(table, bucket, slot);
            size_t bytes = value_bytes(keyspace->memory, object);
            snapshot_preserve(keyspace, table, (struct position){segment, i, slot});
            bucket->tags[slot] = 0;
            note_freed(keyspace, bytes);
            note_value_gone(keyspace);
            keyspace_discard(keyspace, object);
            freed_bytes += bytes;
        }
        if (table->in_snapshot && freed_bytes > SAVED_BYTES_PER_STEP)
            return true;
    }
    size_t index_bytes = segment_size(segment->bucket_count, segment->has_bounds);
    if (segment_end_place(segment) == PLACE_END) {
        chain_remove(&table->link);
        listings_end(table);
    }
    if (table_dismantle(table))
        memory_tidy(keyspace->memory);
    note_freed(keyspace, index_bytes);
    return true;
}

bool reclaim_step(struct keyspace *keyspace) {
    struct chain *tables = &keyspace->reclaim.tables;
    return reclaim_pages_step(keyspace) ||
           (!chain_is_empty(tables) && reclaim_table_step(keyspace, table_of_link(tables->next)));
}
