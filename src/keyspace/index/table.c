#include "keyspace/index/table.h"

#include "keyspace/index/bounds.h"
#include "keyspace/index/resize.h"
#include "types/value.h"

enum {
    BUCKETS_PER_SCAN = 2,
    /* Slots that share a segment lie mixed in it, so each step of a scan looks at all of its keys. */
    SHARED_KEYS_PER_SCAN = 96,
};

struct table *table_create(struct memory *memory, uint64_t seed, bool by_slot) {
    struct table *table = memory_allocate(memory, MEMORY_FIXED, sizeof *table);
    *table = (struct table){.slots = by_slot ? slot_directory_create(memory) : NULL,
                            .base = memory_base(memory),
                            .seed = seed,
                            .memory = memory,
                            .heap = {.memory = memory},
                            .pools = {{.segments.memory = memory}, {.segments.memory = memory}},
                            .thin = {.memory = memory}};
    resize_start(table);
    return table;
}

bool table_dismantle(struct table *table) {
    struct segment *segment = table_segment(table, table->dismantled_place);
    table->dismantled_place = segment_end_place(segment);
    if (table->slots && !order_place(table->dismantled_place))
        slot_directory_forget(&table->slots[order_slot(segment->first_place)], table->memory);
    resize_drop_segment(table, segment);
    if (table->dismantled_place < PLACE_END)
        return false;
    buffer_free(&table->thin);
    memory_free(table->memory, table->directory);
    memory_free(table->memory, table->depths);
    memory_free(table->memory, table->slots);
    memory_free(table->memory, table);
    return true;
}

/* Looks for `wanted`, or if that is NULL for `key`. */
static ALWAYS_INLINE struct object *search(const struct table *table, uint64_t hash, struct slice key,
                                           const struct object *wanted, struct position *found) {
    struct position position = table_home(table, hash_place(hash));
    for (unsigned home = position.bucket;;) {
        const struct bucket *bucket = position_bucket(position);
        EACH_SLOT (slot, bucket_match(bucket, hash_tag(hash))) {
            struct object *object = table_object(table, bucket, slot);
            if (LIKELY(wanted ? object == wanted : slice_equal(object_key(object), key))) {
                *found = (struct position){position.segment, position.bucket, slot};
                return object;
            }
        }
        if (LIKELY(!bucket_passes_on(bucket, hash)))
            return NULL;
        if (++position.bucket == table_bucket_count(table, hash_place(hash)))
            position.bucket = 0;
        if (position.bucket == home)
            return NULL;
    }
}

struct object *table_find(const struct table *table, uint64_t hash, struct slice key, struct position *position) {
    return search(table, hash, key, NULL, position);
}

bool table_locate(const struct table *table, uint64_t hash, const struct object *object, struct position *position) {
    return table_order(table, hash) >= table->dismantled_place && search(table, hash, SLICE(""), object, position);
}

static NEVER_INLINE struct footprint measure_any(const struct table *table, const struct object *object) {
    struct footprint footprint = {.bytes = value_bytes(table->memory, object),
                                  .deadline_ms = object_deadline(object),
                                  .timed_fields = object_has_timed_fields(object),
                                  .timed_members = object_has_timed_members(object),
                                  .newer_stream = object_is_newer_stream(object),
                                  .pinned = object->flags & OBJECT_PINNED};
    footprint.next_deadline_ms = footprint.timed_fields ? value_next_deadline(object) : footprint.deadline_ms;
    return footprint;
}

ALWAYS_INLINE struct footprint table_footprint(const struct table *table, const struct object *object) {
    if (UNLIKELY(object->flags & (OBJECT_EXTERNAL | OBJECT_VARIANT | OBJECT_PINNED)))
        return measure_any(table, object);
    int64_t deadline_ms = object_deadline(object);
    return (struct footprint){
        .bytes = memory_block_size(table->memory, object), .deadline_ms = deadline_ms, .next_deadline_ms = deadline_ms};
}

static NEVER_INLINE void relist(struct table *table, struct segment *segment, enum pool_kind pool) {
    if (segment->pool_keys[pool])
        heap_set(&table->pools[pool].segments, &segment->pool_places[pool], 0);
    else
        heap_remove(&table->pools[pool].segments, &segment->pool_places[pool]);
}

ALWAYS_INLINE void table_list_in_pools(struct table *table, struct segment *segment) {
    if (UNLIKELY(!segment->pool_keys[POOL_ALL] != !segment->pool_places[POOL_ALL]))
        relist(table, segment, POOL_ALL);
    if (UNLIKELY(!segment->pool_keys[POOL_VOLATILE] != !segment->pool_places[POOL_VOLATILE]))
        relist(table, segment, POOL_VOLATILE);
}

