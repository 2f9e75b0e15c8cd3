/*
 * What is remembered of evicted keys: a byte each, in a slot that the hash picks and a later key overwrites.
 *
 *   | fingerprint 7 | was used again while it was stored 1 |
 *
 * About one new key in 127 is taken for a key that returns. Start from {0}. Private to keyspace/.
 */
#pragma once

#include "base/cache_line.h"
#include "memory/memory.h"

struct ghost {
    uint8_t *slots;
    size_t planned, length; /* it grows to its planned size in steps; slots beyond `length` do not exist yet */
};

enum ghost_answer {
    GHOST_UNKNOWN,
    GHOST_UNUSED,
    GHOST_REUSED
};

/* Starts afresh if its size no longer suits this many stored keys. It never has over two slots for each. */
void ghost_plan(struct ghost *ghost, struct memory *memory, uint64_t keys);
/* Frees it if it is too large for this many stored keys. */
void ghost_trim(struct ghost *ghost, struct memory *memory, uint64_t keys);
/* Call for each new key until it has its planned size. */
void ghost_grow(struct ghost *ghost, struct memory *memory);
void ghost_free(struct ghost *ghost, struct memory *memory);

/* The high bits of a hash are like those of the keys that were evicted with it, so the slot comes from the others. */
static inline size_t ghost_index(const struct ghost *ghost, uint64_t hash) {
    return (size_t)(((__uint128_t)(hash << 24 | hash >> 40) * ghost->planned) >> 64);
}

static inline uint8_t ghost_fingerprint(uint64_t hash) {
    return (uint8_t)hash >> 1 ? (uint8_t)hash & 0xfe : 2;
}

static inline void ghost_prefetch(const struct ghost *ghost, uint64_t hash) {
    if (ghost->length && ghost_index(ghost, hash) < ghost->length)
        cache_line_load(&ghost->slots[ghost_index(ghost, hash)]);
}

static inline void ghost_remember(struct ghost *ghost, uint64_t hash, bool was_reused) {
    size_t index = ghost_index(ghost, hash);
    if (index < ghost->length)
        ghost->slots[index] = ghost_fingerprint(hash) | was_reused;
}

static inline enum ghost_answer ghost_recall(const struct ghost *ghost, uint64_t hash) {
    size_t index = ghost_index(ghost, hash);
    if (index >= ghost->length || (ghost->slots[index] & 0xfe) != ghost_fingerprint(hash))
        return GHOST_UNKNOWN;
    return ghost->slots[index] & 1 ? GHOST_REUSED : GHOST_UNUSED;
}
