#include "types/list/leaf.h"

enum {
    SMALL_LEAF_BYTES = LEAF_MAX_BYTES / 4
};

static size_t capacity_of(const struct pages *pages, uint32_t page) {
    return pages_size(pages, page) - sizeof(struct list_leaf);
}

static size_t capacity_for(size_t size) {
    size_t rounded = memory_round(MEMORY_PAGE, LEAF_OVERHEAD_BYTES + MIN(size, LEAF_MAX_BYTES)) - LEAF_OVERHEAD_BYTES;
    return MIN(rounded, LEAF_MAX_BYTES);
}

/* A leaf at an end is likely to grow on, so it gets spare room in proportion to the list. */
static size_t capacity_at_end(const struct pages *pages, size_t size) {
    return capacity_for(size + pages->bytes / 8);
}

static bool is_at_end(const struct pages *pages, const struct run *run) {
    return run->page == list_root(pages)->first_leaf || run->page == list_root(pages)->last_leaf;
}

struct run leaf_create(struct pages *pages, size_t first, size_t size) {
    size_t capacity = first == 0 || first == pages->count ? capacity_at_end(pages, size) : capacity_for(size);
    uint32_t page = pages_add(pages, sizeof(struct list_leaf) + capacity);
    *(struct list_leaf *)pages_write(pages, page) = (struct list_leaf){.begin = first == 0 ? (uint16_t)capacity : 0};
    return leaf_run(pages, page, first);
}

static void slide(struct list_leaf *leaf, size_t begin) {
    memmove(leaf->bytes + begin, leaf->bytes + leaf->begin, leaf->size);
    leaf->begin = (uint16_t)begin;
}

/* Makes room for `size` bytes in all, with all that is spare on one side. */
static struct list_leaf *make_room(struct pages *pages, const struct run *run, size_t size, bool in_front) {
    CHECK(size <= LEAF_MAX_BYTES);
    size_t capacity = capacity_of(pages, run->page);
    if (capacity < size)
        capacity = is_at_end(pages, run) ? capacity_at_end(pages, size) : capacity_for(size);
    struct list_leaf *leaf = pages_resize(pages, run->page, sizeof *leaf + capacity);
    slide(leaf, in_front ? capacity - leaf->size : 0);
    return leaf;
}

uint8_t *leaf_splice(struct pages *pages, struct run *run, size_t offset, size_t removed, size_t added) {
    struct list_leaf *leaf = pages_write(pages, run->page);
    size_t behind = leaf->size - offset - removed, size = offset + added + behind;
    /* The shorter side moves. */
    bool in_front = offset < behind || (offset == behind && leaf->begin > 0);
    if (UNLIKELY(in_front ? leaf->begin + removed < added : leaf->begin + size > capacity_of(pages, run->page)))
        leaf = make_room(pages, run, size, in_front);
    uint8_t *bytes = leaf->bytes + leaf->begin;
    if (in_front) {
        leaf->begin = (uint16_t)(leaf->begin + removed - added);
        if (offset)
            memmove(leaf->bytes + leaf->begin, bytes, offset);
    } else if (behind) {
        memmove(bytes + offset + added, bytes + offset + removed, behind);
    }
    leaf->size = (uint16_t)size;
    leaf->count = (uint16_t)run->count;
    run->bytes = leaf->bytes + leaf->begin;
    run->size = size;
    return leaf->bytes + leaf->begin + offset;
}

void leaf_trim(struct pages *pages, struct run *run) {
    size_t capacity = capacity_for(run->size);
    if (capacity >= capacity_of(pages, run->page))
        return;
    slide(pages_write(pages, run->page), 0);
    pages_resize(pages, run->page, sizeof(struct list_leaf) + capacity);
    *run = leaf_run(pages, run->page, run->first);
}

/* Appends to `to` the `count` elements that follow the gap in `from`. */
static void append_rest(struct pages *pages, struct run *to, const struct run *from, struct run_gap gap, size_t count) {
    struct run_gap end = to->size ? run_last_gap(to) : run_first_gap(to);
    size_t rest = from->size - run_gap_end(gap);
    to->count += count;
    uint8_t *at =
        leaf_splice(pages, to, end.offset, to->size - end.offset, run_joint_size(end.before, gap.after) + rest);
    memcpy(run_write_joint(at, end.before, gap.after), from->bytes + run_gap_end(gap), rest);
}

void leaf_split(struct pages *pages, struct run *run, size_t index) {
    struct run_gap gap = run_seek(run, index);
    size_t moved = run->first + run->count - index;
    struct run upper = leaf_create(pages, index, run->size - gap.offset);
    append_rest(pages, &upper, run, gap, moved);
    run->count -= moved;
    run_write_joint(leaf_splice(pages, run, gap.offset, run->size - gap.offset, run_joint_size(gap.before, 0)),
                    gap.before, 0);
    leaf_trim(pages, run);
    list_tree_recount(pages, run->page, run->first, -(int64_t)moved);
    list_tree_insert(pages, upper.page, index, moved);
}

static bool merge(struct pages *pages, struct run *lower, const struct run *upper) {
    if (lower->size + upper->size > LEAF_MAX_BYTES)
        return false;
    append_rest(pages, lower, upper, run_first_gap(upper), upper->count);
    list_tree_remove(pages, upper->first);
    list_tree_recount(pages, lower->page, lower->first, (int64_t)upper->count);
    return true;
}

void leaf_tidy(struct pages *pages, struct run *run) {
    if (is_at_end(pages, run) && capacity_of(pages, run->page) - run->size <= pages->bytes / 3)
        return;
    if (run->size < SMALL_LEAF_BYTES && run->first > 0) {
        struct run lower = leaf_locate(pages, run->first - 1);
        if (merge(pages, &lower, run))
            *run = lower;
    }
    if (run->size < SMALL_LEAF_BYTES && run->first + run->count < pages->count) {
        struct run upper = leaf_locate(pages, run->first + run->count);
        merge(pages, run, &upper);
    }
    leaf_trim(pages, run);
}
