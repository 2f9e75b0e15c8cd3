/*
 * The table of operations of each type, by which code that serves all types avoids asking which one it has. The tables
 * for saving and loading are in persistence/rdb/encode.c and decode.c.
 */
#pragma once

#include "types/object.h"

struct collection_type;
struct pages;

/* What the pointer in an external object refers to. */
struct value_storage {
    size_t (*bytes)(const struct memory *memory, const void *target);
    /* What only this reference keeps alive. */
    size_t (*unshared_bytes)(const void *target);
    void *(*copy)(void *target);
    void *(*freeze)(void *target);
    /* Returns the pages that are left to be freed in steps, if any. */
    struct pages *(*release)(struct memory *memory, void *target);
};

extern const struct value_storage blob_storage, page_storage;

struct value_type {
    const char *name; /* as TYPE answers */
    const struct value_storage *storage;
    /* Redis's name for the nearest of its encodings. */
    const char *(*encoding)(const struct object *object);
    /* NULL for a type that is not a collection of elements. Only a collection is deleted when it becomes empty. */
    const struct collection_type *collection;
};

extern const struct value_type list_type, set_type, zset_type, hash_type, stream_type;
extern const struct value_type *const value_types[TYPE_COUNT];

static inline const struct value_type *value_type_of(const struct object *object) {
    return value_types[object_type(object)];
}
