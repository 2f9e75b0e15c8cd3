#include "types/dictionary/hash_expiry.h"

#include "types/dictionary/dictionary.h"
#include "types/dictionary/directory.h"
#include "types/dictionary/pack.h"
#include "types/members/members.h"

int64_t hash_earliest_deadline(const struct object *object) {
    if (!object_has_timed_fields(object))
        return NO_DEADLINE;
    if (object_has_timed_members(object))
        return members_earliest_deadline(object);
    if (object_is_external(object))
        return dictionary_root(object_external(object))->deadlines.first.deadline_ms;
    return dictionary_pack_earliest_deadline(object);
}

static size_t due_count(const struct object *object, int64_t now_ms) {
    if (object_is_external(object)) {
        const struct pages *pages = object_external(object);
        return deadline_tree_count_before(pages, &dictionary_root(pages)->deadlines, now_ms);
    }
    size_t due = 0;
    for (size_t offset = dictionary_pack_start(object), end = object_value(object).length; offset < end;) {
        struct record record = dictionary_pack_record(object, offset);
        due += record.element.deadline_ms < now_ms;
        offset += record.size;
    }
    return due;
}

size_t hash_live_count(const struct object *object, int64_t now_ms) {
    if (UNLIKELY(object_has_timed_members(object)))
        return members_are_all_due(object, now_ms) ? 0 : collection_type_of(object)->count(object);
    return dictionary_count(object) - (hash_earliest_deadline(object) < now_ms ? due_count(object, now_ms) : 0);
}

size_t hash_expire_fields(struct memory *memory, struct object **object, int64_t now_ms, size_t limit,
                          element_visitor *visit, void *context) {
    size_t removed = 0;
    for (; removed < limit && hash_earliest_deadline(*object) < now_ms; removed++)
        (object_has_timed_members(*object) ? members_remove_earliest : dictionary_remove_earliest)(memory, object,
                                                                                                   visit, context);
    return removed;
}
