/*
 * The order of a large list's leaves: a tree whose branches count the elements below them. Private to lists.
 *
 * The first and last leaves are at hand in the root, and changes to their counts gather there until the tree's shape
 * next changes. So a push or a pop touches one page.
 */
#pragma once

#include "types/pages.h"

struct list_root {
    uint32_t top;    /* the one leaf, while `height` is 0 */
    uint32_t height; /* levels of branches */
    uint32_t first_leaf, last_leaf;
    int64_t first_drift, last_drift; /* what the counts above those two lack */
    uint64_t large_count;            /* elements in pages of their own */
};

static inline const struct list_root *list_root(const struct pages *pages) {
    return (const struct list_root *)(const void *)pages->root;
}

static inline struct list_root *list_writable_root(struct pages *pages) {
    return (struct list_root *)(void *)pages->root;
}

/* These keep `pages->count`. A leaf is named by `first`, the index of its first element. */
void list_tree_init(struct pages *pages, uint32_t leaf, size_t count);
/* The leaf that holds the element at `index`. */
uint32_t list_tree_find(const struct pages *pages, size_t index, size_t *first);
/* The leaf must keep an element. */
void list_tree_recount(struct pages *pages, uint32_t leaf, size_t first, int64_t change);
/* `first` is where a leaf starts now, or the end of the list. */
void list_tree_insert(struct pages *pages, uint32_t leaf, size_t first, size_t count);
/* Frees the leaf, which is not the only one. */
void list_tree_remove(struct pages *pages, size_t first);
