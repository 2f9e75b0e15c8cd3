#include "types/object.h"

enum {
    DEADLINE_FLAGS = OBJECT_SHORT_DEADLINE | OBJECT_LONG_DEADLINE
};

static unsigned deadline_flag(int64_t deadline_ms) {
    if (deadline_ms == NO_DEADLINE)
        return 0;
    uint64_t offset_ms = (uint64_t)deadline_ms - OBJECT_DEADLINE_EPOCH_MS;
    return offset_ms >> (8 * OBJECT_SHORT_DEADLINE_BYTES) ? OBJECT_LONG_DEADLINE : OBJECT_SHORT_DEADLINE;
}

/* Returns the byte after it. */
static uint8_t *write_deadline(uint8_t *to, unsigned flags, int64_t deadline_ms) {
    if (flags & OBJECT_SHORT_DEADLINE) {
        int64_t offset_ms = deadline_ms - OBJECT_DEADLINE_EPOCH_MS;
        uint32_t low = (uint32_t)offset_ms;
        memcpy(to, &low, sizeof low);
        to[sizeof low] = (uint8_t)(offset_ms >> 32);
    } else if (flags & OBJECT_LONG_DEADLINE) {
        memcpy(to, &deadline_ms, sizeof deadline_ms);
    }
    return to + object_deadline_size(flags);
}

static struct object *create(struct memory *memory, enum memory_kind kind, unsigned flags, struct slice key,
                             size_t value_length, int64_t deadline_ms) {
    flags = (flags & ~(unsigned)DEADLINE_FLAGS) | deadline_flag(deadline_ms);
    size_t header_size = offsetof(struct object, encoded) + varint_size(key.length) + varint_size(value_length) +
                         object_deadline_size(flags);
    struct object *object = memory_allocate(memory, kind, header_size + key.length + value_length);
    object->use = 0;
    object->flags = (uint8_t)flags;
    uint8_t *at = varint_write(varint_write(object->encoded, key.length), value_length);
    memcpy(write_deadline(at, flags, deadline_ms), key.data, key.length);
    return object;
}

/* With the flags and the use of `model`, and an uninitialised value. */
static struct object *create_like(struct memory *memory, enum memory_kind kind, const struct object *model,
                                  struct slice key, size_t value_length, int64_t deadline_ms) {
    struct object *object = create(memory, kind, model->flags, key, value_length, deadline_ms);
    object->use = model->use;
    return object;
}

static struct object *copy_of(struct memory *memory, enum memory_kind kind, const struct object *object,
                              struct slice key, int64_t deadline_ms) {
    struct slice value = object_value(object);
    struct object *copy = create_like(memory, kind, object, key, value.length, deadline_ms);
    memcpy(object_writable_value(copy), value.data, value.length);
    return copy;
}

struct object *object_create(struct memory *memory, enum object_type type, struct slice key, size_t value_length,
                             int64_t deadline_ms) {
    return create(memory, MEMORY_OBJECT, type, key, value_length, deadline_ms);
}

struct object *object_duplicate(struct memory *memory, enum memory_kind kind, const struct object *object,
                                struct slice key) {
    return copy_of(memory, kind, object, key, object_deadline(object));
}

enum object_type object_compressed_type(const struct object *object) {
    bool is_string = (object->flags & OBJECT_TYPE_MASK) == OBJECT_COMPRESSED_STRING;
    return is_string ? TYPE_STRING : (enum object_type)object_value(object).data[0];
}

char *object_splice(struct memory *memory, struct object **object, size_t offset, size_t removed, size_t added) {
    struct object *old = *object;
    struct slice key = object_key(old), value = object_value(old);
    CHECK(offset + removed <= value.length);
    size_t length = value.length - removed + added, tail_length = value.length - offset - removed;
    size_t size = (size_t)(value.data - (const char *)old) + length;
    if (varint_size(length) == varint_size(value.length) &&
        memory_round(MEMORY_OBJECT, size) == memory_block_size(memory, old)) {
        char *gap = object_writable_value(old) + offset;
        memmove(gap + added, gap + removed, tail_length);
        varint_write(old->encoded + varint_size(key.length), length);
        return gap;
    }
    *object = create_like(memory, MEMORY_OBJECT, old, key, length, object_deadline(old));
    char *bytes = object_writable_value(*object);
    memcpy(bytes, value.data, offset);
    memcpy(bytes + offset + added, value.data + offset + removed, tail_length);
    memory_free(memory, old);
    return bytes + offset;
}

void object_make_external(struct memory *memory, struct object **object, void *target) {
    memcpy(object_splice(memory, object, 0, object_value(*object).length, sizeof target), &target, sizeof target);
    (*object)->flags |= OBJECT_EXTERNAL;
}

char *object_make_inline(struct memory *memory, struct object **object, size_t length) {
    (*object)->flags &= (uint8_t) ~(OBJECT_EXTERNAL | OBJECT_VARIANT);
    return object_splice(memory, object, 0, object_value(*object).length, length);
}

void object_set_deadline(struct memory *memory, struct object **object, int64_t deadline_ms) {
    struct object *old = *object;
    if (deadline_flag(deadline_ms) == (old->flags & DEADLINE_FLAGS)) {
        uint64_t key_length, value_length;
        write_deadline((uint8_t *)object_lengths(old, &key_length, &value_length), old->flags, deadline_ms);
        return;
    }
    *object = copy_of(memory, MEMORY_OBJECT, old, object_key(old), deadline_ms);
    memory_free(memory, old);
}

bool object_overwrite(struct object *object, struct slice value, int64_t deadline_ms) {
    uint64_t key_length, value_length;
    uint8_t *deadline = (uint8_t *)object_lengths(object, &key_length, &value_length);
    unsigned shape = object->flags & (OBJECT_TYPE_MASK | OBJECT_EXTERNAL | DEADLINE_FLAGS);
    if (value_length != value.length || shape != (TYPE_STRING | deadline_flag(deadline_ms)))
        return false;
    object->flags &= (uint8_t)~OBJECT_VARIANT;
    memmove(write_deadline(deadline, shape, deadline_ms) + key_length, value.data, value.length);
    return true;
}
