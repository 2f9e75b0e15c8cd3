/*
 * The order of a large sorted set's leaves: a tree whose branches count the members below them. Private to sorted sets.
 *
 * A branch knows each child's least score and first leaf, and holds no member: where scores tie, it reads that leaf.
 */
#pragma once

#include "types/zset/root.h"
#include "types/zset/run.h"

enum {
    ZSET_TREE_MAX_HEIGHT = 12
};

/* The way to a leaf. Each change below spoils it. */
struct zset_path {
    struct zset_step {
        uint32_t branch, child;
    } steps[ZSET_TREE_MAX_HEIGHT]; /* from the leaf's parent up */
    uint32_t leaf;
};

static inline struct zset_run zset_leaf_run(const struct pages *pages, uint32_t leaf) {
    return zset_run_open(pages_read(pages, leaf), pages_size(pages, leaf), pages);
}

/* To the last leaf that starts before the bound, or else to the first. */
void zset_tree_seek(const struct pages *pages, const struct zset_bound *bound, struct zset_path *path);
/* To the leaf that holds `rank`. Returns the rank of its first member. */
size_t zset_tree_seek_rank(const struct pages *pages, size_t rank, struct zset_path *path);
size_t zset_tree_first_rank(const struct pages *pages, const struct zset_path *path);
/* To the leaf before (-1) or after (1) under the same parent. False when there is none. */
bool zset_tree_sibling(const struct pages *pages, const struct zset_path *path, int side, struct zset_path *sibling);
bool zset_tree_is_first(const struct pages *pages, const struct zset_path *path);
bool zset_tree_is_last(const struct pages *pages, const struct zset_path *path);

/* Call when the leaf has gained or lost members and is not empty. It leaves paths whole. */
void zset_tree_recount(struct pages *pages, const struct zset_path *path, int64_t change);
/* Call when the path's leaf has passed its last members to `leaf`, a new one. */
void zset_tree_insert_after(struct pages *pages, const struct zset_path *path, uint32_t leaf);
/* Frees the leaf, with `count` members as the tree knows it, unless it is the only one: that it empties. */
void zset_tree_remove(struct pages *pages, const struct zset_path *path, size_t count);
