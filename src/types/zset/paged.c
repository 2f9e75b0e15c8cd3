#include "types/zset/paged.h"

#include "base/cache_line.h"
#include "base/random.h"
#include "types/members/timers.h"
#include "types/zset/table.h"
#include "types/zset/tree.h"

enum {
    LEAF_MAX_BYTES = 2048 - sizeof(struct page),
    LEAF_SMALL_BYTES = LEAF_MAX_BYTES / 4,
    LEAF_MERGED_BYTES = LEAF_MAX_BYTES * 3 / 4,
    LEAF_MAX_COUNT = ZSET_RUN_MAX_BYTES / 4, /* a member takes at least a tag, a slot and a byte of score */
    CACHE_LINE_BYTES = 64,
};

struct pages *zset_paged_create(struct memory *memory) {
    struct pages *pages = pages_create(memory);
    struct zset_root *root = zset_writable_root(pages);
    root->seed = random_seed();
    root->top = pages_add(pages, 0);
    zset_table_init(pages);
    return pages;
}

/* Starts loading a leaf's first bytes all at once, where a search would wait for them one line after another. */
static void prefetch_leaf(const struct pages *pages, uint32_t leaf, size_t size) {
    uintptr_t start = (uintptr_t)pages_read(pages, leaf);
    for (size_t offset = 0; offset < size; offset += CACHE_LINE_BYTES)
        cache_line_load((const void *)(start + offset)); /* NOLINT(performance-no-int-to-ptr) */
}

bool zset_paged_find(const struct pages *pages, struct slice member, struct zset_place *place) {
    uint32_t hash = zset_hash(pages, member);
    *place = (struct zset_place){.member = member, .hash = hash};
    for (const struct zset_pair *pair = zset_table_seek(pages, hash); zset_pair_has(pair, hash); pair++) {
        prefetch_leaf(pages, pair->leaf, 4 * (size_t)CACHE_LINE_BYTES);
        struct zset_run run = zset_leaf_run(pages, pair->leaf);
        size_t index = zset_run_find(&run, member, hash);
        if (index < run.count) {
            *place = (struct zset_place){member, true, zset_run_score(&run, index), hash, pair->leaf, (uint32_t)index};
            break;
        }
    }
    return place->found;
}

void zset_paged_prefetch(const struct pages *pages, const struct element *elements, size_t count) {
    uint32_t hashes[COLLECTION_PREFETCH_MAX];
    for (size_t i = 0; i < count; i++)
        hashes[i] = zset_hash(pages, elements[i].member);
    for (size_t i = 0; i < count; i++)
        zset_table_prefetch(pages, hashes[i]);
}

static struct zset_bound bound_after(struct slice member, double score) {
    return (struct zset_bound){.by_score = true, .by_member = true, .after = true, .score = score, .member = member};
}

static void seek_place(const struct pages *pages, const struct zset_place *place, struct zset_path *path) {
    struct zset_bound bound = bound_after(place->member, place->score);
    zset_tree_seek(pages, &bound, path);
    CHECK(path->leaf == place->leaf);
}

size_t zset_paged_rank(const struct pages *pages, const struct zset_place *place) {
    struct zset_path path;
    seek_place(pages, place, &path);
    return zset_tree_first_rank(pages, &path) + place->index;
}

/* Returns the bound's index in the leaf. */
static size_t seek_bound(const struct pages *pages, const struct zset_bound *bound, struct zset_path *path) {
    zset_tree_seek(pages, bound, path);
    prefetch_leaf(pages, path->leaf, LEAF_MERGED_BYTES);
    struct zset_run run = zset_leaf_run(pages, path->leaf);
    return zset_run_count_before(&run, bound);
}

size_t zset_paged_count_before(const struct pages *pages, const struct zset_bound *bound) {
    struct zset_path path;
    size_t index = seek_bound(pages, bound, &path);
    return zset_tree_first_rank(pages, &path) + index;
}

static uint32_t hash_at(const struct zset_run *run, size_t index) {
    struct zset_large large = zset_run_large(run, index);
    return large.page == NO_PAGE ? zset_hash(run->pages, zset_run_member(run, index)) : large.hash;
}

