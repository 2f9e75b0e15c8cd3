/*
 * A key and its value in one block, to which only the index points.
 *
 *   | use 4 | flags 1 | key length varint | value length varint | deadline 0, 5 or 8 | key | value |
 *
 * The value is the bytes of a string or of a packed collection, where no bytes means no elements. In an external
 * object it is a pointer instead: to a blob for a string, to pages for a collection.
 *
 * A call that takes `struct object **` may move the object, so its slices must not point into that object.
 */
#pragma once

#include <stdint.h>

#include "base/slice.h"
#include "base/varint.h"
#include "memory/memory.h"

/* Deadlines are in milliseconds on the keyspace's clock. One is due once the time is past it. */
#define NO_DEADLINE INT64_MAX

enum object_type {
    TYPE_STRING,
    TYPE_LIST,
    TYPE_SET,
    TYPE_ZSET,
    TYPE_HASH,
    TYPE_STREAM,
    TYPE_COUNT
};

enum object_flag {
    OBJECT_TYPE_MASK = 7,
    OBJECT_EXTERNAL = 1 << 3,
    OBJECT_SHORT_DEADLINE = 1 << 4,
    OBJECT_LONG_DEADLINE = 1 << 5,
    OBJECT_VARIANT = 1 << 6, /* the type's own: a string was edited in place; fields or members have deadlines */
    OBJECT_PINNED = 1 << 7,  /* never evicted */
};

/* In place of the type. The second has its type in the first byte of its value. See keyspace/compression. */
enum {
    OBJECT_COMPRESSED_STRING = 6,
    OBJECT_COMPRESSED_COLLECTION = 7
};

/* Five bytes of milliseconds from the start of 2024 reach into 2058. Any other deadline takes eight. */
#define OBJECT_DEADLINE_EPOCH_MS INT64_C(1704067200000)
enum {
    OBJECT_SHORT_DEADLINE_BYTES = 5,
    OBJECT_LONG_DEADLINE_BYTES = 8
};

struct object {
    uint32_t use; /* belongs to eviction */
    uint8_t flags;
    uint8_t encoded[];
};

/* The value's bytes are left uninitialised. An empty collection has `value_length` 0. */
struct object *object_create(struct memory *memory, enum object_type type, struct slice key, size_t value_length,
                             int64_t deadline_ms);
/* A copy of this one block, in memory of `kind`, under `key`. An external value is then referred to twice. */
struct object *object_duplicate(struct memory *memory, enum memory_kind kind, const struct object *object,
                                struct slice key);
/* Replaces `removed` bytes of the value at `offset` by `added` uninitialised ones, and returns those. */
char *object_splice(struct memory *memory, struct object **object, size_t offset, size_t removed, size_t added);
/* Replaces the value's bytes by a pointer. */
void object_make_external(struct memory *memory, struct object **object, void *target);
/* Replaces the pointer, whose target is now the caller's, by `length` uninitialised bytes, and returns those. */
char *object_make_inline(struct memory *memory, struct object **object, size_t length);
/* For an object outside the keyspace; keyspace_set_deadline serves those inside. */
void object_set_deadline(struct memory *memory, struct object **object, int64_t deadline_ms);
/* Turns a string into another of the same length, with a deadline of the same width. False when it is not such a one.
 */
bool object_overwrite(struct object *object, struct slice value, int64_t deadline_ms);

enum object_type object_compressed_type(const struct object *object);

static inline bool object_is_compressed(const struct object *object) {
    return (object->flags & OBJECT_TYPE_MASK) >= OBJECT_COMPRESSED_STRING;
}

static inline enum object_type object_type(const struct object *object) {
    return UNLIKELY(object_is_compressed(object)) ? object_compressed_type(object)
                                                  : (enum object_type)(object->flags & OBJECT_TYPE_MASK);
}

static inline bool object_is_external(const struct object *object) {
    return object->flags & OBJECT_EXTERNAL;
}

static inline bool object_has_deadline(const struct object *object) {
    return object->flags & (OBJECT_SHORT_DEADLINE | OBJECT_LONG_DEADLINE);
}

/* A stream that holds what only Redis 8.8's format can: released entries, or idempotent IDs. */
static inline bool object_is_newer_stream(const struct object *object) {
    return (object->flags & (OBJECT_TYPE_MASK | OBJECT_VARIANT)) == (TYPE_STREAM | OBJECT_VARIANT);
}

static inline void object_set_variant(struct object *object, bool is_set) {
    object->flags = (uint8_t)((object->flags & ~OBJECT_VARIANT) | (is_set ? OBJECT_VARIANT : 0));
}

/* Of a set or a sorted set. */
static inline bool object_has_timed_members(const struct object *object) {
    unsigned kind = object->flags & (OBJECT_TYPE_MASK | OBJECT_VARIANT);
    return kind == (TYPE_SET | OBJECT_VARIANT) || kind == (TYPE_ZSET | OBJECT_VARIANT);
}

/* A hash's fields, or members. */
static inline bool object_has_timed_fields(const struct object *object) {
    return UNLIKELY(object->flags & OBJECT_VARIANT) &&
           ((object->flags & OBJECT_TYPE_MASK) == TYPE_HASH || object_has_timed_members(object));
}

static inline size_t object_deadline_size(unsigned flags) {
    if (flags & OBJECT_SHORT_DEADLINE)
        return OBJECT_SHORT_DEADLINE_BYTES;
    return flags & OBJECT_LONG_DEADLINE ? OBJECT_LONG_DEADLINE_BYTES : 0;
}

/* Returns where the deadline is, or would be. */
static inline const uint8_t *object_lengths(const struct object *object, uint64_t *key_length, uint64_t *value_length) {
    return varint_read(varint_read(object->encoded, key_length), value_length);
}

static inline struct slice object_key(const struct object *object) {
    uint64_t key_length, value_length;
    const uint8_t *deadline = object_lengths(object, &key_length, &value_length);
    return (struct slice){(const char *)deadline + object_deadline_size(object->flags), key_length};
}

static inline struct slice object_value(const struct object *object) {
    uint64_t key_length, value_length;
    const uint8_t *deadline = object_lengths(object, &key_length, &value_length);
    return (struct slice){(const char *)deadline + object_deadline_size(object->flags) + key_length, value_length};
}

static inline char *object_writable_value(struct object *object) {
    return (char *)object_value(object).data;
}

static inline void *object_external(const struct object *object) {
    void *target;
    memcpy(&target, object_value(object).data, sizeof target);
    return target;
}

static inline int64_t object_deadline(const struct object *object) {
    if (!object_has_deadline(object))
        return NO_DEADLINE;
    uint64_t key_length, value_length;
    const uint8_t *at = object_lengths(object, &key_length, &value_length);
    if (LIKELY(object->flags & OBJECT_SHORT_DEADLINE)) {
        uint32_t low;
        memcpy(&low, at, sizeof low);
        return OBJECT_DEADLINE_EPOCH_MS + (low | (int64_t)at[sizeof low] << 32);
    }
    int64_t deadline_ms;
    memcpy(&deadline_ms, at, sizeof deadline_ms);
    return deadline_ms;
}
