#include "types/members/members.h"

#include "types/dictionary/dictionary.h"
#include "types/dictionary/table.h"
#include "types/members/packed_timers.h"
#include "types/members/timers.h"
#include "types/zset/paged.h"
#include "types/zset/root.h"

enum {
    /* More than one step of expiry removes, so that no step empties a collection unawares. */
    COUNTED_EXACTLY_MAX = 128
};

static bool is_sorted(const struct object *object) {
    return object_type(object) == TYPE_ZSET;
}

static uint64_t hash_of(const struct object *object, struct slice member) {
    const struct pages *pages = object_external(object);
    return hashing_of(member, is_sorted(object) ? zset_root(pages)->seed : dictionary_root(pages)->seed);
}

static size_t packed_index(const struct object *object, struct slice member) {
    struct zset_place place;
    if (!is_sorted(object))
        return dictionary_packed_index(object, member);
    CHECK(zset_find(object, member, &place));
    return zset_rank(object, &place);
}

int64_t members_deadline(const struct object *object, struct slice member) {
    if (!object_has_timed_members(object))
        return NO_DEADLINE;
    return object_is_external(object) ? member_timers_get(object_external(object), hash_of(object, member))
                                      : packed_timers_get(object, packed_index(object, member));
}

bool members_find(const struct object *object, struct slice member, struct element *element) {
    struct zset_place place = {0};
    if (is_sorted(object) ? !zset_find(object, member, &place) : !dictionary_find(object, member, element))
        return false;
    *element = (struct element){member, SLICE(""), members_deadline(object, member), place.score};
    return true;
}

void members_set_deadline(struct memory *memory, struct object **object, struct slice member, int64_t deadline_ms) {
    if (deadline_ms == NO_DEADLINE && !object_has_timed_members(*object))
        return;
    if (!object_is_external(*object)) {
        packed_timers_set(memory, object, packed_index(*object, member), deadline_ms);
        return;
    }
    struct pages *pages = object_external(*object);
    member_timers_set(pages, hash_of(*object, member), deadline_ms);
    object_set_variant(*object, member_timers_of(pages)->count);
}

void members_remove(struct memory *memory, struct object **object, struct slice member) {
    struct zset_place place;
    if (!is_sorted(*object))
        dictionary_remove(memory, object, member);
    else if (zset_find(*object, member, &place))
        zset_remove(memory, object, &place);
}

bool members_add(struct memory *memory, struct object **object, const struct element *element) {
    if (!collection_type_of(*object)->add(memory, object, element))
        return false;
    members_set_deadline(memory, object, element->member, element->deadline_ms);
    return true;
}

int64_t members_earliest_deadline(const struct object *object) {
    return object_is_external(object) ? member_timers_earliest(object_external(object))
                                      : packed_timers_at(object, 0).deadline_ms;
}

size_t members_count_due(const struct object *object, int64_t now_ms, size_t limit) {
    if (object_is_external(object))
        return member_timers_count_before(object_external(object), now_ms, limit);
    size_t due = 0, count = packed_timers_count(object);
    while (due < count && packed_timers_at(object, due).deadline_ms < now_ms)
        due++;
    return due;
}

bool members_are_all_due(const struct object *object, int64_t now_ms) {
    if (!object_is_external(object)) {
        size_t count = collection_type_of(object)->count(object);
        return packed_timers_count(object) == count && packed_timers_at(object, count - 1).deadline_ms < now_ms;
    }
    const struct pages *pages = object_external(object);
    const struct member_timers *timers = member_timers_of(pages);
    return timers->count == pages->count &&
           (timers->latest_ms < now_ms ||
            (pages->count <= COUNTED_EXACTLY_MAX && members_count_due(object, now_ms, SIZE_MAX) == pages->count));
}

bool members_check_all_due(struct object *object, int64_t now_ms) {
    if (!object_is_external(object))
        return members_are_all_due(object, now_ms);
    struct pages *pages = object_external(object);
    if (members_count_due(object, now_ms, SIZE_MAX) < pages->count)
        return false;
    member_timers_of(pages)->latest_ms = now_ms - 1;
    return true;
}

struct hash_search {
    const struct object *object;
    uint64_t hash;
    struct element found;
};

static void match_hash(void *context, const struct element *element) {
    struct hash_search *search = context;
    if (hash_of(search->object, element->member) == search->hash)
        search->found = *element;
}

static struct element earliest_in_pages(const struct object *object) {
    const struct pages *pages = object_external(object);
    struct hash_search search = {.object = object, .hash = member_timers_earliest_hash(pages)};
    if (is_sorted(object))
        zset_paged_scan(pages, (uint32_t)search.hash, 1, match_hash, &search);
    else
        dictionary_table_visit_tagged(pages, search.hash, match_hash, &search);
    /* Of two members with the same 64 bits of hash, the first to be removed takes the timer along. */
    CHECK(search.found.member.data);
    search.found.deadline_ms = member_timers_earliest(pages);
    return search.found;
}

static struct element earliest_in_pack(const struct object *object, char digits[NUMBER_INTEGER_SIZE]) {
    struct packed_timer timer = packed_timers_at(object, 0);
    struct element element = {.value = SLICE(""), .deadline_ms = timer.deadline_ms};
    if (is_sorted(object)) {
        struct zset_reader reader;
        zset_read_from(&reader, object, timer.index, ZSET_ASCENDING);
        element.member = zset_next(&reader, &element.score);
    } else {
        element.member = dictionary_packed_member(object, timer.index, digits);
    }
    return element;
}

void members_remove_earliest(struct memory *memory, struct object **object, element_visitor *visit, void *context) {
    char digits[NUMBER_INTEGER_SIZE];
    struct element element =
        object_is_external(*object) ? earliest_in_pages(*object) : earliest_in_pack(*object, digits);
    visit(context, &element);
    members_remove(memory, object, element.member);
}