static void visit_pair(const struct pages *pages, struct zset_pair pair, element_visitor *visit, void *context) {
    struct zset_run run = zset_leaf_run(pages, pair.leaf);
    for (size_t i = 0; (i = zset_run_next_tagged(&run, i, pair.hash)) < run.count; i++) {
        if (hash_at(&run, i) == pair.hash)
            visit(context, &(struct element){.member = zset_run_member(&run, i),
                                             .deadline_ms = NO_DEADLINE,
                                             .score = zset_run_score(&run, i)});
    }
}

/* The cursor is the next hash. */
uint64_t zset_paged_scan(const struct pages *pages, uint64_t cursor, size_t limit, element_visitor *visit,
                         void *context) {
    for (size_t visited = 0; cursor <= UINT32_MAX;) {
        const struct zset_pair *first = zset_table_next(pages, (uint32_t)cursor);
        if (!first)
            break;
        if (visited >= MAX(limit, 1))
            return cursor;
        for (const struct zset_pair *pair = first; zset_pair_has(pair, first->hash); pair++, visited++) {
            const struct zset_pair *first_of_leaf = first;
            while (first_of_leaf->leaf != pair->leaf)
                first_of_leaf++;
            if (first_of_leaf == pair)
                visit_pair(pages, *pair, visit, context);
        }
        cursor = (uint64_t)first->hash + 1;
    }
    return 0;
}

/* Hashes some members of a run, and starts loading their pairs. */
static void gather_hashes(const struct zset_run *run, size_t index, size_t count, uint32_t hashes[LEAF_MAX_COUNT]) {
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_at(run, index + i);
        zset_table_prefetch(run->pages, hashes[i]);
    }
}

/* Tells the table that all of `run`, which was in leaf `from`, is in leaf `to`. */
static void move_pairs(struct pages *pages, const struct zset_run *run, uint32_t from, uint32_t to) {
    uint32_t hashes[LEAF_MAX_COUNT];
    gather_hashes(run, 0, run->count, hashes);
    for (size_t i = 0; i < run->count; i++)
        zset_table_move(pages, (struct zset_pair){hashes[i], from}, to);
}

static void cut_leaf(struct pages *pages, uint32_t leaf, size_t index, size_t count) {
    size_t size = zset_run_cut(pages_write(pages, leaf), pages_size(pages, leaf), index, count);
    pages_resize(pages, leaf, size);
}

/* Where to split a leaf that was filled at `index`. Appending, as to a queue or while loading, moves no old member. */
static size_t split_point(const struct zset_run *run, const struct zset_path *path, size_t index) {
    if (index == run->count - 1 && zset_tree_is_last(run->pages, path))
        return index;
    size_t at = 1, half = zset_run_offset(run, run->count) / 2;
    while (at + 1 < run->count && zset_run_offset(run, at) < half)
        at++;
    return at;
}

static void split_leaf(struct pages *pages, const struct zset_path *path, size_t filled_index) {
    struct zset_run run = zset_leaf_run(pages, path->leaf);
    size_t at = split_point(&run, path, filled_index);
    uint8_t bytes[ZSET_RUN_MAX_BYTES];
    memcpy(bytes, pages_read(pages, path->leaf), run.size);
    struct zset_run high = zset_run_open(bytes, zset_run_cut(bytes, run.size, 0, at), pages);
    uint32_t leaf = pages_add(pages, high.size);
    memcpy(pages_write(pages, leaf), bytes, high.size);
    cut_leaf(pages, path->leaf, at, high.count);
    move_pairs(pages, &high, path->leaf, leaf);
    zset_tree_insert_after(pages, path, leaf);
}

/* `old_leaf` is what the table says of the member now, or NO_PAGE. */
static void insert(struct pages *pages, const struct zset_record *record, uint32_t old_leaf) {
    struct zset_bound bound = bound_after(record->member, record->score);
    struct zset_path path;
    size_t index = seek_bound(pages, &bound, &path), size = pages_size(pages, path.leaf);
    size = zset_run_insert(pages_resize(pages, path.leaf, zset_run_size_with(size, record)), size, index, record);
    zset_tree_recount(pages, &path, 1);
    if (old_leaf == NO_PAGE)
        zset_table_add(pages, (struct zset_pair){record->hash, path.leaf});
    else if (old_leaf != path.leaf)
        zset_table_move(pages, (struct zset_pair){record->hash, old_leaf}, path.leaf);
    if (UNLIKELY(size > LEAF_MAX_BYTES))
        split_leaf(pages, &path, index);
}

