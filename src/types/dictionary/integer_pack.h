/*
 * A small set of integers: an ascending array in the object.
 *
 *   | mark + width 1 | integers of that many bytes each, lowest byte first |
 */
#pragma once

#include "types/members/packed_timers.h"

enum {
    INTEGER_PACK_MAX_COUNT = 512,
    /* Above the count with which a packed set of strings starts. */
    INTEGER_PACK_MARK = 0xf0
};

static inline bool object_is_integer_pack(const struct object *object) {
    if ((object->flags & (OBJECT_TYPE_MASK | OBJECT_EXTERNAL)) != TYPE_SET)
        return false;
    struct slice elements = packed_elements(object);
    return elements.length && (uint8_t)elements.data[0] > INTEGER_PACK_MARK;
}

size_t integer_pack_count(const struct object *set);
int64_t integer_pack_at(const struct object *set, size_t index);
/* Sets `index` to where the number is, or would be. */
bool integer_pack_find(const struct object *set, int64_t number, size_t *index);
void integer_pack_insert(struct memory *memory, struct object **set, size_t index, int64_t number);
/* For an empty set. False, with no change, unless the numbers ascend and fit. */
bool integer_pack_fill(struct memory *memory, struct object **set, const int64_t *numbers, size_t count);
void integer_pack_remove(struct memory *memory, struct object **set, size_t index);
/* Empties the set into `numbers`, and returns how many there were. */
size_t integer_pack_take(struct memory *memory, struct object **set, int64_t numbers[INTEGER_PACK_MAX_COUNT]);
