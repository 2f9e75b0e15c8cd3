#include "types/dictionary/table.h"

#include "base/cache_line.h"
#include "types/members/timers.h"

enum {
    SPILL_OVER_BYTES = 256,
    CACHE_LINE_BYTES = 64,
    INDEX_CACHE_LINES = 6 /* the header, tags and offsets of a leaf that is three quarters full */
};

_Static_assert(LEAF_MAX_COUNT *(SPILL_OVER_BYTES + 12) <= UINT16_MAX, "a leaf's offsets reach all its records");

_Static_assert(sizeof(struct dictionary_root) <= MEMBER_TIMERS_AT, "a set's timers fit behind its root");

#define POSITION_END (UINT64_C(1) << POSITION_BITS)

/* A search among the records of one leaf that have a hash's tag. */
struct probe {
    uint64_t hash;
    uint32_t page;
    const struct dictionary_leaf *leaf;
    size_t index; /* of `record`, once one is found */
    struct record record;
};

static inline void probe_start(struct probe *probe, const struct pages *pages, uint64_t hash) {
    probe->hash = hash;
    probe->page = directory_leaf(pages, directory_position(hash));
    probe->leaf = pages_read(pages, probe->page);
    probe->index = SIZE_MAX;
    /* The tags and offsets are fetched together with the header that says where they are. */
    for (size_t line = 1; line < INDEX_CACHE_LINES; line++)
        cache_line_load((const char *)probe->leaf + line * CACHE_LINE_BYTES);
}

static inline bool probe_next(struct probe *probe, const struct pages *pages) {
    const struct dictionary_leaf *leaf = probe->leaf;
    size_t from = probe->index + 1;
    const uint8_t *tag = memchr(leaf->tags + from, (uint8_t)probe->hash, leaf->count - from);
    if (!tag)
        return false;
    probe->index = (size_t)(tag - leaf->tags);
    probe->record = directory_record(pages, leaf, probe->index);
    return true;
}

static inline bool probe_for(struct probe *probe, const struct pages *pages, struct slice member) {
    probe_start(probe, pages, hashing_of(member, dictionary_root(pages)->seed));
    while (probe_next(probe, pages)) {
        if (slice_equal(probe->record.element.member, member))
            return true;
    }
    return false;
}

/* A probe reads the leaf's index, then each record with its tag; an insertion then writes after the last record. */
void dictionary_table_prefetch(const struct pages *pages, const struct element *elements, size_t count) {
    struct probe probes[COLLECTION_PREFETCH_MAX];
    for (size_t i = 0; i < count; i++)
        probes[i].hash = hashing_of(elements[i].member, dictionary_root(pages)->seed);
    for (size_t i = 0; i < count; i++) {
        probe_start(&probes[i], pages, probes[i].hash);
        cache_line_load(probes[i].leaf);
    }
    for (size_t i = 0; i < count; i++) {
        const struct dictionary_leaf *leaf = probes[i].leaf;
        const uint8_t *tag = memchr(leaf->tags, (uint8_t)probes[i].hash, leaf->count);
        if (tag)
            cache_line_load(leaf_record(leaf, (size_t)(tag - leaf->tags)));
        cache_line_load(leaf_records(leaf) + leaf->record_bytes);
    }
}

bool dictionary_table_find(const struct pages *pages, struct slice member, struct element *element) {
    struct probe probe;
    if (!probe_for(&probe, pages, member))
        return false;
    *element = probe.record.element;
    return true;
}

static void note_deadline(struct pages *pages, uint64_t hash, int64_t old_ms, int64_t new_ms) {
    if (LIKELY(old_ms == new_ms))
        return;
    struct deadline_tree *tree = &dictionary_root(pages)->deadlines;
    if (new_ms != NO_DEADLINE)
        deadline_tree_add(pages, tree, (struct field_timer){new_ms, hash});
    if (old_ms != NO_DEADLINE)
        deadline_tree_remove(pages, tree, (struct field_timer){old_ms, hash});
}

/* Long strings are written to a page of their own on the way. */
static inline struct record prepare_record(struct pages *pages, const struct element *element, uint64_t hash) {
    bool has_values = dictionary_root(pages)->has_values;
    size_t bytes = element->member.length + (has_values ? element->value.length : 0);
    if (LIKELY(bytes <= SPILL_OVER_BYTES))
        return record_of(element, has_values, (struct spill){0});
    struct record record = record_of(element, has_values, (struct spill){hash, pages_add(pages, bytes)});
    record_write_strings(pages_write(pages, record.spill.page), &record.element);
    return record;
}

bool dictionary_table_put(struct pages *pages, const struct element *element, bool replaces) {
    struct probe probe;
    bool is_new = !probe_for(&probe, pages, element->member);
    if (!is_new && !replaces)
        return false;
    if (!is_new && probe.record.spill.page)
        pages_remove(pages, probe.record.spill.page);
    struct record record = prepare_record(pages, element, probe.hash);
    uint8_t *to = is_new ? dictionary_leaf_append(pages, probe.page, (uint8_t)probe.hash, record.size)
                         : dictionary_leaf_resize_record(pages, probe.page, probe.index, record.size);
    record_write(to, &record, dictionary_root(pages)->has_values);
    pages->count += is_new;
    note_deadline(pages, probe.hash, is_new ? NO_DEADLINE : probe.record.element.deadline_ms,
                  record.element.deadline_ms);
    if (is_new || record.size > probe.record.size)
        directory_split_if_full(pages, directory_position(probe.hash));
    return is_new;
}

