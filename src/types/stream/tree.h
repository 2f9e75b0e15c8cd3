/*
 * A B+tree of fixed records in a stream's pages. A record is a few 64-bit words, of which the first are its key. Every
 * ordered part of a stream is such a tree. It is made for keys that mostly come at the end and go from the start.
 */
#pragma once

#include "types/pages.h"

enum stream_tree_shape {
    STREAM_TREE_NODES,   /* struct stream_node_link */
    STREAM_TREE_PENDING, /* struct stream_pending */
    STREAM_TREE_IDS,     /* struct stream_id */
    STREAM_TREE_TRIPLES, /* three words, all of them the key */
    STREAM_TREE_NAMES,   /* struct stream_name_link */
    STREAM_TREE_GARBAGE, /* struct stream_garbage */
};

/* Start from {.shape = s}. */
struct stream_tree {
    uint32_t root;
    uint16_t height, shape;
    uint64_t count;
};

/* The place of a record, which lasts until the tree is changed. */
struct stream_spot {
    uint32_t leaf, index;
};

enum stream_seek {
    SEEK_AT_OR_AFTER,
    SEEK_AFTER,
    SEEK_AT_OR_BEFORE,
    SEEK_BEFORE
};

/* These return the record at `spot`, or NULL when there is none. */
const void *stream_tree_seek(const struct pages *pages, const struct stream_tree *tree, const void *key,
                             enum stream_seek seek, struct stream_spot *spot);
const void *stream_tree_find(const struct pages *pages, const struct stream_tree *tree, const void *key,
                             struct stream_spot *spot);
const void *stream_tree_first(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot);
const void *stream_tree_last(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot);
const void *stream_tree_next(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot);
const void *stream_tree_previous(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot);

#define STREAM_TREE_EACH(type, record, pages, tree, spot)                     \
    for (const type *record = stream_tree_first(pages, tree, spot); (record); \
         (record) = stream_tree_next(pages, tree, spot))

const void *stream_tree_read(const struct pages *pages, const struct stream_tree *tree, struct stream_spot spot);
/* The key must stay as it is. */
void *stream_tree_write(struct pages *pages, const struct stream_tree *tree, struct stream_spot spot);
/* False, with no change, when the key is there already. Neither takes an argument that points into the tree. */
bool stream_tree_insert(struct pages *pages, struct stream_tree *tree, const void *record);
/* False when the key is absent. */
bool stream_tree_remove(struct pages *pages, struct stream_tree *tree, const void *key);

/* For work on whole pages. A leaf's records lie side by side. */
size_t stream_tree_page_length(const struct pages *pages, uint32_t page);
/* The subtree under a tree's root at `index`. Its `count` is not set. */
struct stream_tree stream_tree_child(const struct pages *pages, const struct stream_tree *tree, size_t index);
/* Takes the first leaf out, as a tree of its own. */
struct stream_tree stream_tree_cut_first_leaf(struct pages *pages, struct stream_tree *tree);
