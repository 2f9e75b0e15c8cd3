/*
 * One page of a large hash or set: the records whose hashes share a prefix, in no order, with a byte of each hash.
 *
 *   | struct dictionary_leaf | tags 1 each | offsets 2 each | records | slack |
 *
 * The two arrays have room for the count, rounded up, so that most insertions only append.
 */
#pragma once

#include "base/check.h"
#include "types/pages.h"

enum {
    LEAF_MAX_COUNT = 128,
    LEAF_SLOT_STEP = 16
};

struct dictionary_leaf {
    uint32_t list_index;
    uint16_t record_bytes;
    uint8_t count;
    uint8_t depth; /* the length of the prefix, in bits */
    uint8_t tags[];
};

static inline const uint16_t *leaf_offsets(const struct dictionary_leaf *leaf) {
    return (const void *)(leaf->tags + round_up(leaf->count, LEAF_SLOT_STEP));
}

static inline const uint8_t *leaf_records(const struct dictionary_leaf *leaf) {
    return (const void *)(leaf_offsets(leaf) + round_up(leaf->count, LEAF_SLOT_STEP));
}

static inline const uint8_t *leaf_record(const struct dictionary_leaf *leaf, size_t index) {
    return leaf_records(leaf) + leaf_offsets(leaf)[index];
}

/* The records of `leaf` to carry into a new one. */
struct leaf_selection {
    const struct dictionary_leaf *leaf;
    size_t count;
    uint8_t indexes[LEAF_MAX_COUNT];
};

/* Returns the number of a new leaf with these records. Its `list_index` is left to the caller. */
uint32_t dictionary_leaf_create(struct pages *pages, unsigned depth, const struct leaf_selection *selections,
                                size_t count);
/* Adds a record of `size` uninitialised bytes, and returns them. */
uint8_t *dictionary_leaf_append(struct pages *pages, uint32_t page, uint8_t tag, size_t size);
/* Returns the record for writing, with its first bytes kept. */
uint8_t *dictionary_leaf_resize_record(struct pages *pages, uint32_t page, size_t index, size_t size);
void dictionary_leaf_remove(struct pages *pages, uint32_t page, size_t index);
