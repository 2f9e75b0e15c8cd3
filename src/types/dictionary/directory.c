#include "types/dictionary/directory.h"

#include "base/random.h"

/* Leaves of few records vary much in depth, which swells the directory: so a leaf of long records may be larger. */
enum {
    SPLIT_BYTES = 4096,
    SPLIT_MIN_COUNT = 32
};

static bool is_full(size_t count, size_t record_bytes) {
    return count >= LEAF_MAX_COUNT || (record_bytes > SPLIT_BYTES && count >= SPLIT_MIN_COUNT);
}

static void enrol(struct pages *pages, uint32_t page, uint32_t index) {
    ((uint32_t *)pages_write(pages, dictionary_root(pages)->leaf_list))[index] = page;
    ((struct dictionary_leaf *)pages_write(pages, page))->list_index = index;
}

static void set_leaf_count(struct pages *pages, uint32_t count) {
    struct dictionary_root *root = dictionary_root(pages);
    root->leaf_count = count;
    pages_resize(pages, root->leaf_list, count * sizeof(uint32_t));
}

/* Makes `page` the leaf for `position`, and for all that share its prefix. */
static void point_at(struct pages *pages, uint32_t page, uint64_t position) {
    struct dictionary_root *root = dictionary_root(pages);
    size_t run = (size_t)1 << (root->depth - ((const struct dictionary_leaf *)pages_read(pages, page))->depth);
    uint32_t *first = pages_write(pages, root->directory);
    first += (position >> (POSITION_BITS - root->depth)) & ~(run - 1);
    for (size_t i = 0; i < run; i++)
        first[i] = page;
    root->deepest_leaf_count += run == 1;
}

struct pages *directory_create(struct memory *memory, bool has_values) {
    struct pages *pages = pages_create(memory);
    struct dictionary_root *root = dictionary_root(pages);
    /* A secret of its own: members that arrive in another table's order would otherwise deepen one end of this one. */
    *root = (struct dictionary_root){.seed = random_seed(), .leaf_count = 1, .has_values = has_values};
    root->directory = pages_add(pages, sizeof(uint32_t));
    root->leaf_list = pages_add(pages, sizeof(uint32_t));
    uint32_t page = dictionary_leaf_create(pages, 0, &(struct leaf_selection){0}, 1);
    enrol(pages, page, 0);
    point_at(pages, page, 0);
    return pages;
}

static void deepen(struct pages *pages) {
    struct dictionary_root *root = dictionary_root(pages);
    CHECK(root->depth < POSITION_BITS);
    size_t size = (size_t)1 << root->depth++;
    uint32_t *leaves = pages_resize(pages, root->directory, 2 * size * sizeof *leaves);
    for (size_t i = size; i-- > 0;)
        leaves[2 * i] = leaves[2 * i + 1] = leaves[i];
    root->deepest_leaf_count = 0;
}

static void flatten(struct pages *pages) {
    struct dictionary_root *root = dictionary_root(pages);
    size_t size = (size_t)1 << --root->depth;
    uint32_t *leaves = pages_write(pages, root->directory);
    for (size_t i = 0; i < size; i++)
        leaves[i] = leaves[2 * i];
    root->deepest_leaf_count = size == 1;
    for (size_t i = 0; i + 1 < size; i += 2)
        root->deepest_leaf_count += leaves[i] != leaves[i + 1] ? 2 : 0;
    pages_resize(pages, root->directory, size * sizeof *leaves);
}

static void retire(struct pages *pages, uint32_t page) {
    struct dictionary_root *root = dictionary_root(pages);
    root->deepest_leaf_count -= ((const struct dictionary_leaf *)pages_read(pages, page))->depth == root->depth;
    pages_remove(pages, page);
}

/* The last bit of a prefix of this length. */
static uint64_t prefix_bit(unsigned depth) {
    return UINT64_C(1) << (POSITION_BITS - depth);
}

/* Returns a position in the larger half. */
static uint64_t split(struct pages *pages, uint64_t position) {
    struct dictionary_root *root = dictionary_root(pages);
    uint32_t page = directory_leaf(pages, position);
    const struct dictionary_leaf *leaf = pages_read(pages, page);
    unsigned depth = leaf->depth + 1U;
    if (depth > root->depth)
        deepen(pages);
    uint64_t bit = prefix_bit(depth);
    struct leaf_selection halves[2] = {{.leaf = leaf}, {.leaf = leaf}};
    for (size_t i = 0; i < leaf->count; i++) {
        struct record record = directory_record(pages, leaf, i);
        struct leaf_selection *half = &halves[(directory_position(directory_record_hash(pages, &record)) & bit) != 0];
        half->indexes[half->count++] = (uint8_t)i;
    }
    uint32_t low = dictionary_leaf_create(pages, depth, &halves[0], 1),
             high = dictionary_leaf_create(pages, depth, &halves[1], 1);
    set_leaf_count(pages, root->leaf_count + 1);
    enrol(pages, low, leaf->list_index);
    enrol(pages, high, root->leaf_count - 1);
    retire(pages, page);
    point_at(pages, low, position & ~bit);
    point_at(pages, high, position | bit);
    return halves[1].count > halves[0].count ? position | bit : position & ~bit;
}

void directory_split_if_full(struct pages *pages, uint64_t position) {
    for (;; position = split(pages, position)) {
        const struct dictionary_leaf *leaf = pages_read(pages, directory_leaf(pages, position));
        if (LIKELY(!is_full(leaf->count, leaf->record_bytes)))
            return;
    }
}

static struct leaf_selection select_all(const struct dictionary_leaf *leaf) {
    struct leaf_selection all = {.leaf = leaf, .count = leaf->count};
    for (size_t i = 0; i < all.count; i++)
        all.indexes[i] = (uint8_t)i;
    return all;
}

static void merge(struct pages *pages, uint64_t position, uint32_t page, uint32_t sibling_page) {
    struct dictionary_root *root = dictionary_root(pages);
    const struct dictionary_leaf *leaf = pages_read(pages, page), *sibling = pages_read(pages, sibling_page);
    struct leaf_selection both[] = {select_all(leaf), select_all(sibling)};
    uint32_t merged = dictionary_leaf_create(pages, leaf->depth - 1U, both, COUNT_OF(both));
    uint32_t vacated = sibling->list_index, last = root->leaf_count - 1;
    enrol(pages, merged, leaf->list_index);
    if (vacated != last)
        enrol(pages, directory_leaves(pages)[last], vacated);
    set_leaf_count(pages, last);
    retire(pages, page);
    retire(pages, sibling_page);
    point_at(pages, merged, position);
    if (!root->deepest_leaf_count)
        flatten(pages);
}

void directory_merge_if_sparse(struct pages *pages, uint64_t position) {
    for (;;) {
        uint32_t page = directory_leaf(pages, position);
        const struct dictionary_leaf *leaf = pages_read(pages, page);
        if (!leaf->depth || is_full(2 * (size_t)leaf->count, 2 * (size_t)leaf->record_bytes))
            return;
        uint32_t sibling_page = directory_leaf(pages, position ^ prefix_bit(leaf->depth));
        const struct dictionary_leaf *sibling = pages_read(pages, sibling_page);
        size_t count = (size_t)leaf->count + sibling->count, bytes = (size_t)leaf->record_bytes + sibling->record_bytes;
        if (sibling->depth != leaf->depth || is_full(2 * count, 2 * bytes))
            return;
        merge(pages, position, page, sibling_page);
    }
}
