/* The pages that hold a large list's runs, with spare room on the side that grows. Private to lists. */
#pragma once

#include "types/list/run.h"
#include "types/list/tree.h"

struct list_leaf {
    uint16_t begin, size, count;
    uint8_t bytes[];
};

enum {
    LEAF_OVERHEAD_BYTES = sizeof(struct page) + sizeof(struct list_leaf),
    LEAF_MAX_BYTES = MEMORY_PAGE_BYTES - LEAF_OVERHEAD_BYTES
};

static inline struct run leaf_run(const struct pages *pages, uint32_t page, size_t first) {
    const struct list_leaf *leaf = pages_read(pages, page);
    return (struct run){leaf->bytes + leaf->begin, leaf->size, leaf->count, first, page};
}

/* The run that holds the element at `index`; the last for an index just past the end. */
static inline struct run leaf_locate(const struct pages *pages, size_t index) {
    const struct list_root *root = list_root(pages);
    struct run run = leaf_run(pages, root->first_leaf, 0);
    if (index < run.count)
        return run;
    run = leaf_run(pages, root->last_leaf, 0);
    run.first = pages->count - run.count;
    if (index >= run.first)
        return run;
    size_t first;
    uint32_t page = list_tree_find(pages, index, &first);
    return leaf_run(pages, page, first);
}

/* An empty leaf, yet to be put in the tree. */
struct run leaf_create(struct pages *pages, size_t first, size_t size);
/* Replaces `removed` bytes at `offset` by `added` uninitialised ones, and returns those. Updates `run`, whose `count`
   becomes the leaf's. The result must not pass LEAF_MAX_BYTES. */
uint8_t *leaf_splice(struct pages *pages, struct run *run, size_t offset, size_t removed, size_t added);
/* Gives back the spare room. */
void leaf_trim(struct pages *pages, struct run *run);
/* Makes the elements from `index` on a leaf of their own. */
void leaf_split(struct pages *pages, struct run *run, size_t index);
/* After a change, and once the tree has the new count: merges a small leaf, and trims a loose one. Spoils `run`. */
void leaf_tidy(struct pages *pages, struct run *run);
