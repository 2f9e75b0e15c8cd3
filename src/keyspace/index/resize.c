#include "keyspace/index/resize.h"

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

static void point_flat_directory_at(struct table *table, struct segment *segment) {
    if (segment->depth > table->depth)
        double_directory(table);
    size_t first = table_directory_index(table, segment->first_place);
    for (size_t i = 0; i < (size_t)1 << (table->depth - segment->depth); i++) {
        table->directory[first + i] = (char *)segment + segment->bucket_count;
        table->depths[first + i] = segment->depth;
    }
}

static void point_directory_at(struct table *table, struct segment *segment) {
    if (table->slots)
        slot_directory_point_at(table->slots, table->memory, segment);
    else
        point_flat_directory_at(table, segment);
    heap_member_moved(&table->heap, &segment->heap_place);
    for (size_t pool = 0; pool < POOL_COUNT; pool++)
        heap_member_moved(&table->pools[pool].segments, &segment->pool_places[pool]);
    table->layout++;
}

static struct segment_extent extent_of(const struct segment *segment) {
    return (struct segment_extent){segment->first_place, segment->slot_count, segment->depth};
}

/* Slots cannot be split evenly, so a table of them has more sizes. */
static unsigned buckets_for(const struct table *table, size_t keys) {
    enum {
        FEWEST = 7,
        STEP = 8
    };
    for (unsigned count = FEWEST; table->slots && count < SMALL_SEGMENT_BUCKETS; count += STEP) {
        if (keys * 2 <= (size_t)count * 15)
            return count;
    }
    size_t small_keys = table->slots ? SMALL_SEGMENT_BUCKETS * 15 / 2 : SMALL_SEGMENT_KEYS;
    return keys <= small_keys ? SMALL_SEGMENT_BUCKETS : LARGE_SEGMENT_BUCKETS;
}

static struct segment *add_segment(struct table *table, struct segment_extent extent, unsigned bucket_count,
                                   bool has_bounds) {
    CHECK(extent.depth <= DEPTH_MAX);
    struct segment *segment = segment_create(table->memory, table, extent, bucket_count, has_bounds);
    table->segments_at_depth[extent.depth]++;
    table->index_bytes += segment_size(bucket_count, has_bounds);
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
    if (!table->slots)
        set_directory_size(table, 1);
    add_segment(table, (struct segment_extent){.slot_count = HASH_SLOT_COUNT}, buckets_for(table, 0), false);
}

/* Only a split between slots needs each key's own slot. A bucket depends on it only deep inside a single slot. */
static uint64_t rehash(const struct table *table, const struct segment *segment, const struct object *object,
                       bool needs_slot) {
    if (LIKELY(!table->slots) || needs_slot)
        return table_hash(table, object_key(object));
    return hash_with_slot(hashing_of(object_key(object), table->seed), order_slot(segment->first_place));
}

static void evacuate(struct table *table, struct segment *segment, struct migration *migration, bool needs_slots) {
    for (unsigned i = 0; i < segment->bucket_count + (unsigned)PREFETCH_BUCKETS; i++) {
        if (i < segment->bucket_count)
            table_prefetch_objects(table, &segment->buckets[i], bucket_occupied(&segment->buckets[i]));
        if (i < PREFETCH_BUCKETS)
            continue;
        const struct bucket *bucket = &segment->buckets[i - PREFETCH_BUCKETS];
        EACH_SLOT (slot, bucket_occupied(bucket)) {
            const struct object *object = table_object(table, bucket, slot);
            migration->migrants[migration->count++] = (struct migrant){
                rehash(table, segment, object, needs_slots), bucket_slot(bucket, slot), value_next_deadline(object),
                object_has_timed_fields(object), object->flags & OBJECT_PINNED};
        }
    }
    resize_drop_segment(table, segment);
}