void zset_paged_add(struct pages *pages, struct slice member, uint32_t hash, double score) {
    struct zset_record record = {member, score, hash, NO_PAGE};
    zset_table_prefetch(pages, hash);
    if (UNLIKELY(member.length > ZSET_INLINE_MAX_BYTES)) {
        record.page = pages_add(pages, member.length);
        memcpy(pages_write(pages, record.page), member.data, member.length);
    }
    zset_writable_root(pages)->member_bytes += member.length;
    insert(pages, &record, NO_PAGE);
}

/* Empties a small leaf into its sibling on one side, if that has room. */
static bool try_merge_leaf(struct pages *pages, const struct zset_path *path, int side) {
    struct zset_path sibling;
    if (!zset_tree_sibling(pages, path, side, &sibling))
        return false;
    struct zset_run small = zset_leaf_run(pages, path->leaf), other = zset_leaf_run(pages, sibling.leaf);
    if (small.size + other.size > LEAF_MERGED_BYTES)
        return false;
    uint8_t bytes[LEAF_MERGED_BYTES];
    size_t size = side < 0 ? zset_run_join(bytes, &other, &small) : zset_run_join(bytes, &small, &other);
    memcpy(pages_resize(pages, sibling.leaf, size), bytes, size);
    move_pairs(pages, &small, path->leaf, sibling.leaf);
    zset_tree_recount(pages, &sibling, (int64_t)small.count);
    zset_tree_remove(pages, path, small.count);
    return true;
}

/* Takes members out of a leaf and the tree, but not out of the table. */
static void cut(struct pages *pages, const struct zset_path *path, size_t index, size_t count) {
    if (count == zset_leaf_run(pages, path->leaf).count) {
        zset_tree_remove(pages, path, count);
        return;
    }
    cut_leaf(pages, path->leaf, index, count);
    zset_tree_recount(pages, path, -(int64_t)count);
    /* Pops would soon empty a leaf at either end, so merging those is wasted. */
    if (pages_size(pages, path->leaf) < LEAF_SMALL_BYTES && !zset_tree_is_first(pages, path) &&
        !zset_tree_is_last(pages, path) && !try_merge_leaf(pages, path, -1))
        try_merge_leaf(pages, path, 1);
}

void zset_paged_rescore(struct pages *pages, const struct zset_place *place, double score) {
    prefetch_leaf(pages, place->leaf, pages_size(pages, place->leaf));
    struct zset_run run = zset_leaf_run(pages, place->leaf);
    struct zset_record record = {place->member, score, place->hash, zset_run_large(&run, place->index).page};
    struct zset_path path;
    seek_place(pages, place, &path);
    cut(pages, &path, place->index, 1);
    insert(pages, &record, place->leaf);
}

/* Undoes what zset_paged_add does outside the tree. */
static void forget(struct pages *pages, const struct zset_run *run, size_t index, struct zset_pair pair) {
    zset_table_remove(pages, pair);
    if (UNLIKELY(member_timers_of(pages)->count))
        member_timers_set(pages, hashing_of(zset_run_member(run, index), zset_root(pages)->seed), NO_DEADLINE);
    zset_writable_root(pages)->member_bytes -= zset_run_member(run, index).length;
    uint32_t page = zset_run_large(run, index).page;
    if (UNLIKELY(page != NO_PAGE))
        pages_remove(pages, page);
}

void zset_paged_remove(struct pages *pages, const struct zset_place *place) {
    prefetch_leaf(pages, place->leaf, pages_size(pages, place->leaf));
    struct zset_path path;
    seek_place(pages, place, &path);
    struct zset_run run = zset_leaf_run(pages, place->leaf);
    forget(pages, &run, place->index, (struct zset_pair){place->hash, place->leaf});
    cut(pages, &path, place->index, 1);
}

void zset_paged_remove_range(struct pages *pages, size_t first, size_t count) {
    while (count > 0) {
        struct zset_path path;
        size_t index = first - zset_tree_seek_rank(pages, first, &path);
        struct zset_run run = zset_leaf_run(pages, path.leaf);
        size_t taken = MIN(count, run.count - index);
        uint32_t hashes[LEAF_MAX_COUNT];
        gather_hashes(&run, index, taken, hashes);
        for (size_t i = 0; i < taken; i++)
            forget(pages, &run, index + i, (struct zset_pair){hashes[i], path.leaf});
        cut(pages, &path, index, taken);
        count -= taken;
    }
}
