/*
 * A sorted run of members, as a packed sorted set and each leaf of a large one hold it. Private to sorted sets.
 *
 *   | count 2 | tag 1 ... | slot 2 ... | member | score | member | score | ...
 *
 * A tag is a byte of the member's hash. A slot says where a record ends (12 bits), how long its score is (3) and
 * whether its member is large (1). A score is the high bytes of its double, without the low ones that are zero. In
 * place of a large member stands a `zset_large`. An empty run has no bytes.
 */
#pragma once

#include "base/check.h"
#include "base/slice.h"
#include "types/pages.h"

enum {
    ZSET_RUN_MAX_BYTES = 4095,
    ZSET_INLINE_MAX_BYTES = 512, /* a longer member is large */
    ZSET_SLOT_END_MASK = 0xfff,
    ZSET_SLOT_SCORE_SHIFT = 12,
    ZSET_SLOT_LARGE = 1 << 15,
};

struct zset_run {
    const uint8_t *tags, *slots, *records;
    size_t count, size;
    const struct pages *pages; /* where its large members are */
};

struct zset_large {
    uint32_t page, hash;
};

/* A member on its way into a run. */
struct zset_record {
    struct slice member;
    double score;
    uint32_t hash;
    uint32_t page; /* NO_PAGE unless the member is large */
};

/* A point in the order: just before, or just after, all that equals it in the parts that are compared. */
struct zset_bound {
    bool by_score, by_member, after;
    double score;
    struct slice member;
};

static inline struct zset_run zset_run_open(const void *bytes, size_t size, const struct pages *pages) {
    if (size == 0)
        return (struct zset_run){bytes, bytes, bytes, 0, 0, pages};
    uint16_t count;
    memcpy(&count, bytes, sizeof count);
    const uint8_t *tags = (const uint8_t *)bytes + sizeof count;
    return (struct zset_run){tags, tags + count, tags + 3 * (size_t)count, count, size, pages};
}

static inline unsigned zset_run_slot(const struct zset_run *run, size_t index) {
    uint16_t slot;
    memcpy(&slot, run->slots + index * sizeof slot, sizeof slot);
    return slot;
}

/* Where a record starts; `index` may be the count. */
static inline size_t zset_run_offset(const struct zset_run *run, size_t index) {
    return index ? zset_run_slot(run, index - 1) & ZSET_SLOT_END_MASK : 0;
}

static inline unsigned zset_slot_dropped_bytes(unsigned slot) {
    return slot >> ZSET_SLOT_SCORE_SHIFT & 7;
}

/* Loads the eight bytes that end the record. An object's or a page's header keeps that inside the block. */
static inline double zset_run_score(const struct zset_run *run, size_t index) {
    unsigned slot = zset_run_slot(run, index);
    uint64_t bits;
    memcpy(&bits, run->records + (slot & ZSET_SLOT_END_MASK) - sizeof bits, sizeof bits);
    bits &= UINT64_MAX << 8 * zset_slot_dropped_bytes(slot);
    double score;
    memcpy(&score, &bits, sizeof score);
    return score;
}

/* Its page is NO_PAGE when the member is not large. */
static inline struct zset_large zset_run_large(const struct zset_run *run, size_t index) {
    struct zset_large large = {NO_PAGE, 0};
    if (UNLIKELY(zset_run_slot(run, index) & ZSET_SLOT_LARGE))
        memcpy(&large, run->records + zset_run_offset(run, index), sizeof large);
    return large;
}

static inline struct slice zset_run_member(const struct zset_run *run, size_t index) {
    unsigned slot = zset_run_slot(run, index);
    if (UNLIKELY(slot & ZSET_SLOT_LARGE)) {
        uint32_t page = zset_run_large(run, index).page;
        return (struct slice){pages_read(run->pages, page), pages_size(run->pages, page)};
    }
    size_t start = zset_run_offset(run, index), score_size = sizeof(double) - zset_slot_dropped_bytes(slot);
    return (struct slice){(const char *)run->records + start, (slot & ZSET_SLOT_END_MASK) - score_size - start};
}

/* The first index from `from` on whose tag is that of `hash`, or the count. */
static inline size_t zset_run_next_tagged(const struct zset_run *run, size_t from, uint32_t hash) {
    const uint8_t *tag = memchr(run->tags + from, (uint8_t)hash, run->count - from);
    return tag ? (size_t)(tag - run->tags) : run->count;
}

/* Whether a member comes before the bound, where their scores do not decide it. */
static inline bool zset_bound_follows_member(const struct zset_bound *bound, struct slice member) {
    return slice_compare(member, bound->member) < (int)bound->after;
}

/* The member's index, or the count. */
size_t zset_run_find(const struct zset_run *run, struct slice member, uint32_t hash);
size_t zset_run_count_before(const struct zset_run *run, const struct zset_bound *bound);

/* The size that a run of `size` bytes has with one more record. */
size_t zset_run_size_with(size_t size, const struct zset_record *record);
/* These take a run's bytes and its present size, need room for the result, and return the new size. */
size_t zset_run_insert(uint8_t *bytes, size_t size, size_t index, const struct zset_record *record);
size_t zset_run_cut(uint8_t *bytes, size_t size, size_t index, size_t count);
/* Writes a run of records that are in order. */
void zset_run_write(uint8_t *to, const struct zset_record *records, size_t count);
/* Writes one run from two that are not empty, and returns its size. */
size_t zset_run_join(uint8_t *to, const struct zset_run *low, const struct zset_run *high);
