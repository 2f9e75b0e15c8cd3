/* A packed sorted set is one run (zset_run.h) inside its object. A large one is paged (zset_paged.h). */
#include "types/zset/zset.h"

#include "types/members/packed_timers.h"
#include "types/members/timers.h"
#include "types/zset/paged.h"
#include "types/zset/tree.h"

enum {
    /* Redis's defaults for a listpack. */
    LISTPACK_MAX_COUNT = 128,
    LISTPACK_MAX_MEMBER_BYTES = 64,
    REPACK_COUNT = 32,
};

static struct zset_run packed_run(const struct object *object) {
    struct slice value = packed_elements(object);
    return zset_run_open(value.data, value.length, NULL);
}

/* Needs no secret: colliding tags cost at most a comparison with each of a few members. */
static uint32_t packed_hash(struct slice member) {
    return (uint32_t)hashing_of(member, 0);
}

size_t zset_count(const struct object *object) {
    if (object_is_external(object))
        return ((const struct pages *)object_external(object))->count;
    return packed_run(object).count;
}

bool zset_find(const struct object *object, struct slice member, struct zset_place *place) {
    if (object_is_external(object))
        return zset_paged_find(object_external(object), member, place);
    struct zset_run run = packed_run(object);
    *place = (struct zset_place){.member = member, .hash = packed_hash(member)};
    place->index = (uint32_t)zset_run_find(&run, member, place->hash);
    place->found = place->index < run.count;
    if (place->found)
        place->score = zset_run_score(&run, place->index);
    return place->found;
}

size_t zset_rank(const struct object *object, const struct zset_place *place) {
    return object_is_external(object) ? zset_paged_rank(object_external(object), place) : place->index;
}

size_t zset_count_before(const struct object *object, const struct zset_bound *bound) {
    if (object_is_external(object))
        return zset_paged_count_before(object_external(object), bound);
    struct zset_run run = packed_run(object);
    return zset_run_count_before(&run, bound);
}

void zset_read_from(struct zset_reader *reader, const struct object *object, size_t rank,
                    enum zset_direction direction) {
    *reader = (struct zset_reader){.object = object, .rank = rank, .direction = direction};
    if (!object_is_external(object))
        reader->run = packed_run(object);
}

struct slice zset_next(struct zset_reader *reader, double *score) {
    if (UNLIKELY(reader->rank - reader->first >= reader->run.count)) {
        CHECK(object_is_external(reader->object));
        const struct pages *pages = object_external(reader->object);
        struct zset_path path;
        reader->first = zset_tree_seek_rank(pages, reader->rank, &path);
        reader->run = zset_leaf_run(pages, path.leaf);
    }
    size_t index = reader->rank - reader->first;
    reader->rank += reader->direction == ZSET_ASCENDING ? 1 : SIZE_MAX;
    *score = zset_run_score(&reader->run, index);
    return zset_run_member(&reader->run, index);
}

/* Returns its index. */
static size_t packed_insert(struct memory *memory, struct object **object, const struct zset_record *record) {
    struct zset_run run = packed_run(*object);
    struct zset_bound bound = {.by_score = true, .by_member = true, .score = record->score, .member = record->member};
    size_t index = zset_run_count_before(&run, &bound);
    object_splice(memory, object, run.size, 0, zset_run_size_with(run.size, record) - run.size);
    zset_run_insert((uint8_t *)object_writable_value(*object), run.size, index, record);
    if (UNLIKELY(object_has_timed_members(*object)))
        packed_timers_note_insert(*object, index);
    return index;
}

static void packed_cut(struct memory *memory, struct object **object, size_t index, size_t count) {
    size_t size = packed_elements(*object).length;
    size_t kept = zset_run_cut((uint8_t *)object_writable_value(*object), size, index, count);
    object_splice(memory, object, kept, size - kept, 0);
    if (UNLIKELY(object_has_timed_members(*object)))
        packed_timers_note_cut(memory, object, index, count);
}

static void add_to_pages(struct pages *pages, struct slice member, double score) {
    zset_paged_add(pages, member, zset_hash(pages, member), score);
}

static void time_in_pages(struct pages *pages, struct slice member, int64_t deadline_ms) {
    member_timers_set(pages, hashing_of(member, zset_root(pages)->seed), deadline_ms);
}

static void move_to_pages(struct memory *memory, struct object **object) {
    struct zset_run run = packed_run(*object);
    struct pages *pages = zset_paged_create(memory);
    for (size_t i = 0; i < run.count; i++)
        add_to_pages(pages, zset_run_member(&run, i), zset_run_score(&run, i));
    for (size_t i = 0, count = packed_timers_count(*object); i < count; i++) {
        struct packed_timer timer = packed_timers_at(*object, i);
        time_in_pages(pages, zset_run_member(&run, timer.index), timer.deadline_ms);
    }
    object_make_external(memory, object, pages);
}

static void repack_if_small(struct memory *memory, struct object **object) {
    struct pages *pages = object_external(*object);
    object_set_variant(*object, member_timers_of(pages)->count);
    if (object_has_timed_members(*object) || pages->count > REPACK_COUNT ||
        zset_root(pages)->member_bytes > ZSET_INLINE_MAX_BYTES)
        return;
    uint8_t bytes[ZSET_RUN_MAX_BYTES];
    size_t size = 0;
    struct zset_reader reader;
    zset_read_from(&reader, *object, 0, ZSET_ASCENDING);
    for (size_t i = 0; i < pages->count; i++) {
        struct zset_record record = {.page = NO_PAGE};
        record.member = zset_next(&reader, &record.score);
        record.hash = packed_hash(record.member);
        size = zset_run_insert(bytes, size, i, &record);
    }
    memcpy(object_make_inline(memory, object, size), bytes, size);
    while (!pages_free_some(pages, SIZE_MAX)) {
    }
}

