/*
 * A run of a list's elements, as a packed list and each leaf of a large one hold it. Private to lists.
 *
 *   | joint | payload | joint | payload | joint |
 *
 * An element's tag says what its payload is, and how long. A joint is the XOR of the tags on its two sides, with 0 for
 * none, so one byte an element lets a run be walked from either end. A joint below 128 is one byte, and any other is
 * two, each with its top bit set. An empty run has no bytes.
 */
#pragma once

#include <stdint.h>

#include "base/check.h"
#include "base/slice.h"

enum {
    /* Tags 1 to 8 are integers of that many bytes. */
    RUN_TAG_LARGE = 9, /* the number of a page that holds the element */
    RUN_TAG_TEXT = 10, /* plus the length */
    RUN_TEXT_MAX_BYTES = 2048,
};

struct run {
    const uint8_t *bytes;
    size_t size, count;
    size_t first;  /* the index in the list of its first element */
    uint32_t page; /* NO_PAGE in a packed list */
};

/* Where a joint is, and the tags on its sides. */
struct run_gap {
    size_t offset;
    unsigned before, after;
};

struct run_item {
    unsigned tag;
    const void *payload;
};

static inline size_t run_payload_size(unsigned tag) {
    if (tag >= RUN_TAG_TEXT)
        return tag - RUN_TAG_TEXT;
    return tag == RUN_TAG_LARGE ? sizeof(uint32_t) : tag;
}

static inline size_t run_joint_size(unsigned before, unsigned after) {
    return (size_t)((before | after) != 0) + ((before ^ after) >= 0x80);
}

static inline uint8_t *run_write_joint(uint8_t *to, unsigned before, unsigned after) {
    unsigned joint = before ^ after;
    if (joint >= 0x80) {
        *to++ = (uint8_t)(joint | 0x80);
        *to++ = (uint8_t)(joint >> 7 | 0x80);
    } else if (before | after) {
        *to++ = (uint8_t)joint;
    }
    return to;
}

static inline unsigned run_read_joint(const uint8_t *at) {
    return at[0] < 0x80 ? at[0] : (at[0] & 0x7fU) | (at[1] & 0x7fU) << 7;
}

/* The offset of the joint that ends at `end`. */
static inline size_t run_joint_before(const struct run *run, size_t end) {
    return end - (run->bytes[end - 1] < 0x80 ? 1 : 2);
}

static inline size_t run_gap_end(struct run_gap gap) {
    return gap.offset + run_joint_size(gap.before, gap.after);
}

static inline struct run_gap run_first_gap(const struct run *run) {
    return (struct run_gap){.after = run->size ? run_read_joint(run->bytes) : 0};
}

/* For a run that is not empty. */
static inline struct run_gap run_last_gap(const struct run *run) {
    size_t offset = run_joint_before(run, run->size);
    return (struct run_gap){.offset = offset, .before = run_read_joint(run->bytes + offset)};
}

/* Both move the gap over an element, and return that. */
static inline struct run_item run_step_forward(const struct run *run, struct run_gap *gap) {
    size_t payload = run_gap_end(*gap);
    gap->offset = payload + run_payload_size(gap->after);
    gap->before = gap->after;
    gap->after ^= run_read_joint(run->bytes + gap->offset);
    return (struct run_item){gap->before, run->bytes + payload};
}

static inline struct run_item run_step_back(const struct run *run, struct run_gap *gap) {
    size_t payload = gap->offset - run_payload_size(gap->before);
    gap->offset = run_joint_before(run, payload);
    gap->after = gap->before;
    gap->before ^= run_read_joint(run->bytes + gap->offset);
    return (struct run_item){gap->after, run->bytes + payload};
}

/* The gap before the list's element at `index`, which is in this run or just past it. */
static inline struct run_gap run_seek(const struct run *run, size_t index) {
    size_t place = index - run->first;
    struct run_gap gap;
    if (place <= run->count / 2) {
        for (gap = run_first_gap(run); place > 0; place--)
            run_step_forward(run, &gap);
    } else {
        for (gap = run_last_gap(run); place < run->count; place++)
            run_step_back(run, &gap);
    }
    return gap;
}
