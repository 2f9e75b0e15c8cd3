/*
 * Hiding cache misses. Finding a key misses twice, on its bucket and then on its object, so a caller that knows its
 * next keys starts each load some way ahead of the next stage. Keys may change between the stages.
 */
#pragma once

#include "keyspace/keyspace.h"

struct hashed_key {
    struct slice key;
    uint64_t hash;
};

struct hashed_key prefetch_bucket(const struct keyspace *keyspace, uint32_t db, struct slice key);
/* With `to_write`, also what a change to the key reads. */
void prefetch_object(const struct keyspace *keyspace, uint32_t db, uint64_t hash, bool to_write);
/* Both stages, for keys that are about to be read. */
void prefetch_keys(const struct keyspace *keyspace, uint32_t db, const struct slice *keys, size_t count);
/* Saves keyspace_find from hashing those very bytes again. Offer {0} before they change. */
void prefetch_offer_hash(struct keyspace *keyspace, struct hashed_key hashed);