void dictionary_table_set_deadline(struct pages *pages, struct slice member, int64_t deadline_ms) {
    struct probe probe;
    CHECK(probe_for(&probe, pages, member));
    int64_t old_ms = probe.record.element.deadline_ms;
    size_t size = probe.record.size - record_deadline_size(old_ms) + record_deadline_size(deadline_ms);
    record_write_deadline(dictionary_leaf_resize_record(pages, probe.page, probe.index, size), size, deadline_ms);
    note_deadline(pages, probe.hash, old_ms, deadline_ms);
    directory_split_if_full(pages, directory_position(probe.hash));
}

static void remove_found(struct pages *pages, const struct probe *probe) {
    if (UNLIKELY(member_timers_of(pages)->count))
        member_timers_set(pages, probe->hash, NO_DEADLINE);
    if (probe->record.spill.page)
        pages_remove(pages, probe->record.spill.page);
    dictionary_leaf_remove(pages, probe->page, probe->index);
    pages->count--;
    note_deadline(pages, probe->hash, probe->record.element.deadline_ms, NO_DEADLINE);
    directory_merge_if_sparse(pages, directory_position(probe->hash));
}

bool dictionary_table_remove(struct pages *pages, struct slice member) {
    struct probe probe;
    if (!probe_for(&probe, pages, member))
        return false;
    remove_found(pages, &probe);
    return true;
}

void dictionary_table_remove_earliest(struct pages *pages, element_visitor *visit, void *context) {
    struct field_timer timer = dictionary_root(pages)->deadlines.first;
    struct probe probe;
    probe_start(&probe, pages, timer.hash);
    do {
        CHECK(probe_next(&probe, pages));
    } while (probe.record.element.deadline_ms != timer.deadline_ms ||
             directory_record_hash(pages, &probe.record) != timer.hash);
    visit(context, &probe.record.element);
    remove_found(pages, &probe);
}

void dictionary_table_visit_tagged(const struct pages *pages, uint64_t hash, element_visitor *visit, void *context) {
    struct probe probe;
    for (probe_start(&probe, pages, hash); probe_next(&probe, pages);)
        visit(context, &probe.record.element);
}

static void visit_whole_leaf(const struct pages *pages, const struct dictionary_leaf *leaf, element_visitor *visit,
                             void *context) {
    for (size_t i = 0; i < leaf->count; i++) {
        struct record record = directory_record(pages, leaf, i);
        visit(context, &record.element);
    }
}

/* Visits the leaf's records from one position up to another, and returns how many. */
static size_t visit_between(const struct pages *pages, const struct dictionary_leaf *leaf, uint64_t from, uint64_t to,
                            element_visitor *visit, void *context) {
    size_t visited = 0;
    for (size_t i = 0; i < leaf->count; i++) {
        struct record record = directory_record(pages, leaf, i);
        uint64_t position = directory_position(directory_record_hash(pages, &record));
        if (position >= from && position < to) {
            visit(context, &record.element);
            visited++;
        }
    }
    return visited;
}

uint64_t dictionary_table_walk(const struct pages *pages, uint64_t cursor, size_t limit, element_visitor *visit,
                               void *context) {
    limit = MAX(limit, 1);
    for (size_t visited = 0; cursor < POSITION_END && visited < limit;) {
        const struct dictionary_leaf *leaf = pages_read(pages, directory_leaf(pages, cursor));
        uint64_t span = POSITION_END >> leaf->depth, end = (cursor | (span - 1)) + 1;
        if (leaf->count > limit - visited) {
            /* The share of the leaf's positions in which all of `limit` is expected: one pass is then mostly enough. */
            uint64_t share = span * MIN(limit, leaf->count) / leaf->count + 1;
            if (visited > limit / 2)
                break;
            end = MIN(end, cursor + share);
        }
        if (end - cursor == span) {
            visit_whole_leaf(pages, leaf, visit, context);
            visited += leaf->count;
        } else {
            visited += visit_between(pages, leaf, cursor, end, visit, context);
        }
        cursor = end;
    }
    return cursor < POSITION_END ? cursor : 0;
}

struct record_place dictionary_table_pick(const struct pages *pages, struct random *random) {
    CHECK(pages->count > 0);
    /* Draws among all the places that the leaves could have, until it meets one that is taken. */
    for (;;) {
        uint32_t page = directory_leaves(pages)[random_below(random, dictionary_root(pages)->leaf_count)];
        uint32_t index = (uint32_t)random_below(random, MIN(pages->count, LEAF_MAX_COUNT));
        if (index < ((const struct dictionary_leaf *)pages_read(pages, page))->count)
            return (struct record_place){page, index};
    }
}
