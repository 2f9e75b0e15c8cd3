#include "types/members/packed_timers.h"

#include "types/members/timers.h"

enum {
    INDEX_BITS = 16,
    TIMER_BYTES = sizeof(uint64_t),
    COUNT_BYTES = sizeof(uint16_t)
};

struct timer_array {
    char *bytes;
    size_t count;
};

size_t packed_timers_count(const struct object *object) {
    uint16_t count = 0;
    struct slice value = object_value(object);
    if (object_has_timed_members(object))
        memcpy(&count, value.data + value.length - COUNT_BYTES, COUNT_BYTES);
    return count;
}

static struct timer_array array_of(const struct object *object) {
    struct slice elements = packed_elements(object);
    return (struct timer_array){(char *)elements.data + elements.length, packed_timers_count(object)};
}

static struct packed_timer load(struct timer_array array, size_t rank) {
    uint64_t word;
    memcpy(&word, array.bytes + rank * TIMER_BYTES, TIMER_BYTES);
    return (struct packed_timer){(uint16_t)word, (int64_t)(word >> INDEX_BITS)};
}

static void store(struct timer_array array, size_t rank, struct packed_timer timer) {
    uint64_t word = (uint64_t)timer.deadline_ms << INDEX_BITS | timer.index;
    memcpy(array.bytes + rank * TIMER_BYTES, &word, TIMER_BYTES);
}

static size_t tail_bytes(size_t count) {
    return count ? count * TIMER_BYTES + COUNT_BYTES : 0;
}

/* Keeps the first timers. */
static struct timer_array resize(struct memory *memory, struct object **object, size_t count) {
    size_t old_count = packed_timers_count(*object), start = packed_elements(*object).length;
    size_t kept = MIN(count, old_count) * TIMER_BYTES;
    object_splice(memory, object, start + kept, tail_bytes(old_count) - kept, tail_bytes(count) - kept);
    object_set_variant(*object, count);
    struct timer_array array = {object_writable_value(*object) + start, count};
    if (count)
        memcpy(array.bytes + count * TIMER_BYTES, &(uint16_t){(uint16_t)count}, COUNT_BYTES);
    return array;
}

/* The count when the member has no timer. */
static size_t rank_of(struct timer_array array, size_t index) {
    size_t rank = 0;
    while (rank < array.count && load(array, rank).index != index)
        rank++;
    return rank;
}

struct packed_timer packed_timers_at(const struct object *object, size_t rank) {
    return load(array_of(object), rank);
}

int64_t packed_timers_get(const struct object *object, size_t index) {
    struct timer_array array = array_of(object);
    size_t rank = rank_of(array, index);
    return rank < array.count ? load(array, rank).deadline_ms : NO_DEADLINE;
}

void packed_timers_set(struct memory *memory, struct object **object, size_t index, int64_t deadline_ms) {
    struct timer_array array = array_of(*object);
    size_t rank = rank_of(array, index), others = array.count - (rank < array.count);
    if (rank < array.count)
        memmove(array.bytes + rank * TIMER_BYTES, array.bytes + (rank + 1) * TIMER_BYTES,
                (others - rank) * TIMER_BYTES);
    array = resize(memory, object, others + (deadline_ms != NO_DEADLINE));
    if (deadline_ms == NO_DEADLINE)
        return;
    deadline_ms = MIN(MAX(deadline_ms, 0), MEMBER_DEADLINE_MAX_MS);
    for (rank = others; rank > 0 && load(array, rank - 1).deadline_ms > deadline_ms; rank--)
        store(array, rank, load(array, rank - 1));
    store(array, rank, (struct packed_timer){index, deadline_ms});
}

void packed_timers_note_insert(struct object *object, size_t index) {
    struct timer_array array = array_of(object);
    for (size_t rank = 0; rank < array.count; rank++) {
        struct packed_timer timer = load(array, rank);
        timer.index += timer.index >= index;
        store(array, rank, timer);
    }
}

void packed_timers_note_cut(struct memory *memory, struct object **object, size_t first, size_t count) {
    struct timer_array array = array_of(*object);
    size_t kept = 0;
    for (size_t rank = 0; rank < array.count; rank++) {
        struct packed_timer timer = load(array, rank);
        if (timer.index >= first + count)
            timer.index -= count;
        else if (timer.index >= first)
            continue;
        store(array, kept++, timer);
    }
    if (kept < array.count)
        resize(memory, object, kept);
}
