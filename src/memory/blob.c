#include "memory/blob.h"

#include "base/check.h"

static struct blob *copy_of(struct memory *memory, struct slice bytes, size_t length) {
    struct blob *blob = memory_allocate(memory, MEMORY_BLOB, sizeof *blob + length);
    *blob = (struct blob){.references = 1, .length = length};
    memcpy(blob->data, bytes.data, MIN(bytes.length, length));
    return blob;
}

struct blob *blob_reserve(struct memory *memory, size_t capacity) {
    struct blob *blob = memory_reserve(memory, MEMORY_BLOB, sizeof *blob, sizeof *blob + capacity);
    if (blob)
        *blob = (struct blob){.references = 1};
    return blob;
}

static NEVER_INLINE struct blob *blob_starting_at(const struct memory *memory, struct slice bytes) {
    if (!memory_starts_span(memory, MEMORY_BLOB, (uintptr_t)bytes.data - offsetof(struct blob, data)))
        return NULL;
    struct blob *blob = CONTAINER_OF(bytes.data, struct blob, data);
    return blob->length == bytes.length ? blob : NULL;
}

ALWAYS_INLINE struct blob *blob_behind(const struct memory *memory, struct slice bytes) {
    return LIKELY(bytes.length < BLOB_MIN_BYTES) ? NULL : blob_starting_at(memory, bytes);
}

struct blob *blob_from(struct memory *memory, struct slice bytes) {
    struct blob *blob = blob_behind(memory, bytes);
    if (!blob)
        return copy_of(memory, bytes, bytes.length);
    blob->references++;
    return blob;
}

struct blob *blob_resize(struct memory *memory, struct blob *blob, size_t length) {
    if (blob->references > 1) {
        blob->references--;
        return copy_of(memory, blob_slice(blob), length);
    }
    if (length < blob->length || sizeof *blob + length > memory_block_size(memory, blob))
        blob = memory_resize(memory, MEMORY_BLOB, blob, sizeof *blob + length);
    blob->length = length;
    return blob;
}

struct blob *blob_trim(struct memory *memory, struct blob *blob) {
    CHECK(blob->references == 1);
    return memory_resize(memory, MEMORY_BLOB, blob, sizeof *blob + blob->length);
}

void blob_release(struct memory *memory, struct blob *blob) {
    if (--blob->references == 0)
        memory_free(memory, blob);
}
