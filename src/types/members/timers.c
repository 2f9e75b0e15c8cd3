#include "types/members/timers.h"

enum {
    DEADLINE_BYTES = 6,
    TIMER_BYTES = sizeof(uint64_t) + DEADLINE_BYTES,
    /* The mean number of timers in a bucket at which one is split, and two are merged. */
    SPLIT_LOAD = 96,
    MERGE_LOAD = 32,
    /* The collections place their members by the highest and the lowest bits. */
    BUCKET_SHIFT = 20,
};

/* The directory has a power of two of leaves: | the tree, with its root at 1 and then the leaves | their pages | */
struct timer_directory {
    int64_t *earliest_ms;
    uint32_t *buckets;
    uint32_t leaves;
};

static uint32_t leaves_for(uint32_t bucket_count) {
    return bucket_count <= 1 ? 1 : UINT32_C(1) << (32 - __builtin_clz(bucket_count - 1));
}

static size_t directory_bytes(uint32_t leaves) {
    return leaves * (2 * sizeof(int64_t) + sizeof(uint32_t));
}

static struct timer_directory directory_at(const void *page, uint32_t leaves) {
    return (struct timer_directory){(int64_t *)page, (uint32_t *)((int64_t *)page + 2 * (size_t)leaves), leaves};
}

static struct timer_directory read_directory(const struct pages *pages) {
    const struct member_timers *timers = member_timers_of(pages);
    return directory_at(pages_read(pages, timers->directory), leaves_for(timers->bucket_count));
}

static struct timer_directory write_directory(struct pages *pages) {
    pages_write(pages, member_timers_of(pages)->directory);
    return read_directory(pages);
}

static uint32_t bucket_of(const struct pages *pages, uint64_t hash) {
    uint32_t count = member_timers_of(pages)->bucket_count, mask = leaves_for(count) - 1;
    uint32_t bucket = (uint32_t)(hash >> BUCKET_SHIFT) & mask;
    return bucket < count ? bucket : bucket & mask >> 1;
}

static uint64_t hash_at(const char *timer) {
    uint64_t hash;
    memcpy(&hash, timer, sizeof hash);
    return hash;
}

static int64_t deadline_at(const char *timer) {
    uint64_t tail;
    memcpy(&tail, timer + TIMER_BYTES - sizeof tail, sizeof tail);
    return (int64_t)(tail >> 8 * (sizeof tail - DEADLINE_BYTES));
}

static struct slice bucket_bytes(const struct pages *pages, uint32_t bucket) {
    uint32_t page = read_directory(pages).buckets[bucket];
    return (struct slice){pages_read(pages, page), pages_size(pages, page)};
}

/* The bucket's length when it is not there. */
static size_t offset_of(struct slice bucket, uint64_t hash) {
    size_t offset = 0;
    while (offset < bucket.length && hash_at(bucket.data + offset) != hash)
        offset += TIMER_BYTES;
    return offset;
}

static void set_earliest(struct pages *pages, uint32_t bucket, int64_t deadline_ms) {
    struct timer_directory directory = read_directory(pages);
    size_t node = (size_t)directory.leaves + bucket;
    if (directory.earliest_ms[node] == deadline_ms)
        return;
    int64_t *tree = write_directory(pages).earliest_ms;
    for (tree[node] = deadline_ms; node > 1; node /= 2)
        tree[node / 2] = MIN(tree[node], tree[node ^ 1]);
}

static void find_earliest(struct pages *pages, uint32_t bucket) {
    struct slice bytes = bucket_bytes(pages, bucket);
    int64_t earliest_ms = NO_DEADLINE;
    for (size_t offset = 0; offset < bytes.length; offset += TIMER_BYTES)
        earliest_ms = MIN(earliest_ms, deadline_at(bytes.data + offset));
    set_earliest(pages, bucket, earliest_ms);
}

/* The buckets that stay keep their pages and deadlines. */
static void set_bucket_count(struct pages *pages, uint32_t count) {
    struct member_timers *timers = member_timers_of(pages);
    uint32_t leaves = leaves_for(count), kept = MIN(count, timers->bucket_count);
    if (!timers->directory || leaves != leaves_for(timers->bucket_count)) {
        uint32_t page = pages_add(pages, directory_bytes(leaves));
        struct timer_directory to = directory_at(pages_write(pages, page), leaves);
        struct timer_directory from = kept ? read_directory(pages) : to;
        for (uint32_t i = 0; i < leaves; i++) {
            to.earliest_ms[leaves + i] = i < kept ? from.earliest_ms[from.leaves + i] : NO_DEADLINE;
            to.buckets[i] = i < kept ? from.buckets[i] : NO_PAGE;
        }
        for (size_t node = leaves - 1; node > 0; node--)
            to.earliest_ms[node] = MIN(to.earliest_ms[2 * node], to.earliest_ms[2 * node + 1]);
        if (timers->directory)
            pages_remove(pages, timers->directory);
        timers->directory = page;
    }
    timers->bucket_count = count;
}

static void add_bucket(struct pages *pages) {
    uint32_t bucket = member_timers_of(pages)->bucket_count, page = pages_add(pages, 0);
    set_bucket_count(pages, bucket + 1);
    write_directory(pages).buckets[bucket] = page;
}

static char *extend(struct pages *pages, uint32_t bucket, size_t size) {
    uint32_t page = read_directory(pages).buckets[bucket];
    size_t old_size = pages_size(pages, page);
    return (char *)pages_resize(pages, page, old_size + size) + old_size;
}

