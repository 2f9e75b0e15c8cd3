/* String values: inside the object, or in a blob from BLOB_MIN_BYTES on. */
#pragma once

#include "memory/blob.h"
#include "types/object.h"

/* A value that is a blob already is shared, not copied. */
struct object *string_create(struct memory *memory, struct slice key, struct slice value, int64_t deadline_ms);
/* Sets the length, padding with zeros, and returns the bytes for writing. */
char *string_resize(struct memory *memory, struct object **object, size_t length);
/* The memory that string_resize would take; `object` may be NULL. */
size_t string_resize_cost(const struct memory *memory, const struct object *object, size_t length);

static inline struct slice string_value(const struct object *object) {
    return UNLIKELY(object_is_external(object)) ? blob_slice(object_external(object)) : object_value(object);
}
