#include "types/value.h"

#include "types/dictionary/hash_expiry.h"
#include "types/pages.h"
#include "types/type.h"

const char *value_type_name(enum object_type type) {
    return value_types[type]->name;
}

const char *value_encoding(const struct object *object) {
    return value_type_of(object)->encoding(object);
}

size_t value_bytes(const struct memory *memory, const struct object *object) {
    size_t bytes = memory_block_size(memory, object);
    if (LIKELY(!object_is_external(object)))
        return bytes;
    return bytes + value_type_of(object)->storage->bytes(memory, object_external(object));
}

size_t value_unshared_bytes(const struct object *view) {
    return object_is_external(view) ? value_type_of(view)->storage->unshared_bytes(object_external(view)) : 0;
}

struct pages *value_pages(const struct object *object) {
    return object_is_external(object) && value_type_of(object)->storage == &page_storage ? object_external(object)
                                                                                         : NULL;
}

bool value_is_empty(const struct object *object) {
    if (!value_type_of(object)->collection)
        return false;
    if (object_is_external(object))
        return ((const struct pages *)object_external(object))->count == 0;
    return object_value(object).length == 0;
}

int64_t value_next_deadline(const struct object *object) {
    int64_t deadline_ms = object_deadline(object);
    if (LIKELY(!object_has_timed_fields(object)))
        return deadline_ms;
    int64_t field_deadline_ms = hash_earliest_deadline(object);
    return MIN(deadline_ms, field_deadline_ms);
}

static struct object *duplicate(struct memory *memory, const struct object *object, struct slice key, bool as_view) {
    struct object *copy = object_duplicate(memory, as_view ? MEMORY_FIXED : MEMORY_OBJECT, object, key);
    if (!object_is_external(object))
        return copy;
    const struct value_storage *storage = value_type_of(object)->storage;
    void *target = (as_view ? storage->freeze : storage->copy)(object_external(object));
    memcpy(object_writable_value(copy), &target, sizeof target);
    return copy;
}

struct object *value_copy(struct memory *memory, const struct object *object, struct slice key) {
    struct object *copy = duplicate(memory, object, key, false);
    copy->use = 0;
    return copy;
}

struct object *value_copy_with(struct memory *memory, const struct object *object, struct slice key,
                               struct pages *copy) {
    struct object *made = object_duplicate(memory, MEMORY_OBJECT, object, key);
    made->use = 0;
    memcpy(object_writable_value(made), &(void *){copy}, sizeof(void *));
    return made;
}

struct object *value_freeze(struct memory *memory, const struct object *object) {
    return duplicate(memory, object, object_key(object), true);
}

struct object *value_rename(struct memory *memory, struct object *object, struct slice key) {
    struct object *renamed = object_duplicate(memory, MEMORY_OBJECT, object, key);
    memory_free(memory, object);
    return renamed;
}

struct pages *value_release(struct memory *memory, struct object *object) {
    struct pages *pages = NULL;
    if (UNLIKELY(object_is_external(object)))
        pages = value_type_of(object)->storage->release(memory, object_external(object));
    memory_free(memory, object);
    return pages;
}
