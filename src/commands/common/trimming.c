#include "commands/common/trimming.h"

#include "keyspace/room.h"
#include "types/collection.h"
#include "types/members/members.h"
#include "types/value.h"

enum {
    /* Copying pays when this many go for each that stays. A list drops its elements by the page. */
    ZSET_RATIO = 16,
    LIST_RATIO = 256,
    BYTES_RATIO = 4,
    ELEMENT_OVERHEAD_BYTES = 32,
};

struct trimmed_copy {
    struct memory *memory;
    struct object **object;
    const struct object *old;
};

static void measure_element(void *context, const struct element *element) {
    *(size_t *)context += element->member.length + ELEMENT_OVERHEAD_BYTES;
}

static void copy_element(void *context, const struct element *element) {
    const struct trimmed_copy *copy = context;
    collection_type_of(*copy->object)->add(copy->memory, copy->object, element);
    if (object_has_timed_members(copy->old))
        members_set_deadline(copy->memory, copy->object, element->member, members_deadline(copy->old, element->member));
}

static void walk_kept(const struct object *object, const struct ranks *kept, size_t count, element_visitor *visit,
                      void *context) {
    for (size_t i = 0; i < count; i++) {
        if (kept[i].count > 0)
            collection_type_of(object)->walk(object, kept[i].first, kept[i].count, visit, context);
    }
}

static bool copying_pays(const struct call *call, const struct object *object, const struct ranks *kept, size_t count,
                         size_t kept_count) {
    size_t ratio = object_type(object) == TYPE_LIST ? LIST_RATIO : ZSET_RATIO, bytes = 0;
    if (!object_is_external(object) || kept_count * ratio > collection_type_of(object)->count(object))
        return false;
    walk_kept(object, kept, count, measure_element, &bytes);
    return bytes <= value_bytes(call->memory, object) / BYTES_RATIO &&
           bytes <= MAX(room_free_bytes(call->keyspace), MEMORY_PAGE_BYTES);
}

bool trimming_keep_few(struct call *call, struct entry *entry, const struct ranks *kept, size_t count,
                       enum change_class class, const char *event) {
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++)
        kept_count += kept[i].count;
    if (kept_count == 0) {
        keyspace_delete(call->keyspace, entry);
        call_changed(call, class, event, entry->key);
        call_changed(call, CHANGE_GENERIC, "del", entry->key);
        return true;
    }
    if (!copying_pays(call, entry->object, kept, count, kept_count))
        return false;
    keyspace_edit(call->keyspace, entry, object_type(entry->object));
    struct object *old = object_duplicate(call->memory, MEMORY_OBJECT, entry->object, SLICE(""));
    object_make_inline(call->memory, &entry->object, 0);
    walk_kept(old, kept, count, copy_element, &(struct trimmed_copy){call->memory, &entry->object, old});
    call_commit(call, entry, class, event);
    keyspace_discard(call->keyspace, old);
    return true;
}