static inline void tally_pool(struct table *table, struct segment *segment, enum pool_kind pool,
                              const struct footprint *footprint, int sign) {
    if (UNLIKELY(footprint->pinned))
        return;
    table->pools[pool].keys += (uint64_t)sign;
    table->pools[pool].bytes += (size_t)sign * footprint->bytes;
    segment->pool_keys[pool] += (uint16_t)sign;
}

/* `sign` is 1 or -1. */
static ALWAYS_INLINE void tally(struct table *table, struct segment *segment, const struct footprint *footprint,
                                int sign) {
    table->bytes += (size_t)sign * footprint->bytes;
    tally_pool(table, segment, POOL_ALL, footprint, sign);
    if (footprint->deadline_ms != NO_DEADLINE) {
        table->deadline_count += (uint64_t)sign;
        tally_pool(table, segment, POOL_VOLATILE, footprint, sign);
        table->deadline_sum_ms += (__int128_t)sign * footprint->deadline_ms;
        segment->deadline_count += (uint16_t)sign;
    }
    if (UNLIKELY(footprint->newer_stream))
        table->newer_stream_count += (uint64_t)sign;
    if (UNLIKELY(footprint->timed_fields)) {
        table->timed_hash_count += (uint64_t)sign;
        table->timed_set_count += footprint->timed_members ? (uint64_t)sign : 0;
        segment->timed_hash_count += (uint16_t)sign;
    }
}

static uint64_t slot_value(const struct table *table, const struct object *object, uint64_t mark) {
    return (uint64_t)((const char *)object - table->base) | mark |
           (object_has_deadline(object) ? SLOT_HAS_DEADLINE : 0);
}

/* With jittered TTLs it is a coin toss which of the two deadlines is earlier, so the usual path does not ask. */
static ALWAYS_INLINE void update_bounds(struct table *table, struct position *position, int64_t old_ms,
                                        int64_t new_ms) {
    if (old_ms != NO_DEADLINE && new_ms != NO_DEADLINE && LIKELY(!table->exact_bounds)) {
        if (new_ms < segment_bounds(position->segment)[position->bucket])
            bounds_lower(table, *position, new_ms);
    } else if (new_ms < old_ms) {
        if (UNLIKELY(!position->segment->has_bounds))
            position->segment = resize_add_bounds(table, position->segment);
        bounds_lower(table, *position, new_ms);
    } else if (new_ms > old_ms) {
        bounds_relax(table, *position, old_ms);
    }
}

struct position table_insert(struct table *table, uint64_t hash, struct object *object) {
    struct segment *segment = table_segment(table, table_order(table, hash));
    while (UNLIKELY(segment->key_count >= segment->bucket_count * FULL_KEYS_PER_BUCKET)) {
        resize_grow(table, segment);
        segment = table_segment(table, table_order(table, hash));
    }
    struct position position = segment_add(segment, hash, slot_value(table, object, table->saved_mark));
    struct footprint footprint = table_footprint(table, object);
    table->key_count++;
    if (UNLIKELY(table->slots))
        table->slots[place_slot(hash_place(hash))].key_count++;
    tally(table, segment, &footprint, 1);
    if (UNLIKELY(table->observer))
        table->observer->observe(table->observer, table, object, hash, NULL, &footprint);
    table_list_in_pools(table, segment);
    update_bounds(table, &position, NO_DEADLINE, footprint.next_deadline_ms);
    return position;
}

void table_remove(struct table *table, struct position position, uint64_t hash) {
    struct footprint footprint = table_footprint(table, table_object_at(table, position));
    if (UNLIKELY(table->observer))
        table->observer->observe(table->observer, table, table_object_at(table, position), hash, &footprint, NULL);
    segment_remove(position, hash);
    table->key_count--;
    if (UNLIKELY(table->slots))
        table->slots[place_slot(hash_place(hash))].key_count--;
    tally(table, position.segment, &footprint, -1);
    table_list_in_pools(table, position.segment);
    update_bounds(table, &position, footprint.next_deadline_ms, NO_DEADLINE);
    resize_note_removal(table, position.segment);
}

void table_note_move(struct table *table, struct position position, const struct object *to) {
    struct bucket *bucket = position_bucket(position);
    bucket_set_slot(bucket, position.slot, slot_value(table, to, bucket_slot(bucket, position.slot) & SLOT_MARK));
}

