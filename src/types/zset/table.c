#include "types/zset/table.h"

#include "base/cache_line.h"

enum {
    SPLIT_COUNT = 320,
    MERGE_COUNT = 160, /* of two segments together */
    MIN_HOMES = 8,
    TAIL_PAIRS = 8, /* past the last home, for what spills over */
    MAX_DEPTH = 28,
};

/* An entry of the directory. It has all that a probe needs, which then reads one line of the segment. */
struct signpost {
    uint32_t page;
    uint16_t homes; /* places where a probe may start */
    uint16_t depth; /* first bits that all hashes of the segment share */
};

struct member_segment {
    uint64_t count;
    struct zset_pair pairs[];
};

static const struct zset_pair empty_pair = {UINT32_MAX, NO_PAGE};

static size_t first_bits(uint32_t hash, unsigned count) {
    return (uint64_t)hash >> (32 - count);
}

/* How many hashes belong to a segment of this depth. */
static uint64_t span_of(unsigned depth) {
    return UINT64_C(1) << (32 - depth);
}

static uint32_t least_hash(uint32_t hash, unsigned depth) {
    return (uint32_t)(hash & ~(span_of(depth) - 1));
}

static struct signpost signpost_for(const struct pages *pages, uint32_t hash) {
    const struct zset_root *root = zset_root(pages);
    const struct signpost *directory = pages_read(pages, root->directory);
    return directory[first_bits(hash, root->depth)];
}

static size_t home_of(struct signpost signpost, uint32_t hash) {
    return (uint64_t)(hash << signpost.depth) * signpost.homes >> 32;
}

static const struct member_segment *segment_of(const struct pages *pages, struct signpost signpost) {
    return pages_read(pages, signpost.page);
}

static size_t length_of(const struct pages *pages, struct signpost signpost) {
    return (pages_size(pages, signpost.page) - sizeof(struct member_segment)) / sizeof(struct zset_pair);
}

static size_t seek(const struct member_segment *segment, struct signpost signpost, uint32_t hash) {
    size_t at = home_of(signpost, hash);
    while (segment->pairs[at].hash < hash)
        at++;
    return at;
}

const struct zset_pair *zset_table_seek(const struct pages *pages, uint32_t hash) {
    struct signpost signpost = signpost_for(pages, hash);
    const struct member_segment *segment = segment_of(pages, signpost);
    return &segment->pairs[seek(segment, signpost, hash)];
}

const struct zset_pair *zset_table_next(const struct pages *pages, uint32_t hash) {
    do {
        struct signpost signpost = signpost_for(pages, hash);
        const struct member_segment *segment = segment_of(pages, signpost);
        for (size_t at = seek(segment, signpost, hash), length = length_of(pages, signpost); at < length; at++) {
            if (segment->pairs[at].leaf != NO_PAGE)
                return &segment->pairs[at];
        }
        hash = (uint32_t)(least_hash(hash, signpost.depth) + span_of(signpost.depth));
    } while (hash != 0);
    return NULL;
}

void zset_table_prefetch(const struct pages *pages, uint32_t hash) {
    struct signpost signpost = signpost_for(pages, hash);
    cache_line_load(segment_of(pages, signpost));
    cache_line_load(&segment_of(pages, signpost)->pairs[home_of(signpost, hash)]);
}

static void fill_empty(struct zset_pair *pairs, size_t count) {
    for (size_t i = 0; i < count; i++)
        pairs[i] = empty_pair;
}

static struct member_segment *lengthen(struct pages *pages, struct signpost signpost) {
    size_t length = length_of(pages, signpost);
    struct member_segment *segment =
        pages_resize(pages, signpost.page, sizeof *segment + (length + TAIL_PAIRS) * sizeof(struct zset_pair));
    fill_empty(segment->pairs + length, TAIL_PAIRS);
    return segment;
}

/* Makes a segment, a little over half full, of pairs that are in order, and points the directory at it. */
static void build(struct pages *pages, uint32_t hash, unsigned depth, const struct zset_pair *pairs, size_t count) {
    const size_t overhead = sizeof(struct page) + sizeof(struct member_segment);
    size_t wanted = MAX(count * 7 / 4, MIN_HOMES) + TAIL_PAIRS;
    size_t length = (memory_round(MEMORY_PAGE, overhead + wanted * sizeof *pairs) - overhead) / sizeof *pairs;
    struct signpost signpost = {pages_add(pages, sizeof(struct member_segment) + length * sizeof *pairs),
                                (uint16_t)(length - TAIL_PAIRS), (uint16_t)depth};
    struct member_segment *segment = pages_write(pages, signpost.page);
    segment->count = count;
    fill_empty(segment->pairs, length);
    for (size_t i = 0, at = 0; i < count; i++, at++) {
        size_t home = home_of(signpost, pairs[i].hash);
        at = MAX(at, home);
        if (UNLIKELY(at + 1 == length)) {
            segment = lengthen(pages, signpost);
            length += TAIL_PAIRS;
        }
        segment->pairs[at] = pairs[i];
    }
    struct zset_root *root = zset_writable_root(pages);
    struct signpost *directory = pages_write(pages, root->directory);
    size_t first = first_bits(least_hash(hash, depth), root->depth);
    for (size_t i = 0; i < (size_t)1 << (root->depth - depth); i++)
        directory[first + i] = signpost;
    root->deepest_count += depth == root->depth;
}

