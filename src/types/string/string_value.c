#include "types/string/string_value.h"

struct object *string_create(struct memory *memory, struct slice key, struct slice value, int64_t deadline_ms) {
    if (UNLIKELY(value.length >= BLOB_MIN_BYTES)) {
        struct object *object = object_create(memory, TYPE_STRING, key, sizeof(struct blob *), deadline_ms);
        object_make_external(memory, &object, blob_from(memory, value));
        return object;
    }
    struct object *object = object_create(memory, TYPE_STRING, key, value.length, deadline_ms);
    memcpy(object_writable_value(object), value.data, value.length);
    return object;
}

char *string_resize(struct memory *memory, struct object **object, size_t length) {
    struct slice old = string_value(*object);
    size_t kept = MIN(old.length, length);
    char *bytes;
    if (object_is_external(*object) || length >= BLOB_MIN_BYTES) {
        struct blob *blob = object_is_external(*object) ? object_external(*object) : blob_from(memory, old);
        blob = blob_resize(memory, blob, length);
        object_make_external(memory, object, blob);
        bytes = blob->data;
    } else {
        bytes = object_splice(memory, object, kept, old.length - kept, length - kept) - kept;
    }
    memset(bytes + kept, 0, length - kept);
    (*object)->flags |= OBJECT_VARIANT;
    return bytes;
}

size_t string_resize_cost(const struct memory *memory, const struct object *object, size_t length) {
    if (!object || !object_is_external(object))
        return length;
    const struct blob *blob = object_external(object);
    /* A blob's addresses reach at least to the next power of two. Past that a small one is copied. */
    size_t size = sizeof *blob + blob->length, new_size = sizeof *blob + length;
    bool outgrows = __builtin_clzl(new_size - 1) < __builtin_clzl(size - 1);
    bool is_copied = blob->references > 1 ||
                     (outgrows && (size <= MEMORY_COPIED_MAX_BYTES || !memory_can_allocate(memory, new_size)));
    return is_copied ? length : length - MIN(length, blob->length);
}
