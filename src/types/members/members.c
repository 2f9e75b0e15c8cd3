#include "types/members/members.h"

#include "types/dictionary/dictionary.h"
#include "types/dictionary/table.h"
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

int64_t members_deadline(const struct object *object, struct slice member) {
    return object_has_timed_members(object) ? member_timers_get(object_external(object), hash_of(object, member))
                                            : NO_DEADLINE;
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
    if (!object_is_external(*object))
        (is_sorted(*object) ? zset_move_to_pages : dictionary_move_to_table)(memory, object);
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
    return member_timers_earliest(object_external(object));
}

size_t members_count_due(const struct object *object, int64_t now_ms, size_t limit) {
    return member_timers_count_before(object_external(object), now_ms, limit);
}

bool members_are_all_due(const struct object *object, int64_t now_ms) {
    const struct pages *pages = object_external(object);
    const struct member_timers *timers = member_timers_of(pages);
    return timers->count == pages->count &&
           (timers->latest_ms < now_ms ||
            (pages->count <= COUNTED_EXACTLY_MAX && members_count_due(object, now_ms, SIZE_MAX) == pages->count));
}

bool members_check_all_due(struct object *object, int64_t now_ms) {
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

void members_remove_earliest(struct memory *memory, struct object **object, element_visitor *visit, void *context) {
    struct pages *pages = object_external(*object);
    struct hash_search search = {.object = *object, .hash = member_timers_earliest_hash(pages)};
    if (is_sorted(*object))
        zset_paged_scan(pages, (uint32_t)search.hash, 1, match_hash, &search);
    else
        dictionary_table_visit_tagged(pages, search.hash, match_hash, &search);
    /* Of two members with the same 64 bits of hash, the first to be removed takes the timer along. */
    CHECK(search.found.member.data);
    search.found.deadline_ms = member_timers_earliest(pages);
    visit(context, &search.found);
    members_remove(memory, object, search.found.member);
}