/* Frees a segment, and returns how many pairs it put in `pairs`, which needs room for one more. */
static size_t dissolve(struct pages *pages, struct signpost signpost, struct zset_pair *pairs) {
    const struct member_segment *segment = segment_of(pages, signpost);
    size_t count = 0;
    for (size_t at = 0; count < segment->count; at++) {
        pairs[count] = segment->pairs[at];
        count += segment->pairs[at].leaf != NO_PAGE;
    }
    pages_remove(pages, signpost.page);
    struct zset_root *root = zset_writable_root(pages);
    root->deepest_count -= signpost.depth == root->depth;
    return count;
}

void zset_table_init(struct pages *pages) {
    zset_writable_root(pages)->directory = pages_add(pages, sizeof(struct signpost));
    build(pages, 0, 0, NULL, 0);
}

static void double_directory(struct pages *pages) {
    struct zset_root *root = zset_writable_root(pages);
    CHECK(root->depth < MAX_DEPTH);
    size_t length = (size_t)1 << ++root->depth;
    struct signpost *directory = pages_resize(pages, root->directory, length * sizeof *directory);
    for (size_t i = length - 1; i > 0; i--)
        directory[i] = directory[i / 2];
    root->deepest_count = 0;
}

static void halve_directory(struct pages *pages) {
    struct zset_root *root = zset_writable_root(pages);
    size_t length = (size_t)1 << --root->depth;
    struct signpost *directory = pages_write(pages, root->directory);
    for (size_t i = 0; i < length; i++) {
        directory[i] = directory[2 * i];
        root->deepest_count += directory[i].depth == root->depth;
    }
    pages_resize(pages, root->directory, length * sizeof *directory);
}

static void resize(struct pages *pages, struct signpost signpost, uint32_t hash) {
    struct zset_pair pairs[SPLIT_COUNT + 1];
    size_t count = dissolve(pages, signpost, pairs);
    build(pages, hash, signpost.depth, pairs, count);
}

static void split(struct pages *pages, struct signpost signpost, uint32_t hash) {
    struct zset_pair pairs[SPLIT_COUNT + 1];
    size_t count = dissolve(pages, signpost, pairs), low_count = 0;
    if (signpost.depth == zset_root(pages)->depth)
        double_directory(pages);
    unsigned depth = signpost.depth + 1U;
    uint32_t low = least_hash(hash, signpost.depth), high = low + (uint32_t)span_of(depth);
    while (low_count < count && pairs[low_count].hash < high)
        low_count++;
    build(pages, low, depth, pairs, low_count);
    build(pages, high, depth, pairs + low_count, count - low_count);
}

static bool try_merge(struct pages *pages, unsigned depth, uint32_t hash) {
    if (depth == 0)
        return false;
    uint32_t least = least_hash(hash, depth - 1);
    struct signpost low = signpost_for(pages, least), high = signpost_for(pages, least + (uint32_t)span_of(depth));
    if (low.depth != high.depth || segment_of(pages, low)->count + segment_of(pages, high)->count > MERGE_COUNT)
        return false;
    struct zset_pair pairs[MERGE_COUNT + 1];
    size_t count = dissolve(pages, low, pairs);
    count += dissolve(pages, high, pairs + count);
    build(pages, least, depth - 1, pairs, count);
    if (zset_root(pages)->deepest_count == 0)
        halve_directory(pages);
    return true;
}

void zset_table_add(struct pages *pages, struct zset_pair pair) {
    struct signpost signpost = signpost_for(pages, pair.hash);
    while (UNLIKELY(segment_of(pages, signpost)->count == SPLIT_COUNT)) {
        split(pages, signpost, pair.hash);
        signpost = signpost_for(pages, pair.hash);
    }
    struct member_segment *segment = pages_write(pages, signpost.page);
    size_t at = seek(segment, signpost, pair.hash);
    for (struct zset_pair carried = pair; carried.leaf != NO_PAGE; at++) {
        struct zset_pair displaced = segment->pairs[at];
        segment->pairs[at] = carried;
        carried = displaced;
    }
    if (UNLIKELY(at == length_of(pages, signpost)))
        segment = lengthen(pages, signpost);
    if (UNLIKELY(++segment->count > signpost.homes * 5U / 6))
        resize(pages, signpost, pair.hash);
}

static size_t find(const struct member_segment *segment, struct signpost signpost, struct zset_pair pair) {
    for (size_t at = seek(segment, signpost, pair.hash);; at++) {
        CHECK(zset_pair_has(&segment->pairs[at], pair.hash));
        if (segment->pairs[at].leaf == pair.leaf)
            return at;
    }
}

void zset_table_move(struct pages *pages, struct zset_pair pair, uint32_t new_leaf) {
    struct signpost signpost = signpost_for(pages, pair.hash);
    struct member_segment *segment = pages_write(pages, signpost.page);
    segment->pairs[find(segment, signpost, pair)].leaf = new_leaf;
}

void zset_table_remove(struct pages *pages, struct zset_pair pair) {
    struct signpost signpost = signpost_for(pages, pair.hash);
    struct member_segment *segment = pages_write(pages, signpost.page);
    struct zset_pair *pairs = segment->pairs;
    size_t at = find(segment, signpost, pair);
    for (; pairs[at + 1].leaf != NO_PAGE && home_of(signpost, pairs[at + 1].hash) <= at; at++)
        pairs[at] = pairs[at + 1];
    pairs[at] = empty_pair;
    size_t count = --segment->count;
    if (count <= MERGE_COUNT / 2 && try_merge(pages, signpost.depth, pair.hash))
        return;
    if (count * 3 + MIN_HOMES < signpost.homes)
        resize(pages, signpost, pair.hash);
}
