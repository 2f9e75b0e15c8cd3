/*
 * The deadlines of a large hash's fields, in order: a counted B+tree in the hash's pages. It names a field by the hash
 * of its name, which finds the field wherever that has moved. Equal timers may repeat. A zeroed tree is empty.
 */
#pragma once

#include "types/pages.h"

struct field_timer {
    int64_t deadline_ms;
    uint64_t hash;
};

struct deadline_tree {
    uint32_t root, height;
    struct field_timer first; /* unless `root` is NO_PAGE */
};

void deadline_tree_add(struct pages *pages, struct deadline_tree *tree, struct field_timer timer);
/* The timer must be there. */
void deadline_tree_remove(struct pages *pages, struct deadline_tree *tree, struct field_timer timer);
size_t deadline_tree_count_before(const struct pages *pages, const struct deadline_tree *tree, int64_t time_ms);