/* Redis's small sets lose the sign of a zero. */
static struct zset_record packed_record(struct slice member, double score, uint32_t hash) {
    return (struct zset_record){member, score == 0 ? 0 : score, hash, NO_PAGE};
}

static void put_in_packed(struct memory *memory, struct object **object, const struct zset_place *place, double score) {
    bool may_be_timed = place->found && UNLIKELY(object_has_timed_members(*object));
    int64_t deadline_ms = may_be_timed ? packed_timers_get(*object, place->index) : NO_DEADLINE;
    if (place->found)
        packed_cut(memory, object, place->index, 1);
    struct zset_record record = packed_record(place->member, score, place->hash);
    struct zset_run run = packed_run(*object);
    if (run.count < LISTPACK_MAX_COUNT && record.member.length <= ZSET_INLINE_MAX_BYTES &&
        zset_run_size_with(run.size, &record) <= ZSET_RUN_MAX_BYTES) {
        size_t index = packed_insert(memory, object, &record);
        if (UNLIKELY(deadline_ms != NO_DEADLINE))
            packed_timers_set(memory, object, index, deadline_ms);
    } else {
        move_to_pages(memory, object);
        struct pages *pages = object_external(*object);
        add_to_pages(pages, place->member, score);
        time_in_pages(pages, place->member, deadline_ms);
        object_set_variant(*object, member_timers_of(pages)->count);
    }
}

void zset_put(struct memory *memory, struct object **object, const struct zset_place *place, double score) {
    if (!object_is_external(*object))
        put_in_packed(memory, object, place, score);
    else if (place->found)
        zset_paged_rescore(object_external(*object), place, score);
    else
        zset_paged_add(object_external(*object), place->member, place->hash, score);
}

void zset_remove(struct memory *memory, struct object **object, const struct zset_place *place) {
    CHECK(place->found);
    if (object_is_external(*object)) {
        zset_paged_remove(object_external(*object), place);
        repack_if_small(memory, object);
    } else {
        packed_cut(memory, object, place->index, 1);
    }
}

void zset_remove_range(struct memory *memory, struct object **object, size_t first, size_t count) {
    CHECK(first + count <= zset_count(*object));
    if (object_is_external(*object)) {
        zset_paged_remove_range(object_external(*object), first, count);
        repack_if_small(memory, object);
    } else {
        packed_cut(memory, object, first, count);
    }
}

/* Names what Redis would use for these members, however they are stored here. */
static const char *encoding(const struct object *object) {
    size_t count = zset_count(object);
    if (count > LISTPACK_MAX_COUNT)
        return "skiplist";
    struct zset_reader reader;
    zset_read_from(&reader, object, 0, ZSET_ASCENDING);
    for (double score; count > 0; count--) {
        if (zset_next(&reader, &score).length > LISTPACK_MAX_MEMBER_BYTES)
            return "skiplist";
    }
    return "listpack";
}

static uint64_t walk(const struct object *object, uint64_t cursor, size_t limit, element_visitor *visit,
                     void *context) {
    size_t count = zset_count(object);
    if (cursor >= count)
        return 0;
    size_t end = cursor + MIN(MAX(limit, 1), count - cursor);
    struct zset_reader reader;
    zset_read_from(&reader, object, cursor, ZSET_ASCENDING);
    for (struct element element = {.deadline_ms = NO_DEADLINE}; cursor < end; cursor++) {
        element.member = zset_next(&reader, &element.score);
        visit(context, &element);
    }
    return end == count ? 0 : end;
}

uint64_t zset_scan(const struct object *object, uint64_t cursor, size_t limit, element_visitor *visit, void *context) {
    if (zset_count(object) <= LISTPACK_MAX_COUNT)
        return walk(object, 0, SIZE_MAX, visit, context);
    return zset_paged_scan(object_external(object), cursor, limit, visit, context);
}

static bool add(struct memory *memory, struct object **object, const struct element *element) {
    struct zset_place place;
    if (zset_find(*object, element->member, &place))
        return false;
    zset_put(memory, object, &place, element->score);
    return true;
}

static bool precedes(const struct element *a, const struct element *b) {
    return a->score < b->score || (a->score == b->score && slice_compare(a->member, b->member) < 0);
}

/* False, with no change, unless the elements are in order, differ and fit. */
static bool fill_packed(struct memory *memory, struct object **object, const struct element *elements, size_t count) {
    struct zset_record records[LISTPACK_MAX_COUNT];
    if (!count || count > COUNT_OF(records))
        return false;
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct element *element = &elements[i];
        if (element->member.length > ZSET_INLINE_MAX_BYTES || (i && !precedes(element - 1, element)))
            return false;
        records[i] = packed_record(element->member, element->score, packed_hash(element->member));
        size = zset_run_size_with(size, &records[i]);
    }
    if (size > ZSET_RUN_MAX_BYTES || !collection_members_differ(elements, count))
        return false;
    zset_run_write((uint8_t *)object_splice(memory, object, 0, 0, size), records, count);
    return true;
}

static bool add_all(struct memory *memory, struct object **object, const struct element *elements, size_t count) {
    bool is_new = !object_value(*object).length;
    if (is_new && count > LISTPACK_MAX_COUNT)
        move_to_pages(memory, object);
    else if (is_new && fill_packed(memory, object, elements, count))
        return true;
    return collection_add_each(memory, object, elements, count, zset_paged_prefetch);
}

static const struct collection_type collection = {
    .has_scores = true, .count = zset_count, .walk = walk, .add = add, .add_all = add_all};

const struct value_type zset_type = {"zset", &page_storage, encoding, &collection};
