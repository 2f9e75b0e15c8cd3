/*
 * Finds the longest of a fixed set of prefixes that a key starts with. A search looks only at the bytes on which the
 * prefixes differ, and compares in full once, at the end: a few loads, however many prefixes there are.
 */
#pragma once

#include "memory/buffer.h"

enum {
    PREFIX_TREE_MAX_COUNT = 1024,
    PREFIX_TREE_MAX_BYTES = 512
};

/* Lies inside what the prefix stands for. */
struct prefix {
    struct slice bytes;
    /* The rest is the tree's own. */
    struct prefix *shorter;   /* the longest other prefix that this one starts with */
    uint64_t head, head_mask; /* its first eight bytes, or as many as it has */
};

struct prefix_node {
    struct prefix *longest; /* on the way to this node, or NULL */
    uint32_t branches_at;
    uint16_t depth; /* the place in the key of the byte to branch on */
    uint16_t first_byte, branch_count;
};

struct prefix_tree {
    struct buffer nodes;    /* the root first */
    struct buffer branches; /* uint16_t numbers of nodes; 0 for none */
};

/* Replaces the tree, which starts zeroed. The prefixes are distinct, in slice_compare's order, and must stay. */
void prefix_tree_build(struct prefix_tree *tree, struct memory *memory, struct prefix *const *prefixes, size_t count);
void prefix_tree_free(struct prefix_tree *tree);

static inline bool prefix_starts(const struct prefix *prefix, struct slice key) {
    uint64_t head;
    if (key.length < sizeof head)
        return slice_starts_with(key, prefix->bytes);
    memcpy(&head, key.data, sizeof head);
    return (head & prefix->head_mask) == prefix->head &&
           (prefix->bytes.length <= sizeof head || slice_starts_with(key, prefix->bytes));
}

/* NULL when none matches. The tree must have been built from at least one. */
static inline struct prefix *prefix_tree_match(const struct prefix_tree *tree, struct slice key) {
    const struct prefix_node *nodes = (const void *)tree->nodes.data, *node = nodes;
    const uint16_t *branches = (const void *)tree->branches.data;
    while (node->branch_count && node->depth < key.length) {
        unsigned branch = (unsigned)(uint8_t)key.data[node->depth] - node->first_byte;
        if (branch >= node->branch_count || !branches[node->branches_at + branch])
            break;
        node = &nodes[branches[node->branches_at + branch]];
    }
    struct prefix *prefix = node->longest;
    while (prefix && !prefix_starts(prefix, key))
        prefix = prefix->shorter;
    return prefix;
}