static void cut(struct pages *pages, uint32_t bucket, size_t offset) {
    uint32_t page = read_directory(pages).buckets[bucket];
    size_t last = pages_size(pages, page) - TIMER_BYTES;
    char *bytes = pages_write(pages, page);
    memmove(bytes + offset, bytes + last, TIMER_BYTES);
    pages_resize(pages, page, last);
}

/* The bucket from which the last one was split. */
static uint32_t parent_of_last(const struct pages *pages) {
    uint32_t count = member_timers_of(pages)->bucket_count;
    return count - 1 - leaves_for(count) / 2;
}

static void split(struct pages *pages) {
    add_bucket(pages);
    uint32_t from = parent_of_last(pages), to = member_timers_of(pages)->bucket_count - 1;
    for (size_t offset = bucket_bytes(pages, from).length; offset > 0;) {
        char timer[TIMER_BYTES];
        offset -= TIMER_BYTES;
        memcpy(timer, bucket_bytes(pages, from).data + offset, TIMER_BYTES);
        if (bucket_of(pages, hash_at(timer)) == to) {
            memcpy(extend(pages, to, TIMER_BYTES), timer, TIMER_BYTES);
            cut(pages, from, offset);
        }
    }
    find_earliest(pages, from);
    find_earliest(pages, to);
}

static void merge(struct pages *pages) {
    uint32_t from = member_timers_of(pages)->bucket_count - 1, to = parent_of_last(pages);
    size_t size = bucket_bytes(pages, from).length;
    char *end = extend(pages, to, size);
    memcpy(end, bucket_bytes(pages, from).data, size);
    pages_remove(pages, read_directory(pages).buckets[from]);
    set_earliest(pages, from, NO_DEADLINE);
    set_bucket_count(pages, from);
    find_earliest(pages, to);
}

static void remove_at(struct pages *pages, uint32_t bucket, size_t offset) {
    struct member_timers *timers = member_timers_of(pages);
    cut(pages, bucket, offset);
    find_earliest(pages, bucket);
    timers->count--;
    if (timers->bucket_count > 1 && timers->count < (uint64_t)timers->bucket_count * MERGE_LOAD)
        merge(pages);
    if (timers->count)
        return;
    CHECK(timers->bucket_count == 1);
    pages_remove(pages, read_directory(pages).buckets[0]);
    pages_remove(pages, timers->directory);
    *timers = (struct member_timers){0};
}

int64_t member_timers_get(const struct pages *pages, uint64_t hash) {
    if (!member_timers_of(pages)->count)
        return NO_DEADLINE;
    struct slice bucket = bucket_bytes(pages, bucket_of(pages, hash));
    size_t offset = offset_of(bucket, hash);
    return offset < bucket.length ? deadline_at(bucket.data + offset) : NO_DEADLINE;
}

void member_timers_set(struct pages *pages, uint64_t hash, int64_t deadline_ms) {
    struct member_timers *timers = member_timers_of(pages);
    if (!timers->count && deadline_ms == NO_DEADLINE)
        return;
    if (!timers->count)
        add_bucket(pages);
    uint32_t bucket = bucket_of(pages, hash);
    struct slice bytes = bucket_bytes(pages, bucket);
    size_t offset = offset_of(bytes, hash);
    bool is_new = offset == bytes.length;
    if (deadline_ms == NO_DEADLINE) {
        if (!is_new)
            remove_at(pages, bucket, offset);
        return;
    }
    deadline_ms = MIN(MAX(deadline_ms, 0), MEMBER_DEADLINE_MAX_MS);
    char *timer = is_new ? extend(pages, bucket, TIMER_BYTES)
                         : (char *)pages_write(pages, read_directory(pages).buckets[bucket]) + offset;
    memcpy(mempcpy(timer, &hash, sizeof hash), &deadline_ms, DEADLINE_BYTES);
    find_earliest(pages, bucket);
    timers->latest_ms = MAX(timers->latest_ms, deadline_ms);
    timers->count += is_new;
    if (timers->count > (uint64_t)timers->bucket_count * SPLIT_LOAD)
        split(pages);
}

int64_t member_timers_earliest(const struct pages *pages) {
    return member_timers_of(pages)->count ? read_directory(pages).earliest_ms[1] : NO_DEADLINE;
}

uint64_t member_timers_earliest_hash(const struct pages *pages) {
    struct timer_directory directory = read_directory(pages);
    size_t node = 1;
    while (node < directory.leaves)
        node = 2 * node + (directory.earliest_ms[2 * node] != directory.earliest_ms[1]);
    const char *timer = bucket_bytes(pages, (uint32_t)(node - directory.leaves)).data;
    while (deadline_at(timer) != directory.earliest_ms[1])
        timer += TIMER_BYTES;
    return hash_at(timer);
}

static size_t count_under(const struct pages *pages, size_t node, int64_t time_ms, size_t limit) {
    struct timer_directory directory = read_directory(pages);
    size_t count = 0;
    if (directory.earliest_ms[node] >= time_ms)
        return 0;
    if (node < directory.leaves) {
        count = count_under(pages, 2 * node, time_ms, limit);
        return count > limit ? count : count + count_under(pages, 2 * node + 1, time_ms, limit - count);
    }
    struct slice bytes = bucket_bytes(pages, (uint32_t)(node - directory.leaves));
    for (size_t offset = 0; offset < bytes.length; offset += TIMER_BYTES)
        count += deadline_at(bytes.data + offset) < time_ms;
    return count;
}

size_t member_timers_count_before(const struct pages *pages, int64_t time_ms, size_t limit) {
    return member_timers_of(pages)->count ? count_under(pages, 1, time_ms, limit) : 0;
}
