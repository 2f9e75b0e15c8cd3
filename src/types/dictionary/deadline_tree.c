/* A node is a page that holds just an ordered array: of timers at level 0, and of links above. */
#include "types/dictionary/deadline_tree.h"

#include <string.h>

#include "base/check.h"

enum {
    NODE_MAX_BYTES = 2048,
    MERGED_MAX_BYTES = NODE_MAX_BYTES * 3 / 4
};

struct child_link {
    struct field_timer last; /* of those below it */
    uint64_t count;
    uint32_t page;
};

struct deadline_node {
    struct pages *pages;
    uint32_t page, level;
};

static size_t item_size(struct deadline_node node) {
    return node.level ? sizeof(struct child_link) : sizeof(struct field_timer);
}

static size_t node_bytes(struct deadline_node node) {
    return pages_size(node.pages, node.page);
}

static size_t item_count(struct deadline_node node) {
    return node_bytes(node) / item_size(node);
}

/* A link starts with a timer too. */
static const struct field_timer *timer_at(struct deadline_node node, size_t index) {
    return (const void *)((const char *)pages_read(node.pages, node.page) + index * item_size(node));
}

static const struct child_link *link_at(struct deadline_node node, size_t index) {
    return (const struct child_link *)pages_read(node.pages, node.page) + index;
}

static struct child_link *writable_link(struct deadline_node node, size_t index) {
    return (struct child_link *)pages_write(node.pages, node.page) + index;
}

static struct deadline_node child_at(struct deadline_node node, size_t index) {
    return (struct deadline_node){node.pages, link_at(node, index)->page, node.level - 1};
}

static struct field_timer last_timer(struct deadline_node node) {
    return *timer_at(node, item_count(node) - 1);
}

static bool precedes(struct field_timer a, struct field_timer b) {
    return a.deadline_ms != b.deadline_ms ? a.deadline_ms < b.deadline_ms : a.hash < b.hash;
}

static size_t items_before(struct deadline_node node, struct field_timer timer) {
    size_t low = 0, high = item_count(node);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (precedes(*timer_at(node, middle), timer))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t timers_below(struct deadline_node node, size_t items) {
    if (!node.level)
        return items;
    size_t count = 0;
    for (size_t i = 0; i < items; i++)
        count += link_at(node, i)->count;
    return count;
}

static struct child_link link_to(struct deadline_node node) {
    return (struct child_link){last_timer(node), timers_below(node, item_count(node)), node.page};
}

static void insert_item(struct deadline_node node, size_t index, const void *item) {
    size_t size = item_size(node), bytes = node_bytes(node), offset = index * size;
    char *items = pages_resize(node.pages, node.page, bytes + size);
    memmove(items + offset + size, items + offset, bytes - offset);
    memcpy(items + offset, item, size);
}

static void remove_item(struct deadline_node node, size_t index) {
    size_t size = item_size(node), bytes = node_bytes(node) - size, offset = index * size;
    char *items = pages_write(node.pages, node.page);
    memmove(items + offset, items + offset + size, bytes - offset);
    pages_resize(node.pages, node.page, bytes);
}

static void split_child(struct deadline_node parent, size_t index) {
    struct deadline_node left = child_at(parent, index), right = left;
    size_t kept = item_count(left) / 2, kept_bytes = kept * item_size(left);
    right.page = pages_add(left.pages, node_bytes(left) - kept_bytes);
    memcpy(pages_write(right.pages, right.page), timer_at(left, kept), node_bytes(right));
    pages_resize(left.pages, left.page, kept_bytes);
    *writable_link(parent, index) = link_to(left);
    struct child_link link = link_to(right);
    insert_item(parent, index + 1, &link);
}

/* Joins the children at `index` and after it, if they are small enough. */
static bool merge_children(struct deadline_node parent, size_t index) {
    struct deadline_node left = child_at(parent, index), right = child_at(parent, index + 1);
    size_t left_bytes = node_bytes(left), right_bytes = node_bytes(right);
    if (left_bytes + right_bytes > MERGED_MAX_BYTES)
        return false;
    char *items = pages_resize(left.pages, left.page, left_bytes + right_bytes);
    memcpy(items + left_bytes, timer_at(right, 0), right_bytes);
    pages_remove(right.pages, right.page);
    remove_item(parent, index + 1);
    *writable_link(parent, index) = link_to(left);
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is high */
static void add_below(struct deadline_node node, struct field_timer timer) {
    size_t index = items_before(node, timer);
    if (!node.level) {
        insert_item(node, index, &timer);
        return;
    }
    index = MIN(index, item_count(node) - 1);
    struct deadline_node child = child_at(node, index);
    add_below(child, timer);
    struct child_link *link = writable_link(node, index);
    link->last = last_timer(child);
    link->count++;
    if (node_bytes(child) > NODE_MAX_BYTES)
        split_child(node, index);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is high */
static void remove_below(struct deadline_node node, struct field_timer timer) {
    size_t index = items_before(node, timer);
    CHECK(index < item_count(node));
    if (!node.level) {
        CHECK(!precedes(timer, *timer_at(node, index)));
        remove_item(node, index);
        return;
    }
    struct deadline_node child = child_at(node, index);
    remove_below(child, timer);
    if (!node_bytes(child)) {
        pages_remove(child.pages, child.page);
        remove_item(node, index);
        return;
    }
    struct child_link *link = writable_link(node, index);
    link->last = last_timer(child);
    link->count--;
    bool merged = index > 0 && merge_children(node, index - 1);
    if (!merged && index + 1 < item_count(node))
        merge_children(node, index);
}

static struct deadline_node root_of(struct pages *pages, const struct deadline_tree *tree) {
    return (struct deadline_node){pages, tree->root, tree->height};
}

void deadline_tree_add(struct pages *pages, struct deadline_tree *tree, struct field_timer timer) {
    if (tree->root == NO_PAGE)
        *tree = (struct deadline_tree){.root = pages_add(pages, 0), .first = timer};
    else if (precedes(timer, tree->first))
        tree->first = timer;
    struct deadline_node root = root_of(pages, tree);
    add_below(root, timer);
    if (node_bytes(root) > NODE_MAX_BYTES) {
        tree->root = pages_add(pages, sizeof(struct child_link));
        tree->height++;
        *writable_link(root_of(pages, tree), 0) = link_to(root);
        split_child(root_of(pages, tree), 0);
    }
}

void deadline_tree_remove(struct pages *pages, struct deadline_tree *tree, struct field_timer timer) {
    struct deadline_node node = root_of(pages, tree);
    remove_below(node, timer);
    while (node.level && item_count(node) == 1) {
        node = child_at(node, 0);
        pages_remove(pages, tree->root);
        tree->root = node.page;
        tree->height = node.level;
    }
    if (!node_bytes(node)) {
        pages_remove(pages, tree->root);
        *tree = (struct deadline_tree){0};
        return;
    }
    while (node.level)
        node = child_at(node, 0);
    tree->first = *timer_at(node, 0);
}

size_t deadline_tree_count_before(const struct pages *pages, const struct deadline_tree *tree, int64_t time_ms) {
    if (tree->root == NO_PAGE)
        return 0;
    size_t count = 0, index;
    for (struct deadline_node node = root_of((struct pages *)pages, tree);; node = child_at(node, index)) {
        index = items_before(node, (struct field_timer){time_ms, 0});
        count += timers_below(node, index);
        if (!node.level || index == item_count(node))
            return count;
    }
}