void table_replace(struct table *table, struct position *position, struct object *object,
                   const struct footprint *before) {
    struct footprint after = table_footprint(table, object);
    table_note_move(table, *position, object);
    tally(table, position->segment, before, -1);
    tally(table, position->segment, &after, 1);
    if (UNLIKELY(table->observer))
        table->observer->observe(table->observer, table, object, 0, before, &after);
    table_list_in_pools(table, position->segment);
    update_bounds(table, position, before->next_deadline_ms, after.next_deadline_ms);
}

void table_note_deadline(struct table *table, struct position position, int64_t old_ms, int64_t new_ms) {
    table->deadline_sum_ms += (__int128_t)new_ms - old_ms;
    update_bounds(table, &position, old_ms, new_ms);
}

/* Visits the keys with an order from `cursor` to `end`, whose homes are the buckets from `first` to `end_bucket`. */
static void visit_range(const struct table *table, const struct segment *segment, unsigned first, unsigned end_bucket,
                        uint64_t cursor, uint64_t end, table_visitor *visit, void *context) {
    unsigned count = segment->bucket_count;
    /* Keys whose home is in the range may lie in the buckets after it, among others. */
    for (unsigned i = first; i < first + count; i++) {
        const struct bucket *bucket = &segment->buckets[i % count];
        table_prefetch_objects(table, bucket, bucket_occupied(bucket));
        EACH_SLOT (slot, bucket_occupied(bucket)) {
            struct object *object = table_object(table, bucket, slot);
            uint64_t order = table_order(table, table_hash(table, object_key(object)));
            if (order >= cursor && order < end)
                visit(context, object);
        }
        if (i + 1 >= end_bucket && !bucket->overflows)
            break;
    }
}

/* For a segment whose buckets are in order, from the one in which `place` is at home. Returns the next cursor. */
static uint64_t scan_buckets(const struct table *table, const struct segment *segment, uint64_t cursor, uint64_t place,
                             table_visitor *visit, void *context) {
    unsigned count = segment->bucket_count, first = home_bucket(place, segment->depth, count);
    unsigned end_bucket = MIN(first + BUCKETS_PER_SCAN, count);
    uint64_t fraction_width = (segment_end_place(segment) - segment->first_place) >> HOME_BITS;
    /* A slot has fewer orders than places: those of a very deep segment are too coarse to end between its buckets. */
    if (segment->key_count < count || (table->slots && fraction_width < 4))
        end_bucket = count;
    uint64_t end_fraction = (((uint64_t)end_bucket << HOME_BITS) + count - 1) / count;
    uint64_t end =
        end_bucket == count ? segment_end_place(segment) : segment->first_place + end_fraction * fraction_width;
    visit_range(table, segment, first, end_bucket, cursor, end, visit, context);
    return end;
}

uint64_t table_scan_slots(const struct table *table, uint64_t cursor, uint64_t end, table_visitor *visit,
                          void *context) {
    const struct segment *segment = table_segment(table, cursor);
    if (segment->slot_count == 1)
        return scan_buckets(table, segment, cursor, order_place(cursor), visit, context);
    unsigned slot = order_slot(cursor), end_slot = order_slot(MIN(end, segment_end_place(segment)));
    for (uint64_t keys = 0; slot < end_slot && keys < SHARED_KEYS_PER_SCAN; slot++)
        keys += table->slots[slot].key_count;
    visit_range(table, segment, 0, segment->bucket_count, cursor, slot_first_order(slot), visit, context);
    return slot_first_order(slot);
}

uint64_t table_scan(const struct table *table, uint64_t cursor, table_visitor *visit, void *context) {
    if (cursor >= PLACE_END)
        return 0;
    if (table->slots)
        return table_scan_slots(table, cursor, PLACE_END, visit, context) % PLACE_END;
    return scan_buckets(table, table_segment(table, cursor), cursor, cursor, visit, context) % PLACE_END;
}

struct position table_draw_bucket(const struct table *table, enum pool_kind pool, uint64_t random) {
    const struct heap *segments = &table->pools[pool].segments;
    __uint128_t scaled = (__uint128_t)random * segments->count;
    uint32_t *member = segments->items[1 + (size_t)(scaled >> 64)].member;
    struct segment *segment = CONTAINER_OF(member - pool, struct segment, pool_places);
    return (struct position){segment, (uint32_t)(((uint64_t)scaled >> 32) * segment->bucket_count >> 32), 0};
}

unsigned table_draw_slot(const struct table *table, uint64_t random) {
    unsigned slot = 0;
    for (uint64_t rank = random % table->key_count; rank >= table->slots[slot].key_count; slot++)
        rank -= table->slots[slot].key_count;
    return slot;
}
