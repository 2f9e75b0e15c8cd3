#include "keyspace/tenants/hash_bag.h"

#include <string.h>

#include "base/check.h"

enum {
    MEAN_SHARD_MAX = 256,
    MEAN_SHARD_MIN = 64,
    CAPACITY_MIN = 8,
};

/* Some bits of a key's hash are its cluster slot, which many keys may share. */
static uint64_t mix(uint64_t hash) {
    return (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
}

static size_t power_below(size_t count) {
    return (size_t)1 << (63 - __builtin_clzl(count));
}

static struct bag_shard *shard_of(const struct hash_bag *bag, uint64_t mixed) {
    size_t power = power_below(bag->shard_count), index = mixed >> 8 & (2 * power - 1);
    return &bag->shards[index - (power & -(size_t)(index >= bag->shard_count))];
}

static uint32_t home_of(const struct bag_shard *shard, uint64_t mixed) {
    return (uint32_t)((mixed >> 32) * shard->capacity >> 32);
}

static uint32_t after(const struct bag_shard *shard, uint32_t slot) {
    return slot + 1 == shard->capacity ? 0 : slot + 1;
}

static void place(struct bag_shard *shard, uint64_t hash) {
    uint32_t slot = home_of(shard, mix(hash));
    while (shard->slots[slot])
        slot = after(shard, slot);
    shard->slots[slot] = hash;
    shard->count++;
}

static bool is_crowded(size_t count, size_t capacity) {
    return count > capacity - capacity / 4;
}

/* Few different sizes, so that the blocks that one shard frees suit another. */
static struct bag_shard create_shard(struct memory *memory, size_t count) {
    uint32_t capacity = CAPACITY_MIN;
    while (is_crowded(count + count / 8 + 1, capacity))
        capacity += (uint32_t)power_below(capacity) / 2;
    return (struct bag_shard){memory_allocate_zeroed(memory, capacity * sizeof(uint64_t)), 0, capacity};
}

static void refill(struct hash_bag *bag, struct memory *memory, struct bag_shard old) {
    /* Gathered first, as a branch on each slot would often be mispredicted. */
    size_t count = 0;
    for (uint32_t slot = 0; slot < old.capacity; slot++) {
        old.slots[count] = old.slots[slot];
        count += old.slots[count] != 0;
    }
    for (size_t i = 0; i < count; i++)
        place(shard_of(bag, mix(old.slots[i])), old.slots[i]);
    memory_free(memory, old.slots);
}

static void resize_shard(struct hash_bag *bag, struct memory *memory, struct bag_shard *shard, size_t count) {
    struct bag_shard old = *shard;
    *shard = create_shard(memory, count);
    refill(bag, memory, old);
}

static void set_shard_count(struct hash_bag *bag, struct memory *memory, size_t count) {
    bag->shards = memory_resize(memory, MEMORY_FIXED, bag->shards, 2 * power_below(count) * sizeof *bag->shards);
    bag->shard_count = count;
}

static void split(struct hash_bag *bag, struct memory *memory) {
    size_t added = bag->shard_count, leaving = 0;
    set_shard_count(bag, memory, added + 1);
    struct bag_shard *parent = &bag->shards[added - power_below(added)];
    for (uint32_t slot = 0; slot < parent->capacity; slot++)
        leaving += (parent->slots[slot] != 0) & (shard_of(bag, mix(parent->slots[slot])) != parent);
    bag->shards[added] = create_shard(memory, leaving);
    resize_shard(bag, memory, parent, parent->count - leaving);
}

static void merge(struct hash_bag *bag, struct memory *memory) {
    size_t last = bag->shard_count - 1;
    struct bag_shard old = bag->shards[last];
    set_shard_count(bag, memory, last);
    struct bag_shard *parent = &bag->shards[last - power_below(last)];
    resize_shard(bag, memory, parent, parent->count + old.count);
    refill(bag, memory, old);
}

void hash_bag_add(struct hash_bag *bag, struct memory *memory, uint64_t hash) {
    hash += !hash;
    if (UNLIKELY(!bag->shard_count)) {
        set_shard_count(bag, memory, 1);
        bag->shards[0] = create_shard(memory, 0);
    }
    if (UNLIKELY(++bag->count > bag->shard_count * MEAN_SHARD_MAX))
        split(bag, memory);
    struct bag_shard *shard = shard_of(bag, mix(hash));
    if (UNLIKELY(is_crowded(shard->count + 1, shard->capacity)))
        resize_shard(bag, memory, shard, shard->count + 1);
    place(shard, hash);
}

void hash_bag_remove(struct hash_bag *bag, struct memory *memory, uint64_t hash) {
    hash += !hash;
    struct bag_shard *shard = shard_of(bag, mix(hash));
    uint32_t gap = home_of(shard, mix(hash));
    for (; shard->slots[gap] != hash; gap = after(shard, gap))
        CHECK(shard->slots[gap]);
    /* Later members move back, unless that would put them before their home. */
    for (uint32_t slot = after(shard, gap); shard->slots[slot]; slot = after(shard, slot)) {
        uint32_t home = home_of(shard, mix(shard->slots[slot]));
        if (gap < slot ? home <= gap || home > slot : home <= gap && home > slot) {
            shard->slots[gap] = shard->slots[slot];
            gap = slot;
        }
    }
    shard->slots[gap] = 0;
    shard->count--;
    if (UNLIKELY(shard->count < shard->capacity / 4) && shard->capacity > CAPACITY_MIN)
        resize_shard(bag, memory, shard, shard->count);
    if (UNLIKELY(--bag->count < (bag->shard_count - 1) * MEAN_SHARD_MIN))
        merge(bag, memory);
}

const void *hash_bag_place_of(const struct hash_bag *bag, uint64_t hash) {
    if (!bag->shard_count)
        return NULL;
    const struct bag_shard *shard = shard_of(bag, mix(hash));
    return &shard->slots[home_of(shard, mix(hash))];
}

size_t hash_bag_sample(const struct hash_bag *bag, uint64_t random, uint64_t *hashes, size_t wanted) {
    if (!bag->count)
        return 0;
    const struct bag_shard *shard = shard_of(bag, random);
    while (!shard->count)
        shard = shard + 1 == bag->shards + bag->shard_count ? bag->shards : shard + 1;
    size_t count = 0;
    wanted = MIN(wanted, shard->count);
    for (uint32_t slot = home_of(shard, random); count < wanted; slot = after(shard, slot)) {
        hashes[count] = shard->slots[slot];
        count += shard->slots[slot] != 0;
    }
    return count;
}

bool hash_bag_free_some(struct hash_bag *bag, struct memory *memory, size_t limit) {
    for (; bag->shard_count && limit; limit--)
        memory_free(memory, bag->shards[--bag->shard_count].slots);
    if (bag->shard_count)
        return false;
    memory_free(memory, bag->shards);
    *bag = (struct hash_bag){0};
    return true;
}
