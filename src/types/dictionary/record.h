/*
 * One member of a set, or one field of a hash, as it is stored.
 *
 *   | member length << 2 and flags, varint | value length varint, in a hash | member | value | deadline 8, if timed |
 *
 * A spilled record keeps its member and value in a page of their own, and has a `struct spill` in their place.
 */
#pragma once

#include "types/collection.h"
#include "types/pages.h"

enum {
    RECORD_TIMED = 1 << 0,
    RECORD_SPILLED = 1 << 1,
    RECORD_FLAG_BITS = 2
};

struct __attribute__((packed)) spill {
    uint64_t hash;
    uint32_t page;
};

struct record {
    struct element element;
    struct spill spill; /* its page is NO_PAGE in a record that is not spilled */
    size_t size;
};

static inline size_t record_deadline_size(int64_t deadline_ms) {
    return deadline_ms == NO_DEADLINE ? 0 : sizeof deadline_ms;
}

/* A set's element is given an empty value and no deadline, whatever it had. */
static inline struct record record_of(const struct element *element, bool has_values, struct spill spill) {
    struct record record = {.element = {.member = element->member,
                                        .value = has_values ? element->value : SLICE(""),
                                        .deadline_ms = has_values ? element->deadline_ms : NO_DEADLINE},
                            .spill = spill};
    size_t member_length = element->member.length, value_length = record.element.value.length;
    record.size = varint_size(member_length << RECORD_FLAG_BITS) + (has_values ? varint_size(value_length) : 0) +
                  (spill.page ? sizeof spill : member_length + value_length) +
                  record_deadline_size(record.element.deadline_ms);
    return record;
}

/* Returns the byte after them. */
static inline uint8_t *record_write_strings(uint8_t *to, const struct element *element) {
    return mempcpy(mempcpy(to, element->member.data, element->member.length), element->value.data,
                   element->value.length);
}

static inline void record_write(uint8_t *to, const struct record *record, bool has_values) {
    const struct element *element = &record->element;
    unsigned flags =
        (element->deadline_ms != NO_DEADLINE ? RECORD_TIMED : 0) | (record->spill.page ? RECORD_SPILLED : 0);
    to = varint_write(to, element->member.length << RECORD_FLAG_BITS | flags);
    if (has_values)
        to = varint_write(to, element->value.length);
    to = record->spill.page ? mempcpy(to, &record->spill, sizeof record->spill) : record_write_strings(to, element);
    if (flags & RECORD_TIMED)
        memcpy(to, &element->deadline_ms, sizeof element->deadline_ms);
}

/* Completes a change of deadline in the record at `start`, which has been resized at its end to `size`. */
static inline void record_write_deadline(uint8_t *start, size_t size, int64_t deadline_ms) {
    *start &= (uint8_t)~RECORD_TIMED;
    if (deadline_ms != NO_DEADLINE) {
        *start |= RECORD_TIMED;
        memcpy(start + size - sizeof deadline_ms, &deadline_ms, sizeof deadline_ms);
    }
}

/* `pages` is NULL for a packed dictionary, which spills nothing. */
static inline __attribute__((always_inline)) struct record record_read(const uint8_t *start, bool has_values,
                                                                       const struct pages *pages) {
    struct record record = {.element.deadline_ms = NO_DEADLINE};
    uint64_t head, value_length = 0;
    const uint8_t *at = varint_read(start, &head);
    if (has_values)
        at = varint_read(at, &value_length);
    size_t member_length = head >> RECORD_FLAG_BITS;
    const char *strings = (const char *)at;
    if (pages && UNLIKELY(head & RECORD_SPILLED)) {
        memcpy(&record.spill, at, sizeof record.spill);
        at += sizeof record.spill;
        strings = pages_read(pages, record.spill.page);
    } else {
        at += member_length + value_length;
    }
    if (UNLIKELY(head & RECORD_TIMED)) {
        memcpy(&record.element.deadline_ms, at, sizeof(int64_t));
        at += sizeof(int64_t);
    }
    record.element.member = (struct slice){strings, member_length};
    record.element.value = (struct slice){strings + member_length, value_length};
    record.size = (size_t)(at - start);
    return record;
}
