#include "types/zset/tree.h"

enum {
    MAX_CHILDREN = 64,
    FEW_CHILDREN = MAX_CHILDREN / 4,
    MERGED_CHILDREN = MAX_CHILDREN * 3 / 4,
};

/* A branch is an array of these, as long as its page. */
struct child {
    double least_score;
    uint64_t count;
    uint32_t page, first_leaf;
};

static size_t width_of(const struct pages *pages, uint32_t branch) {
    return pages_size(pages, branch) / sizeof(struct child);
}

static inline bool starts_before(const struct pages *pages, const struct child *child, const struct zset_bound *bound) {
    if (bound->by_score && child->least_score != bound->score)
        return child->least_score < bound->score;
    if (!bound->by_member)
        return bound->after;
    struct zset_run run = zset_leaf_run(pages, child->first_leaf);
    return zset_bound_follows_member(bound, zset_run_member(&run, 0));
}

void zset_tree_seek(const struct pages *pages, const struct zset_bound *bound, struct zset_path *path) {
    uint32_t page = zset_root(pages)->top;
    for (size_t level = zset_root(pages)->height; level-- > 0;) {
        const struct child *children = pages_read(pages, page);
        size_t at = 0;
        for (size_t left = width_of(pages, page); left > 1; left -= left / 2)
            at += starts_before(pages, &children[at + left / 2], bound) * (left / 2);
        path->steps[level] = (struct zset_step){page, (uint32_t)at};
        page = children[at].page;
    }
    path->leaf = page;
}

size_t zset_tree_seek_rank(const struct pages *pages, size_t rank, struct zset_path *path) {
    CHECK(rank < pages->count);
    uint32_t page = zset_root(pages)->top;
    size_t first = 0, count = pages->count;
    for (size_t level = zset_root(pages)->height; level-- > 0;) {
        const struct child *children = pages_read(pages, page);
        size_t at = 0;
        if (rank - first <= count / 2) {
            for (; rank >= first + children[at].count; at++)
                first += children[at].count;
        } else {
            for (at = width_of(pages, page), first += count; rank < first;)
                first -= children[--at].count;
        }
        path->steps[level] = (struct zset_step){page, (uint32_t)at};
        page = children[at].page;
        count = children[at].count;
    }
    path->leaf = page;
    return first;
}

static size_t count_below(const struct child *children, size_t width) {
    size_t count = 0;
    for (size_t i = 0; i < width; i++)
        count += children[i].count;
    return count;
}

size_t zset_tree_first_rank(const struct pages *pages, const struct zset_path *path) {
    size_t rank = 0;
    for (size_t level = 0; level < zset_root(pages)->height; level++)
        rank += count_below(pages_read(pages, path->steps[level].branch), path->steps[level].child);
    return rank;
}

bool zset_tree_sibling(const struct pages *pages, const struct zset_path *path, int side, struct zset_path *sibling) {
    if (zset_root(pages)->height == 0)
        return false;
    uint32_t branch = path->steps[0].branch, at = path->steps[0].child + (uint32_t)side;
    if (at >= width_of(pages, branch))
        return false;
    *sibling = *path;
    sibling->steps[0].child = at;
    sibling->leaf = ((const struct child *)pages_read(pages, branch))[at].page;
    return true;
}

bool zset_tree_is_first(const struct pages *pages, const struct zset_path *path) {
    for (size_t level = 0; level < zset_root(pages)->height; level++) {
        if (path->steps[level].child > 0)
            return false;
    }
    return true;
}

bool zset_tree_is_last(const struct pages *pages, const struct zset_path *path) {
    for (size_t level = 0; level < zset_root(pages)->height; level++) {
        if (path->steps[level].child + 1 < width_of(pages, path->steps[level].branch))
            return false;
    }
    return true;
}

static struct child describe_leaf(const struct pages *pages, uint32_t leaf) {
    struct zset_run run = zset_leaf_run(pages, leaf);
    return (struct child){zset_run_score(&run, 0), run.count, leaf, leaf};
}

static struct child describe_branch(const struct pages *pages, uint32_t branch) {
    const struct child *children = pages_read(pages, branch);
    return (struct child){children->least_score, count_below(children, width_of(pages, branch)), branch,
                          children->first_leaf};
}

