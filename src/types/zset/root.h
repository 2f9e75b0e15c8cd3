/* What a large sorted set keeps in the root of its pages. Private to sorted sets. */
#pragma once

#include <assert.h>

#include "base/check.h"
#include "base/hashing.h"
#include "types/pages.h"

struct zset_root {
    uint64_t seed;
    uint64_t member_bytes;
    /* The tree. */
    uint32_t top;    /* the one leaf, while `height` is 0 */
    uint32_t height; /* levels of branches */
    /* The table. */
    uint32_t directory;
    uint32_t depth;         /* bits of a hash that index the directory */
    uint32_t deepest_count; /* segments of that depth */
};

static_assert(sizeof(struct zset_root) <= PAGES_ROOT_BYTES, "the root must fit");

static inline const struct zset_root *zset_root(const struct pages *pages) {
    return (const struct zset_root *)(const void *)pages->root;
}

static inline struct zset_root *zset_writable_root(struct pages *pages) {
    return (struct zset_root *)(void *)pages->root;
}

static inline uint32_t zset_hash(const struct pages *pages, struct slice member) {
    return (uint32_t)hashing_of(member, zset_root(pages)->seed);
}
