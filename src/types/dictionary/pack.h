/*
 * A small hash or set: its records in the object, in the order of their insertion.
 *
 *   | count 2 | earliest deadline 8, if a field has one | records |
 */
#pragma once

#include "types/dictionary/record.h"
#include "types/members/packed_timers.h"

enum {
    PACK_MAX_FIELDS = 512,
    PACK_MAX_MEMBERS = 128,
    PACK_SHORT_STRING_BYTES = 64
};

enum put_result {
    PUT_ADDED,
    PUT_PRESENT,
    PUT_TOO_LARGE /* nothing has changed */
};

size_t dictionary_pack_count(const struct object *object);
int64_t dictionary_pack_earliest_deadline(const struct object *object);
bool dictionary_pack_find(const struct object *object, struct slice member, struct element *element);
enum put_result dictionary_pack_put(struct memory *memory, struct object **object, const struct element *element,
                                    bool replaces);
/* For an empty dictionary, and at least one element. Nothing changes unless all are added. */
enum put_result dictionary_pack_fill(struct memory *memory, struct object **object, const struct element *elements,
                                     size_t count);
/* The field must exist. */
void dictionary_pack_set_deadline(struct memory *memory, struct object **object, struct slice member,
                                  int64_t deadline_ms);
bool dictionary_pack_remove(struct memory *memory, struct object **object, struct slice member);

/* The offset in the value of the first record. Each of the others starts where the one before it ends,
   up to the length of packed_elements. */
static inline size_t dictionary_pack_start(const struct object *object) {
    bool is_timed_hash = (object->flags & (OBJECT_TYPE_MASK | OBJECT_VARIANT)) == (TYPE_HASH | OBJECT_VARIANT);
    return sizeof(uint16_t) + (is_timed_hash ? sizeof(int64_t) : 0);
}

static inline struct record dictionary_pack_record(const struct object *object, size_t offset) {
    return record_read((const uint8_t *)object_value(object).data + offset, object_type(object) == TYPE_HASH, NULL);
}
