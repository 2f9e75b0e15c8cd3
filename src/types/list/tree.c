/*
 * A node is a page that is exactly an array of branches. So a sparse node wastes nothing, and is removed only when it
 * empties; a level is added only after WIDTH_MAX / 2 splits of the one below, which bounds the height all the same.
 */
#include "types/list/tree.h"

#include <assert.h>
#include <string.h>

#include "base/check.h"

enum {
    WIDTH_MAX = 64,
    HEIGHT_MAX = 14
};

static_assert(sizeof(struct list_root) <= PAGES_ROOT_BYTES, "the root must fit");

struct branch {
    uint64_t count;
    uint32_t page;
};

/* From the top down. */
struct path {
    struct {
        uint32_t node, slot;
    } steps[HEIGHT_MAX];
    uint32_t leaf;
    size_t first;
};

static uint32_t width_of(const struct pages *pages, uint32_t node) {
    return (uint32_t)(pages_size(pages, node) / sizeof(struct branch));
}

/* An index past the end leads to the last leaf. A node's last count is never read, so `last_drift` does not matter. */
static void descend(const struct pages *pages, size_t index, struct path *path) {
    const struct list_root *root = list_root(pages);
    uint32_t page = root->top;
    size_t first = 0;
    for (uint32_t level = 0; level < root->height; level++) {
        const struct branch *branches = pages_read(pages, page);
        uint32_t slot = 0;
        for (uint32_t last = width_of(pages, page) - 1; slot < last; slot++) {
            size_t end = (first ? first : (size_t)root->first_drift) + branches[slot].count;
            if (index < end)
                break;
            first = end;
        }
        path->steps[level].node = page;
        path->steps[level].slot = slot;
        page = branches[slot].page;
    }
    path->leaf = page;
    path->first = first;
}

static void add_along(struct pages *pages, const struct path *path, uint32_t levels, int64_t change) {
    for (uint32_t level = 0; change && level < levels; level++) {
        struct branch *branches = pages_write(pages, path->steps[level].node);
        branches[path->steps[level].slot].count += (uint64_t)change;
    }
}

/* Returns the leaf at one edge of the tree, after adding `change` to the counts above it. */
static uint32_t follow_edge(struct pages *pages, bool last, int64_t change) {
    const struct list_root *root = list_root(pages);
    uint32_t page = root->top;
    for (uint32_t level = 0; level < root->height; level++) {
        uint32_t slot = last ? width_of(pages, page) - 1 : 0;
        if (change)
            ((struct branch *)pages_write(pages, page))[slot].count += (uint64_t)change;
        page = ((const struct branch *)pages_read(pages, page))[slot].page;
    }
    return page;
}

/* Comes before and after each change of shape. */
static void settle_ends(struct pages *pages) {
    struct list_root *root = list_writable_root(pages);
    root->first_leaf = follow_edge(pages, false, root->first_drift);
    root->last_leaf = follow_edge(pages, true, root->last_drift);
    root->first_drift = root->last_drift = 0;
}

void list_tree_init(struct pages *pages, uint32_t leaf, size_t count) {
    list_writable_root(pages)->top = leaf;
    pages->count = count;
    settle_ends(pages);
}

uint32_t list_tree_find(const struct pages *pages, size_t index, size_t *first) {
    struct path path;
    descend(pages, index, &path);
    *first = path.first;
    return path.leaf;
}

void list_tree_recount(struct pages *pages, uint32_t leaf, size_t first, int64_t change) {
    struct list_root *root = list_writable_root(pages);
    pages->count += (uint64_t)change;
    if (leaf == root->first_leaf) {
        root->first_drift += change;
    } else if (leaf == root->last_leaf) {
        root->last_drift += change;
    } else {
        struct path path;
        descend(pages, first, &path);
        add_along(pages, &path, root->height, change);
    }
}

static void node_insert(struct pages *pages, uint32_t node, uint32_t slot, struct branch branch) {
    uint32_t width = width_of(pages, node);
    struct branch *branches = pages_resize(pages, node, (width + 1) * sizeof branch);
    memmove(branches + slot + 1, branches + slot, (width - slot) * sizeof branch);
    branches[slot] = branch;
}

/* Moves the upper half to a new node, and returns a branch to that. */
static struct branch node_split(struct pages *pages, uint32_t node) {
    uint32_t kept = width_of(pages, node) / 2, moved = width_of(pages, node) - kept;
    struct branch upper = {.page = pages_add(pages, moved * sizeof upper)};
    struct branch *to = pages_write(pages, upper.page);
    const struct branch *from = pages_read(pages, node);
    for (uint32_t slot = 0; slot < moved; slot++) {
        to[slot] = from[kept + slot];
        upper.count += to[slot].count;
    }
    pages_resize(pages, node, kept * sizeof upper);
    return upper;
}

/* Puts a node with one branch above the top. */
static void add_level(struct pages *pages) {
    struct list_root *root = list_writable_root(pages);
    CHECK(root->height < HEIGHT_MAX);
    struct branch only = {pages->count, root->top};
    root->top = pages_add(pages, sizeof only);
    root->height++;
    *(struct branch *)pages_write(pages, root->top) = only;
}

void list_tree_insert(struct pages *pages, uint32_t leaf, size_t first, size_t count) {
    const struct list_root *root = list_root(pages);
    settle_ends(pages);
    if (root->height == 0 || width_of(pages, root->top) >= WIDTH_MAX)
        add_level(pages);
    struct path path;
    descend(pages, first, &path);
    uint32_t level = root->height - 1;
    add_along(pages, &path, level, (int64_t)count);
    node_insert(pages, path.steps[level].node, path.steps[level].slot + (first != path.first),
                (struct branch){count, leaf});
    pages->count += count;
    for (; level > 0 && width_of(pages, path.steps[level].node) >= WIDTH_MAX; level--) {
        struct branch upper = node_split(pages, path.steps[level].node);
        uint32_t parent = path.steps[level - 1].node, slot = path.steps[level - 1].slot;
        ((struct branch *)pages_write(pages, parent))[slot].count -= upper.count;
        node_insert(pages, parent, slot + 1, upper);
    }
    settle_ends(pages);
}

static void remove_lone_levels(struct pages *pages) {
    struct list_root *root = list_writable_root(pages);
    for (; root->height > 0 && width_of(pages, root->top) == 1; root->height--) {
        uint32_t below = ((const struct branch *)pages_read(pages, root->top))->page;
        pages_remove(pages, root->top);
        root->top = below;
    }
}

void list_tree_remove(struct pages *pages, size_t first) {
    CHECK(list_root(pages)->height > 0);
    settle_ends(pages);
    struct path path;
    descend(pages, first, &path);
    pages_remove(pages, path.leaf);
    uint32_t level = list_root(pages)->height - 1;
    for (; level > 0 && width_of(pages, path.steps[level].node) == 1; level--)
        pages_remove(pages, path.steps[level].node);

    uint32_t node = path.steps[level].node, slot = path.steps[level].slot, width = width_of(pages, node) - 1;
    struct branch *branches = pages_write(pages, node);
    uint64_t count = branches[slot].count;
    memmove(branches + slot, branches + slot + 1, (width - slot) * sizeof *branches);
    pages_resize(pages, node, width * sizeof *branches);
    add_along(pages, &path, level, -(int64_t)count);
    pages->count -= count;
    remove_lone_levels(pages);
    settle_ends(pages);
}
