/*
 * A multiset of hashes that can be sampled evenly. It is cut into shards of a few hundred, whose number changes one at
 * a time (linear hashing), so no call takes long. Start from {0}.
 */
#pragma once

#include "memory/memory.h"

struct hash_bag {
    struct bag_shard {
        uint64_t *slots; /* linear probing; 0 in an empty one */
        uint32_t count, capacity;
    } * shards;
    size_t shard_count;
    uint64_t count;
};

/* A hash of 0 is taken for 1. */
void hash_bag_add(struct hash_bag *bag, struct memory *memory, uint64_t hash);
/* It must be there. */
void hash_bag_remove(struct hash_bag *bag, struct memory *memory, uint64_t hash);
/* To prefetch: what adding this hash will read, or NULL. */
const void *hash_bag_place_of(const struct hash_bag *bag, uint64_t hash);
/* Up to `wanted` different members from a place that `random` chooses. Returns how many: 0 only if the bag is empty. */
size_t hash_bag_sample(const struct hash_bag *bag, uint64_t random, uint64_t *hashes, size_t wanted);
/* Frees up to `limit` shards, which leaves it unusable until this returns true: all is freed. */
bool hash_bag_free_some(struct hash_bag *bag, struct memory *memory, size_t limit);