static struct segment *resettle(struct table *table, const struct migrant *migrants, size_t count,
                                struct segment_extent extent) {
    bool has_bounds = false;
    for (size_t i = 0; i < count && !has_bounds; i++)
        has_bounds = migrants[i].next_deadline_ms != NO_DEADLINE || migrants[i].timed_fields;
    struct segment *segment = add_segment(table, extent, buckets_for(table, count), has_bounds);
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

/* Puts those below `order` first, and returns how many they are. */
static size_t partition(const struct table *table, struct migration *migration, uint64_t order) {
    size_t below = 0;
    for (size_t i = 0; i < migration->count; i++) {
        struct migrant migrant = migration->migrants[i];
        migration->migrants[i] = migration->migrants[below];
        migration->migrants[below] = migrant;
        below += table_order(table, migrant.hash) < order;
    }
    return below;
}

static bool is_shared(const struct table *table, const struct segment *segment) {
    return table->slots && segment->slot_count > 1;
}

static void split(struct table *table, struct segment *segment, struct migration *migration) {
    struct segment_extent low = extent_of(segment), high = low;
    if (is_shared(table, segment)) {
        high.first_place = slot_first_order(slot_directory_middle(table->slots, segment));
        low.slot_count = order_slot(high.first_place - low.first_place);
        high.slot_count -= low.slot_count;
    } else {
        high.first_place += (segment_end_place(segment) - low.first_place) / 2;
        high.depth = ++low.depth;
    }
    evacuate(table, segment, migration, is_shared(table, segment));
    size_t below = partition(table, migration, high.first_place);
    resettle(table, migration->migrants, below, low);
    resettle(table, migration->migrants + below, migration->count - below, high);
}

void resize_grow(struct table *table, struct segment *segment) {
    struct migration migration;
    migration.count = 0;
    if (segment->bucket_count == LARGE_SEGMENT_BUCKETS) {
        split(table, segment, &migration);
        return;
    }
    struct segment_extent extent = extent_of(segment);
    evacuate(table, segment, &migration, false);
    resettle(table, migration.migrants, migration.count, extent);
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

static bool is_thin(const struct segment *segment) {
    bool is_large = segment->bucket_count == LARGE_SEGMENT_BUCKETS;
    return segment->key_count <= (is_large ? SMALL_SEGMENT_KEYS : segment->bucket_count * 7 / 2);
}

void resize_note_removal(struct table *table, struct segment *segment) {
    if (UNLIKELY(is_thin(segment)) &&
        (segment->bucket_count == LARGE_SEGMENT_BUCKETS || segment->depth || table->slots))
        queue_for_merge(table, segment);
}

static struct segment *fitting(const struct table *table, const struct segment *segment, uint64_t neighbour_place) {
    if (neighbour_place >= PLACE_END)
        return NULL;
    struct segment *other = table_segment(table, neighbour_place);
    return other->depth == segment->depth && other->key_count + segment->key_count <= SMALL_SEGMENT_KEYS ? other : NULL;
}

/* The other half of what split, or for whole slots those on either side. */
static struct segment *sibling_to_merge(const struct table *table, const struct segment *segment) {
    uint64_t end = segment_end_place(segment);
    if (segment->depth)
        return fitting(table, segment, segment->first_place ^ (end - segment->first_place));
    struct segment *after = fitting(table, segment, end);
    return after ? after : fitting(table, segment, segment->first_place - 1);
}

static struct segment_extent merged_extent(const struct segment *segment, const struct segment *sibling) {
    struct segment_extent extent = extent_of(segment);
    extent.first_place = MIN(extent.first_place, sibling->first_place);
    if (extent.depth)
        extent.depth--;
    else
        extent.slot_count += sibling->slot_count;
    return extent;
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
    if (!sibling && (!is_thin(segment) || buckets_for(table, segment->key_count) >= segment->bucket_count))
        return true;
    struct segment_extent extent = sibling ? merged_extent(segment, sibling) : extent_of(segment);
    struct migration migration;
    migration.count = 0;
    evacuate(table, segment, &migration, false);
    if (sibling)
        evacuate(table, sibling, &migration, false);
    queue_for_merge(table, resettle(table, migration.migrants, migration.count, extent));
    if (table->slots)
        slot_directory_shrink(&table->slots[order_slot(extent.first_place)], table->memory);
    else if (!table->segments_at_depth[table->depth])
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
