#include "keyspace/index/resize.h"

#include "base/hashing.h"
#include "keyspace/index/bounds.h"
#include "types/value.h"

enum {
    /* A small segment is made from up to this many keys, which leaves it room to grow. */
    SMALL_SEGMENT_KEYS = SMALL_SEGMENT_BUCKETS * 7,
    SEGMENT_KEYS_MAX = LARGE_SEGMENT_BUCKETS * BUCKET_SLOTS,
    PREFETCH_BUCKETS = 3,
};

/* The keys of segments that are being rebuilt. */
struct migration {
    size_t count;
    struct migrant {
        uint64_t hash, slot_value;
        int64_t next_deadline_ms;
        bool timed_fields, pinned;
    } migrants[SEGMENT_KEYS_MAX];
};

static void set_directory_size(struct table *table, size_t size) {
    table->directory = memory_resize(table->memory, MEMORY_FIXED, table->directory, size * sizeof *table->directory);
    table->depths = memory_resize(table->memory, MEMORY_FIXED, table->depths, size);
}

static void double_directory(struct table *table) {
    CHECK(table->depth < DEPTH_MAX);
    size_t size = (size_t)1 << ++table->depth;
    set_directory_size(table, size);
    for (size_t i = size; i-- > 0;) {
        table->directory[i] = table->directory[i / 2];
        table->depths[i] = table->depths[i / 2];
    }
}

static void halve_directory(struct table *table) {
    size_t size = (size_t)1 << --table->depth;
    for (size_t i = 0; i < size; i++) {
        table->directory[i] = table->directory[2 * i];
        table->depths[i] = table->depths[2 * i];
    }
    set_directory_size(table, size);
}

static void point_directory_at(struct table *table, struct segment *segment) {
    size_t first = table_directory_index(table, segment->first_place);
    for (size_t i = 0; i < (size_t)1 << (table->depth - segment->depth); i++) {
        table->directory[first + i] = (char *)segment + segment->bucket_count;
        table->depths[first + i] = segment->depth;
    }
    heap_member_moved(&table->heap, &segment->heap_place);
    for (size_t pool = 0; pool < POOL_COUNT; pool++)
        heap_member_moved(&table->pools[pool].segments, &segment->pool_places[pool]);
    table->layout++;
}

static struct segment *add_segment(struct table *table, uint64_t first_place, unsigned depth, unsigned bucket_count,
                                   bool has_bounds) {
    struct segment *segment = segment_create(table->memory, table, first_place, depth, bucket_count, has_bounds);
    table->segments_at_depth[depth]++;
    table->index_bytes += segment_size(bucket_count, has_bounds);
    if (depth > table->depth)
        double_directory(table);
    point_directory_at(table, segment);
    return segment;
}

void resize_drop_segment(struct table *table, struct segment *segment) {
    heap_remove(&table->heap, &segment->heap_place);
    for (size_t pool = 0; pool < POOL_COUNT; pool++)
        heap_remove(&table->pools[pool].segments, &segment->pool_places[pool]);
    table->segments_at_depth[segment->depth]--;
    table->index_bytes -= segment_size(segment->bucket_count, segment->has_bounds);
    memory_free(table->memory, segment);
}

void resize_start(struct table *table) {
    set_directory_size(table, 1);
    add_segment(table, 0, 0, SMALL_SEGMENT_BUCKETS, false);
}

static void evacuate(struct table *table, struct segment *segment, struct migration *migration) {
    for (unsigned i = 0; i < segment->bucket_count + (unsigned)PREFETCH_BUCKETS; i++) {
        if (i < segment->bucket_count)
            table_prefetch_objects(table, &segment->buckets[i], bucket_occupied(&segment->buckets[i]));
        if (i < PREFETCH_BUCKETS)
            continue;
        const struct bucket *bucket = &segment->buckets[i - PREFETCH_BUCKETS];
        EACH_SLOT (slot, bucket_occupied(bucket)) {
            const struct object *object = table_object(table, bucket, slot);
            migration->migrants[migration->count++] = (struct migrant){
                hashing_of(object_key(object), table->seed), bucket_slot(bucket, slot), value_next_deadline(object),
                object_has_timed_fields(object), object->flags & OBJECT_PINNED};
        }
    }
    resize_drop_segment(table, segment);
}

