#include "keyspace/rules/prefix_tree.h"

#include "base/check.h"

static size_t shared_length(struct slice a, struct slice b) {
    size_t length = 0;
    while (length < a.length && length < b.length && a.data[length] == b.data[length])
        length++;
    return length;
}

static uint8_t byte_at(const struct prefix *prefix, size_t depth) {
    return (uint8_t)prefix->bytes.data[depth];
}

/* Adds the node for the prefixes from `first` up to `end`, and those below it. Returns its number. */
static uint16_t add_node(struct prefix_tree *tree, struct prefix *const *first, struct prefix *const *end,
                         struct prefix *longest) {
    struct prefix_node node = {.longest = longest,
                               .depth = (uint16_t)shared_length(first[0]->bytes, end[-1]->bytes),
                               .branches_at = (uint32_t)(tree->branches.length / sizeof(uint16_t))};
    if (first[0]->bytes.length == node.depth) {
        first[0]->shorter = longest;
        node.longest = *first++;
    }
    if (first < end) {
        node.first_byte = byte_at(first[0], node.depth);
        node.branch_count = (uint16_t)(byte_at(end[-1], node.depth) - node.first_byte + 1);
        size_t size = node.branch_count * sizeof(uint16_t);
        memset(buffer_extend(&tree->branches, size), 0, size);
    }
    uint16_t number = (uint16_t)(tree->nodes.length / sizeof node);
    buffer_append(&tree->nodes, &node, sizeof node);
    for (struct prefix *const *next = first; first < end; first = next) {
        uint8_t byte = byte_at(*first, node.depth);
        while (next < end && byte_at(*next, node.depth) == byte)
            next++;
        uint16_t child = add_node(tree, first, next, node.longest);
        ((uint16_t *)(void *)tree->branches.data)[node.branches_at + byte - node.first_byte] = child;
    }
    return number;
}

void prefix_tree_build(struct prefix_tree *tree, struct memory *memory, struct prefix *const *prefixes, size_t count) {
    CHECK(count <= PREFIX_TREE_MAX_COUNT);
    prefix_tree_free(tree);
    *tree = (struct prefix_tree){{.memory = memory}, {.memory = memory}};
    for (size_t i = 0; i < count; i++) {
        size_t length = MIN(prefixes[i]->bytes.length, sizeof(uint64_t));
        prefixes[i]->head = prefixes[i]->head_mask = 0;
        memcpy(&prefixes[i]->head, prefixes[i]->bytes.data, length);
        memset(&prefixes[i]->head_mask, UINT8_MAX, length);
    }
    if (count)
        add_node(tree, prefixes, prefixes + count, NULL);
}

void prefix_tree_free(struct prefix_tree *tree) {
    buffer_free(&tree->nodes);
    buffer_free(&tree->branches);
}
