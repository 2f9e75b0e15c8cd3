/*
 * A page is a count and that many items: records in a leaf, and in a branch a key followed by a child's number. A child
 * holds the keys from its own on; the first child's key is not used. Pages are never merged. They shrink as they empty
 * and go when they are empty, which keeps the memory in proportion to the records.
 */
#include "types/stream/tree.h"

#include <string.h>

enum {
    PAGE_WORDS = 250,
    FIRST_CAPACITY = 2,
    SHRINK_MIN_CAPACITY = 8,
    ITEM_MAX_WORDS = 5,
    HEIGHT_MAX = 16
};

static const struct {
    uint8_t key_words, record_words;
} shapes[] = {
    [STREAM_TREE_NODES] = {2, 3},   [STREAM_TREE_PENDING] = {2, 5}, [STREAM_TREE_IDS] = {2, 2},
    [STREAM_TREE_TRIPLES] = {3, 3}, [STREAM_TREE_NAMES] = {2, 2},   [STREAM_TREE_GARBAGE] = {1, 3},
};

struct tree_page {
    uint32_t count, capacity;
    uint64_t words[];
};

/* By height, from the leaf up. */
struct tree_path {
    struct stream_spot steps[HEIGHT_MAX];
};

static inline size_t key_words(const struct stream_tree *tree) {
    return shapes[tree->shape].key_words;
}

static inline size_t item_words(const struct stream_tree *tree, unsigned height) {
    return height ? key_words(tree) + 1 : shapes[tree->shape].record_words;
}

static inline int compare(const uint64_t *a, const uint64_t *b, size_t words) {
    for (size_t i = 0; i < words; i++) {
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    }
    return 0;
}

