/*
 * Which leaf of a large hash or set holds which hashes: extendible hashing. The top `depth` bits of a hash index an
 * array of leaves, in which a leaf with a shorter prefix fills a run. Growing or shrinking touches two leaves.
 *
 * The leaf list has each leaf once, for random picks: the runs of the directory can be very unequal.
 */
#pragma once

#include "base/hashing.h"
#include "types/dictionary/deadline_tree.h"
#include "types/dictionary/leaf.h"
#include "types/dictionary/record.h"

enum {
    /* Hashes are placed by their top 32 bits, and tagged by their lowest 8. */
    POSITION_BITS = 32
};

struct dictionary_root {
    uint64_t seed;
    uint32_t directory, leaf_list;
    uint32_t leaf_count, deepest_leaf_count;
    uint8_t depth;
    bool has_values;
    struct deadline_tree deadlines;
};

_Static_assert(sizeof(struct dictionary_root) <= PAGES_ROOT_BYTES, "the root fits");

static inline struct dictionary_root *dictionary_root(const struct pages *pages) {
    return (void *)pages->root;
}

static inline uint64_t directory_position(uint64_t hash) {
    return hash >> (64 - POSITION_BITS);
}

static inline uint32_t directory_leaf(const struct pages *pages, uint64_t position) {
    const struct dictionary_root *root = dictionary_root(pages);
    return ((const uint32_t *)pages_read(pages, root->directory))[position >> (POSITION_BITS - root->depth)];
}

static inline const uint32_t *directory_leaves(const struct pages *pages) {
    return pages_read(pages, dictionary_root(pages)->leaf_list);
}

static inline __attribute__((always_inline)) struct record
directory_record(const struct pages *pages, const struct dictionary_leaf *leaf, size_t index) {
    return record_read(leaf_record(leaf, index), dictionary_root(pages)->has_values, pages);
}

static inline uint64_t directory_record_hash(const struct pages *pages, const struct record *record) {
    return record->spill.page ? record->spill.hash : hashing_of(record->element.member, dictionary_root(pages)->seed);
}

struct pages *directory_create(struct memory *memory, bool has_values);
/* After the leaf at `position` has grown: splits it until it has room for one more record. */
void directory_split_if_full(struct pages *pages, uint64_t position);
/* After it has shrunk. */
void directory_merge_if_sparse(struct pages *pages, uint64_t position);
