/*
 * Two scans go through the table in the order of hashes. A key that is about to change, in the part that the second has
 * yet to reach, is settled: it is noted with whether it existed at the cut, and both scans pass over it from then on.
 * The first few matches are settled by the first scan, so that a pattern that matches little needs no second.
 */
#include "keyspace/listing.h"

#include "base/glob.h"
#include "keyspace/expiry/expiry.h"
#include "keyspace/state.h"
#include "types/dictionary/table.h"

enum {
    WORK_PER_STEP = 256,
    BYTES_PER_WORK = 64,
    FIRST_MATCHES_BYTES = 32 * KIB
};

struct listing {
    struct listing *next; /* of the same table */
    struct keyspace *keyspace;
    struct table *table; /* NULL once nothing in it matters */
    int64_t due_before_ms;
    uint64_t last_drop;
    uint64_t count;
    uint64_t counted_order, visited_order; /* how far each scan has got */
    struct pages *settled;                 /* a hash's table; the value is empty for a key that did not exist */
    uint64_t settled_cursor;
    size_t work;
    bool settles_matches;
    name_visitor *visit;
    void *context;
    const struct slice *patterns;
    size_t pattern_count;
};

struct listing *listing_open(struct keyspace *keyspace, uint32_t db, const struct slice *patterns, size_t count) {
    struct listing *listing = memory_allocate(keyspace->memory, MEMORY_FIXED, sizeof *listing);
    struct table *table = keyspace->tables[db];
    *listing = (struct listing){.next = table ? table->listings : NULL,
                                .keyspace = keyspace,
                                .table = table,
                                .due_before_ms = keyspace->time.due_before_ms,
                                .last_drop = keyspace->drops.last_number,
                                .settles_matches = true,
                                .patterns = patterns,
                                .pattern_count = count};
    if (table)
        table->listings = listing;
    return listing;
}

static void leave_table(struct listing *listing) {
    if (!listing->table)
        return;
    struct listing **link = &listing->table->listings;
    while (*link != listing)
        link = &(*link)->next;
    *link = listing->next;
    listing->table = NULL;
}

void listings_end(struct table *table) {
    while (table->listings)
        leave_table(table->listings);
}

void listing_close(struct listing *listing) {
    leave_table(listing);
    if (listing->settled)
        keyspace_discard_pages(listing->keyspace, listing->settled);
    memory_free(listing->keyspace->memory, listing);
}

static bool matches(const struct listing *listing, struct slice name) {
    if (!glob_match(listing->patterns[0], name, false))
        return false;
    for (size_t i = 1; i < listing->pattern_count; i++) {
        if (glob_match(listing->patterns[i], name, false))
            return true;
    }
    return listing->pattern_count == 1;
}

static bool is_open_match(const struct listing *listing, struct slice name) {
    return matches(listing, name) &&
           !(listing->settled && dictionary_table_find(listing->settled, name, &(struct element){0}));
}

static void settle(struct listing *listing, struct slice name, bool existed) {
    if (!listing->settled)
        listing->settled = directory_create(listing->keyspace->memory, true);
    struct element element = {.member = name, .value = {"1", existed}, .deadline_ms = NO_DEADLINE};
    dictionary_table_put(listing->settled, &element, false);
}

static bool was_live(const struct listing *listing, const struct object *object) {
    return !expiry_is_dead_at(object, listing->due_before_ms) &&
           !drops_covered_at(listing->keyspace, listing->table, object_key(object), listing->last_drop);
}

void listings_note_change(struct table *table, const struct object *object, bool is_new) {
    struct slice name = object_key(object);
    uint64_t order = table_order(table, table_hash(table, name));
    for (struct listing *listing = table->listings; listing; listing = listing->next) {
        if (order < listing->visited_order || !is_open_match(listing, name))
            continue;
        bool existed = !is_new && was_live(listing, object);
        settle(listing, name, existed);
        listing->count += existed && order >= listing->counted_order;
    }
}

static bool is_wanted(struct listing *listing, const struct object *object) {
    listing->work += listing->pattern_count + object_key(object).length / BYTES_PER_WORK;
    return is_open_match(listing, object_key(object)) && was_live(listing, object);
}

static void count_key(void *context, struct object *object) {
    struct listing *listing = context;
    if (!is_wanted(listing, object))
        return;
    listing->count++;
    if (listing->settles_matches)
        settle(listing, object_key(object), true);
}

static void visit_key(void *context, struct object *object) {
    struct listing *listing = context;
    if (is_wanted(listing, object))
        listing->visit(listing->context, object_key(object));
}

static void scan_some(struct listing *listing, uint64_t *order, table_visitor *visit) {
    for (listing->work = 0; listing->table && *order < PLACE_END && listing->work < WORK_PER_STEP; listing->work++) {
        uint64_t next = table_scan(listing->table, MAX(*order, listing->table->dismantled_place), visit, listing);
        *order = next ? next : PLACE_END;
    }
}

bool listing_count_some(struct listing *listing) {
    scan_some(listing, &listing->counted_order, count_key);
    if (listing->settles_matches) {
        listing->visited_order = listing->counted_order;
        listing->settles_matches = listing_bytes(listing) < FIRST_MATCHES_BYTES;
    }
    return listing->table && listing->counted_order < PLACE_END;
}

static void visit_settled(void *context, const struct element *element) {
    const struct listing *listing = context;
    if (element->value.length)
        listing->visit(listing->context, element->member);
}

bool listing_visit_some(struct listing *listing, name_visitor *visit, void *context) {
    listing->visit = visit;
    listing->context = context;
    if (listing->table && listing->visited_order < PLACE_END) {
        scan_some(listing, &listing->visited_order, visit_key);
        return true;
    }
    leave_table(listing);
    if (listing->settled)
        listing->settled_cursor =
            dictionary_table_walk(listing->settled, listing->settled_cursor, WORK_PER_STEP, visit_settled, listing);
    return listing->settled_cursor;
}

uint64_t listing_count(const struct listing *listing) {
    return listing->count;
}

size_t listing_bytes(const struct listing *listing) {
    return listing->settled ? pages_bytes(listing->settled) : 0;
}
