/* A set of hash slots, laid out as it travels on the bus. */
#pragma once

#include "base/hash_slot.h"

struct slot_set {
    uint8_t bytes[HASH_SLOT_COUNT / 8];
};

/* The body may change the set. */
#define EACH_HASH_SLOT(slot, set) \
    for (unsigned slot = slot_set_next(set, 0); (slot) < HASH_SLOT_COUNT; (slot) = slot_set_next(set, (slot) + 1))

static inline bool slot_set_has(const struct slot_set *set, unsigned slot) {
    return set->bytes[slot / 8] >> slot % 8 & 1;
}

static inline void slot_set_add(struct slot_set *set, unsigned slot) {
    set->bytes[slot / 8] |= (uint8_t)(1 << slot % 8);
}

static inline void slot_set_remove(struct slot_set *set, unsigned slot) {
    set->bytes[slot / 8] &= (uint8_t) ~(1 << slot % 8);
}

static inline bool slot_set_equal(const struct slot_set *first, const struct slot_set *second) {
    return memcmp(first, second, sizeof *first) == 0;
}

/* The first slot from `from` on whose bit differs from those of `skipped`, or HASH_SLOT_COUNT. */
static inline unsigned slot_set_skip(const struct slot_set *set, unsigned from, uint64_t skipped) {
    for (; from < HASH_SLOT_COUNT; from = (from | 63) + 1) {
        uint64_t word;
        memcpy(&word, &set->bytes[(size_t)from / 64 * 8], sizeof word);
        word = (word ^ skipped) >> from % 64;
        if (word)
            return from + (unsigned)__builtin_ctzll(word);
    }
    return HASH_SLOT_COUNT;
}

static inline unsigned slot_set_next(const struct slot_set *set, unsigned from) {
    return slot_set_skip(set, from, 0);
}

/* The slot after the run of members that `from` is in. */
static inline unsigned slot_set_run_end(const struct slot_set *set, unsigned from) {
    return slot_set_skip(set, from, UINT64_MAX);
}

/* Runs the body for each run of members, from `first` to before `end`. */
#define EACH_SLOT_RANGE(first, end, set)              \
    for (unsigned first = slot_set_next(set, 0), end; \
         (first) < HASH_SLOT_COUNT && ((end) = slot_set_run_end(set, first), true); (first) = slot_set_next(set, end))
