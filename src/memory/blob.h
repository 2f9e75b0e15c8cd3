/*
 * Large strings, shared by count. A request's argument, the stored value, a reply and a snapshot can all be the same
 * bytes, so a large value is never copied. A blob is recognised by its address, so it travels as a plain slice.
 */
#pragma once

#include "base/slice.h"
#include "memory/memory.h"

enum {
    BLOB_MIN_BYTES = MEMORY_SLAB_MAX_BYTES
};

struct blob {
    size_t references;
    size_t length;
    char data[];
};

/* An empty blob that can grow to `capacity` without moving, and is charged as it grows. NULL: addresses are scarce. */
struct blob *blob_reserve(struct memory *memory, size_t capacity);
/* A new reference to the blob that these bytes are, or else to a copy of them. */
struct blob *blob_from(struct memory *memory, struct slice bytes);
/* The blob whose whole contents these bytes are, or NULL. Takes no reference. */
struct blob *blob_behind(const struct memory *memory, struct slice bytes);
/* Trades the caller's reference for an unshared blob of `length`, with the same first bytes. */
struct blob *blob_resize(struct memory *memory, struct blob *blob, size_t length);
/* Frees what an unshared blob holds beyond its length: a reserved one may have come with pages. */
struct blob *blob_trim(struct memory *memory, struct blob *blob);
void blob_release(struct memory *memory, struct blob *blob);

static inline struct slice blob_slice(const struct blob *blob) {
    return (struct slice){blob->data, blob->length};
}
