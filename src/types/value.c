#include "types/value.h"

#include "base/number.h"
#include "types/collection.h"
#include "types/dictionary/hash_expiry.h"
#include "types/pages.h"
#include "types/string/string_value.h"

enum {
    EMBSTR_MAX_BYTES = 44
};

const char *value_type_name(enum object_type type) {
    static const char *const names[TYPE_COUNT] = {
        [TYPE_STRING] = "string", [TYPE_LIST] = "list", [TYPE_SET] = "set", [TYPE_ZSET] = "zset", [TYPE_HASH] = "hash"};
    return names[type];
}

const char *value_encoding(const struct object *object) {
    if (object_type(object) != TYPE_STRING)
        return collection_type_of(object)->encoding(object);
    struct slice value = string_value(object);
    int64_t number;
    if (object->flags & OBJECT_VARIANT || value.length > EMBSTR_MAX_BYTES)
        return "raw";
    return number_parse_integer(value, &number) ? "int" : "embstr";
}

size_t value_bytes(const struct memory *memory, const struct object *object) {
    size_t bytes = memory_block_size(memory, object);
    if (LIKELY(!object_is_external(object)))
        return bytes;
    void *target = object_external(object);
    return bytes + (object_type(object) == TYPE_STRING ? memory_block_size(memory, target) : pages_bytes(target));
}

bool value_is_empty(const struct object *object) {
    if (object_type(object) == TYPE_STRING)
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
    void *target = object_external(object);
    if (object_type(object) == TYPE_STRING)
        ((struct blob *)target)->references++;
    else
        target = as_view ? pages_freeze(target) : pages_copy(target);
    memcpy(object_writable_value(copy), &target, sizeof target);
    return copy;
}

struct object *value_copy(struct memory *memory, const struct object *object, struct slice key) {
    struct object *copy = duplicate(memory, object, key, false);
    copy->use = 0;
    return copy;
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
    if (UNLIKELY(object_is_external(object))) {
        if (object_type(object) == TYPE_STRING)
            blob_release(memory, object_external(object));
        else
            pages = object_external(object);
    }
    memory_free(memory, object);
    return pages;
}