static struct segment *resettle(struct table *table, const struct migrant *migrants, size_t count, uint64_t first_place,
                                unsigned depth) {
    bool has_bounds = false;
    for (size_t i = 0; i < count && !has_bounds; i++)
        has_bounds = migrants[i].next_deadline_ms != NO_DEADLINE || migrants[i].timed_fields;
    unsigned bucket_count = count <= SMALL_SEGMENT_KEYS ? SMALL_SEGMENT_BUCKETS : LARGE_SEGMENT_BUCKETS;
    struct segment *segment = add_segment(table, first_place, depth, bucket_count, has_bounds);
    for (const struct migrant *migrant = migrants; migrant < migrants + count; migrant++) {
        struct position position = segment_add(segment, migrant->hash, migrant->slot_value);
        segment->pool_keys[POOL_ALL] += !migrant->pinned;
        segment->pool_keys[POOL_VOLATILE] += !migrant->pinned && migrant->slot_value & SLOT_HAS_DEADLINE;
        if (has_bounds) {
            int64_t *bound = &segment_bounds(segment)[position.bucket];
            *bound = MIN(*bound, migrant->next_deadline_ms);
            segment->deadline_count += migrant->slot_value & SLOT_HAS_DEADLINE;
            segment->timed_hash_count += migrant->timed_fields;
        }
    }
    if (has_bounds)
        bounds_repair_segment(table, segment);
    table_list_in_pools(table, segment);
    return segment;
}

/* Puts those below `place` first, and returns how many they are. */
static size_t partition(struct migration *migration, uint64_t place) {
    size_t below = 0;
    for (size_t i = 0; i < migration->count; i++) {
        struct migrant migrant = migration->migrants[i];
        migration->migrants[i] = migration->migrants[below];
        migration->migrants[below] = migrant;
        below += hash_place(migrant.hash) < place;
    }
    return below;
}

void resize_grow(struct table *table, struct segment *segment) {
    uint64_t first_place = segment->first_place;
    unsigned depth = segment->depth;
    bool splits = segment->bucket_count == LARGE_SEGMENT_BUCKETS;
    struct migration migration;
    migration.count = 0;
    evacuate(table, segment, &migration);
    if (!splits) {
        resettle(table, migration.migrants, migration.count, first_place, depth);
        return;
    }
    uint64_t middle = first_place + (PLACE_END >> (depth + 1));
    size_t below = partition(&migration, middle);
    resettle(table, migration.migrants, below, first_place, depth + 1);
    resettle(table, migration.migrants + below, migration.count - below, middle, depth + 1);
}

struct segment *resize_add_bounds(struct table *table, struct segment *segment) {
    size_t size = segment_size(segment->bucket_count, true);
    table->index_bytes += size - segment_size(segment->bucket_count, false);
    segment = memory_resize(table->memory, MEMORY_SEGMENT, segment, size);
    segment->has_bounds = true;
    segment_clear_bounds(segment);
    point_directory_at(table, segment);
    return segment;
}

static void queue_for_merge(struct table *table, struct segment *segment) {
    if (!segment->awaits_merge)
        buffer_append(&table->thin, &segment->first_place, sizeof segment->first_place);
    segment->awaits_merge = true;
}

void resize_note_removal(struct table *table, struct segment *segment) {
    bool is_large = segment->bucket_count == LARGE_SEGMENT_BUCKETS;
    if (UNLIKELY(segment->key_count <= (is_large ? SMALL_SEGMENT_KEYS : SMALL_SEGMENT_KEYS / 2)) &&
        (is_large || segment->depth))
        queue_for_merge(table, segment);
}

static struct segment *sibling_to_merge(const struct table *table, const struct segment *segment) {
    if (!segment->depth)
        return NULL;
    struct segment *sibling = table_segment(table, segment->first_place ^ (PLACE_END >> segment->depth));
    bool fits = sibling->depth == segment->depth && sibling->key_count + segment->key_count <= SMALL_SEGMENT_KEYS;
    return fits ? sibling : NULL;
}

bool resize_shrink_step(struct table *table) {
    if (!table->thin.length)
        return false;
    uint64_t place;
    table->thin.length -= sizeof place;
    memcpy(&place, table->thin.data + table->thin.length, sizeof place);
    if (!table->thin.length)
        buffer_free(&table->thin);

    struct segment *segment = table_segment(table, place), *sibling = sibling_to_merge(table, segment);
    segment->awaits_merge = false;
    if (!sibling && (segment->bucket_count == SMALL_SEGMENT_BUCKETS || segment->key_count > SMALL_SEGMENT_KEYS))
        return true;
    uint64_t first_place = sibling ? MIN(segment->first_place, sibling->first_place) : segment->first_place;
    unsigned depth = segment->depth - (sibling != NULL);
    struct migration migration;
    migration.count = 0;
    evacuate(table, segment, &migration);
    if (sibling)
        evacuate(table, sibling, &migration);
    queue_for_merge(table, resettle(table, migration.migrants, migration.count, first_place, depth));
    if (!table->segments_at_depth[table->depth])
        halve_directory(table);
    return true;
}

bool resize_move_segment(void *context, void *from, void *to) {
    (void)context;
    (void)from;
    struct segment *segment = to;
    point_directory_at(segment->table, segment);
    return true;
}
