/*
 * The deadlines of a small set's or sorted set's members, at the end of its value: 8 bytes each, the earliest first.
 *
 *   | the packed members | index 2, deadline 6 | ... | count of timers 2 |
 *
 * A member is known by its index in the pack's own order, so the pack reports what it inserts and removes. There is no
 * such tail unless object_has_timed_members.
 */
#pragma once

#include "base/check.h"
#include "types/object.h"

struct packed_timer {
    size_t index;
    int64_t deadline_ms;
};

size_t packed_timers_count(const struct object *object) __attribute__((pure));
/* By rank of deadline. */
struct packed_timer packed_timers_at(const struct object *object, size_t rank);
/* NO_DEADLINE stands for no timer, in both of these. */
int64_t packed_timers_get(const struct object *object, size_t index);
void packed_timers_set(struct memory *memory, struct object **object, size_t index, int64_t deadline_ms);

/* Call after the pack has changed. */
void packed_timers_note_insert(struct object *object, size_t index);
void packed_timers_note_cut(struct memory *memory, struct object **object, size_t first, size_t count);

/* The value of a packed collection of any type, without the timers. */
static inline struct slice packed_elements(const struct object *object) {
    struct slice value = object_value(object);
    if (UNLIKELY(object_has_timed_members(object)))
        value.length -= packed_timers_count(object) * sizeof(uint64_t) + sizeof(uint16_t);
    return value;
}