/* Tells the branches from `level` up of a change in the node below, whose first member `first` describes. */
static void update_above(struct pages *pages, const struct zset_path *path, size_t level, const struct child *first,
                         int64_t change) {
    for (; level < zset_root(pages)->height; level++) {
        struct child *children = pages_write(pages, path->steps[level].branch);
        struct child *child = &children[path->steps[level].child];
        child->count += (uint64_t)change;
        if (first) {
            child->least_score = first->least_score;
            child->first_leaf = first->first_leaf;
        }
        first = child == children ? first : NULL;
    }
    pages->count += (uint64_t)change;
}

void zset_tree_recount(struct pages *pages, const struct zset_path *path, int64_t change) {
    struct child leaf = describe_leaf(pages, path->leaf);
    update_above(pages, path, 0, &leaf, change);
}

static uint32_t create_branch(struct pages *pages, const struct child *children, size_t width) {
    uint32_t branch = pages_add(pages, width * sizeof *children);
    memcpy(pages_write(pages, branch), children, width * sizeof *children);
    return branch;
}

void zset_tree_insert_after(struct pages *pages, const struct zset_path *path, uint32_t leaf) {
    struct zset_root *root = zset_writable_root(pages);
    struct child halves[2] = {describe_leaf(pages, path->leaf), describe_leaf(pages, leaf)};
    for (size_t level = 0; level < root->height; level++) {
        uint32_t branch = path->steps[level].branch;
        size_t at = path->steps[level].child, width = width_of(pages, branch) + 1, kept = width / 2;
        struct child *children = pages_resize(pages, branch, width * sizeof *children);
        memmove(children + at + 1, children + at, (width - 1 - at) * sizeof *children);
        memcpy(children + at, halves, sizeof halves);
        if (width <= MAX_CHILDREN)
            return;
        halves[1] = describe_branch(pages, create_branch(pages, children + kept, width - kept));
        pages_resize(pages, branch, kept * sizeof *children);
        halves[0] = describe_branch(pages, branch);
    }
    CHECK(root->height < ZSET_TREE_MAX_HEIGHT);
    root->top = create_branch(pages, halves, COUNT_OF(halves));
    root->height++;
}

/* Frees the child's page. The branch must keep another. */
static const struct child *remove_child(struct pages *pages, uint32_t branch, size_t at) {
    size_t width = width_of(pages, branch) - 1;
    struct child *children = pages_write(pages, branch);
    pages_remove(pages, children[at].page);
    memmove(children + at, children + at + 1, (width - at) * sizeof *children);
    return pages_resize(pages, branch, width * sizeof *children);
}

/* Joins the branches at `at` and after it, if there are both and they are narrow enough. */
static bool try_merge(struct pages *pages, uint32_t parent, size_t at) {
    if (at + 1 >= width_of(pages, parent))
        return false;
    struct child *pair = (struct child *)pages_write(pages, parent) + at;
    size_t low_size = pages_size(pages, pair[0].page), high_size = pages_size(pages, pair[1].page);
    if (low_size + high_size > MERGED_CHILDREN * sizeof *pair)
        return false;
    char *joined = pages_resize(pages, pair[0].page, low_size + high_size);
    memcpy(joined + low_size, pages_read(pages, pair[1].page), high_size);
    pair[0].count += pair[1].count;
    remove_child(pages, parent, at + 1);
    return true;
}

/* From a branch at `level` that has lost a child. */
static void rebalance(struct pages *pages, const struct zset_path *path, size_t level) {
    struct zset_root *root = zset_writable_root(pages);
    for (; level + 1 < root->height && width_of(pages, path->steps[level].branch) <= FEW_CHILDREN; level++) {
        struct zset_step up = path->steps[level + 1];
        if (!try_merge(pages, up.branch, up.child) && !(up.child > 0 && try_merge(pages, up.branch, up.child - 1)))
            break;
    }
    for (; root->height > 0 && width_of(pages, root->top) == 1; root->height--) {
        uint32_t only = ((const struct child *)pages_read(pages, root->top))->page;
        pages_remove(pages, root->top);
        root->top = only;
    }
}

void zset_tree_remove(struct pages *pages, const struct zset_path *path, size_t count) {
    if (zset_root(pages)->height == 0) {
        pages_resize(pages, path->leaf, 0);
        pages->count = 0;
        return;
    }
    size_t level = 0;
    for (uint32_t page = path->leaf; width_of(pages, path->steps[level].branch) == 1; level++) {
        pages_remove(pages, page);
        page = path->steps[level].branch;
    }
    const struct child *first = remove_child(pages, path->steps[level].branch, path->steps[level].child);
    update_above(pages, path, level + 1, first, -(int64_t)count);
    rebalance(pages, path, level);
}