/* The first item from `low` on whose key is above `key`, or with `bias` 0 at least `key`. */
static inline uint32_t search(const struct tree_page *page, size_t width, const uint64_t *key, size_t words, int bias,
                              uint32_t low) {
    uint32_t high = page->count;
    if (low == high || compare(page->words + (high - 1) * width, key, words) < bias)
        return high;
    if (compare(page->words + low * width, key, words) >= bias)
        return low;
    for (low++, high--; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (compare(page->words + middle * width, key, words) < bias)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline uint32_t child_at(const struct tree_page *branch, size_t words, size_t index) {
    return (uint32_t)branch->words[index * (words + 1) + words];
}

/* The leaf's index may be one past its end. */
static inline const struct tree_page *descend(const struct pages *pages, const struct stream_tree *tree,
                                              const uint64_t *key, int bias, struct tree_path *path) {
    size_t words = key_words(tree);
    uint32_t number = tree->root;
    for (unsigned height = tree->height; height; height--) {
        const struct tree_page *branch = pages_read(pages, number);
        uint32_t index = search(branch, words + 1, key, words, 1, 1) - 1;
        path->steps[height] = (struct stream_spot){number, index};
        number = child_at(branch, words, index);
    }
    const struct tree_page *leaf = pages_read(pages, number);
    path->steps[0] = (struct stream_spot){number, search(leaf, item_words(tree, 0), key, words, bias, 0)};
    return leaf;
}

const void *stream_tree_read(const struct pages *pages, const struct stream_tree *tree, struct stream_spot spot) {
    const struct tree_page *leaf = pages_read(pages, spot.leaf);
    return leaf->words + spot.index * item_words(tree, 0);
}

void *stream_tree_write(struct pages *pages, const struct stream_tree *tree, struct stream_spot spot) {
    struct tree_page *leaf = pages_write(pages, spot.leaf);
    return leaf->words + spot.index * item_words(tree, 0);
}

static const void *edge(const struct pages *pages, const struct stream_tree *tree, uint32_t number, unsigned height,
                        bool is_last, struct stream_spot *spot) {
    for (;; height--) {
        const struct tree_page *page = pages_read(pages, number);
        *spot = (struct stream_spot){number, is_last ? page->count - 1 : 0};
        if (!height)
            return stream_tree_read(pages, tree, *spot);
        number = child_at(page, key_words(tree), spot->index);
    }
}

const void *stream_tree_first(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot) {
    return tree->root ? edge(pages, tree, tree->root, tree->height, false, spot) : NULL;
}

const void *stream_tree_last(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot) {
    return tree->root ? edge(pages, tree, tree->root, tree->height, true, spot) : NULL;
}

const void *stream_tree_seek(const struct pages *pages, const struct stream_tree *tree, const void *key,
                             enum stream_seek seek, struct stream_spot *spot) {
    if (!tree->root)
        return NULL;
    struct tree_path path;
    bool is_backward = seek == SEEK_AT_OR_BEFORE || seek == SEEK_BEFORE;
    const struct tree_page *leaf = descend(pages, tree, key, seek == SEEK_AFTER || seek == SEEK_AT_OR_BEFORE, &path);
    *spot = path.steps[0];
    spot->index -= is_backward;
    if (spot->index < leaf->count)
        return stream_tree_read(pages, tree, *spot);
    for (unsigned height = 1; height <= tree->height; height++) {
        const struct tree_page *branch = pages_read(pages, path.steps[height].leaf);
        uint32_t index = is_backward ? path.steps[height].index - 1 : path.steps[height].index + 1;
        if (index < branch->count)
            return edge(pages, tree, child_at(branch, key_words(tree), index), height - 1, is_backward, spot);
    }
    return NULL;
}

static bool locate(const struct pages *pages, const struct stream_tree *tree, const void *key, struct tree_path *path) {
    const struct tree_page *leaf = descend(pages, tree, key, 0, path);
    uint32_t index = path->steps[0].index;
    return index < leaf->count && compare(leaf->words + index * item_words(tree, 0), key, key_words(tree)) == 0;
}

const void *stream_tree_find(const struct pages *pages, const struct stream_tree *tree, const void *key,
                             struct stream_spot *spot) {
    struct tree_path path;
    if (!tree->root || !locate(pages, tree, key, &path))
        return NULL;
    *spot = path.steps[0];
    return stream_tree_read(pages, tree, *spot);
}

size_t stream_tree_page_length(const struct pages *pages, uint32_t page) {
    return ((const struct tree_page *)pages_read(pages, page))->count;
}

const void *stream_tree_next(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot) {
    if (spot->index + 1 == stream_tree_page_length(pages, spot->leaf))
        return stream_tree_seek(pages, tree, stream_tree_read(pages, tree, *spot), SEEK_AFTER, spot);
    spot->index++;
    return stream_tree_read(pages, tree, *spot);
}

const void *stream_tree_previous(const struct pages *pages, const struct stream_tree *tree, struct stream_spot *spot) {
    if (!spot->index)
        return stream_tree_seek(pages, tree, stream_tree_read(pages, tree, *spot), SEEK_BEFORE, spot);
    spot->index--;
    return stream_tree_read(pages, tree, *spot);
}

static size_t page_size(size_t capacity, size_t width) {
    return sizeof(struct tree_page) + capacity * width * sizeof(uint64_t);
}

static uint32_t add_page(struct pages *pages, size_t width, size_t capacity, const uint64_t *items, size_t count) {
    uint32_t number = pages_add(pages, page_size(capacity, width));
    struct tree_page *page = pages_write(pages, number);
    *page = (struct tree_page){(uint32_t)count, (uint32_t)capacity};
    memcpy(page->words, items, count * width * sizeof *items);
    return number;
}

static struct tree_page *set_capacity(struct pages *pages, uint32_t number, size_t width, size_t capacity) {
    struct tree_page *page = pages_resize(pages, number, page_size(capacity, width));
    page->capacity = (uint32_t)capacity;
    return page;
}

static inline void put_item(struct tree_page *page, size_t width, size_t index, const uint64_t *item) {
    uint64_t *at = page->words + index * width;
    if (index < page->count)
        memmove(at + width, at, (page->count - index) * width * sizeof *at);
    for (size_t i = 0; i < width; i++)
        at[i] = item[i];
    page->count++;
}

/* Returns the new page to the right if this one had to split, or else NO_PAGE. */
static uint32_t insert_item(struct pages *pages, struct stream_spot spot, size_t width, const uint64_t *item) {
    struct tree_page *page = pages_write(pages, spot.leaf);
    if (UNLIKELY(page->count == page->capacity) && page->capacity < PAGE_WORDS / width)
        page = set_capacity(pages, spot.leaf, width, MIN(2 * (size_t)page->capacity, PAGE_WORDS / width));
    if (LIKELY(page->count < page->capacity)) {
        put_item(page, width, spot.index, item);
        return NO_PAGE;
    }
    if (spot.index == page->count)
        return add_page(pages, width, FIRST_CAPACITY * SHRINK_MIN_CAPACITY, item, 1);
    uint32_t kept = page->count / 2;
    uint32_t right = add_page(pages, width, page->capacity, page->words + kept * width, page->count - kept);
    page->count = kept;
    if (spot.index <= kept)
        put_item(page, width, spot.index, item);
    else
        put_item(pages_write(pages, right), width, spot.index - kept, item);
    return right;
}

static void link_sibling(struct pages *pages, struct stream_tree *tree, const struct tree_path *path, uint32_t right) {
    size_t words = key_words(tree);
    for (unsigned height = 1; right; height++) {
        uint64_t items[2 * ITEM_MAX_WORDS] = {0}, *item = items + words + 1;
        memcpy(item, ((const struct tree_page *)pages_read(pages, right))->words, words * sizeof *item);
        item[words] = right;
        if (height > tree->height) {
            CHECK(height < HEIGHT_MAX);
            items[words] = tree->root;
            tree->root = add_page(pages, words + 1, FIRST_CAPACITY, items, 2);
            tree->height++;
            return;
        }
        struct stream_spot after = {path->steps[height].leaf, path->steps[height].index + 1};
        right = insert_item(pages, after, words + 1, item);
    }
}

bool stream_tree_insert(struct pages *pages, struct stream_tree *tree, const void *record) {
    struct tree_path path;
    if (!tree->root)
        tree->root = add_page(pages, item_words(tree, 0), FIRST_CAPACITY, record, 1);
    else if (locate(pages, tree, record, &path))
        return false;
    else
        link_sibling(pages, tree, &path, insert_item(pages, path.steps[0], item_words(tree, 0), record));
    tree->count++;
    return true;
}

/* Removes the path's item at `height`, and the pages that this leaves empty. */
static void remove_item(struct pages *pages, struct stream_tree *tree, const struct tree_path *path, unsigned height) {
    for (; height <= tree->height && stream_tree_page_length(pages, path->steps[height].leaf) == 1; height++)
        pages_remove(pages, path->steps[height].leaf);
    if (height > tree->height) {
        *tree = (struct stream_tree){.shape = tree->shape};
        return;
    }
    struct stream_spot spot = path->steps[height];
    struct tree_page *page = pages_write(pages, spot.leaf);
    size_t width = item_words(tree, height);
    uint64_t *at = page->words + spot.index * width;
    memmove(at, at + width, (--page->count - spot.index) * width * sizeof *at);
    if (page->capacity >= SHRINK_MIN_CAPACITY && page->count <= page->capacity / 4)
        set_capacity(pages, spot.leaf, width, (size_t)page->count + 1);
    while (tree->height && stream_tree_page_length(pages, tree->root) == 1) {
        uint32_t old_root = tree->root;
        tree->root = child_at(pages_read(pages, old_root), key_words(tree), 0);
        tree->height--;
        pages_remove(pages, old_root);
    }
}

bool stream_tree_remove(struct pages *pages, struct stream_tree *tree, const void *key) {
    struct tree_path path;
    if (!tree->root || !locate(pages, tree, key, &path))
        return false;
    tree->count--;
    remove_item(pages, tree, &path, 0);
    return true;
}

struct stream_tree stream_tree_child(const struct pages *pages, const struct stream_tree *tree, size_t index) {
    uint32_t child = child_at(pages_read(pages, tree->root), key_words(tree), index);
    return (struct stream_tree){child, (uint16_t)(tree->height - 1), tree->shape, 0};
}

struct stream_tree stream_tree_cut_first_leaf(struct pages *pages, struct stream_tree *tree) {
    struct tree_path path;
    struct stream_spot first;
    const struct tree_page *leaf =
        descend(pages, tree, edge(pages, tree, tree->root, tree->height, false, &first), 0, &path);
    struct stream_tree cut = {first.leaf, 0, tree->shape, leaf->count};
    tree->count -= cut.count;
    remove_item(pages, tree, &path, 1);
    return cut;
}
