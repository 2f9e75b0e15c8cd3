/*
 * Hiding cache misses. Finding a key misses twice, on its bucket and then on its object, so a caller that knows its
 * next keys loads all their buckets and then all their objects. The keys may change before they are found.
 */
#pragma once

#include "keyspace/keyspace.h"

enum {
    PREFETCH_KEYS_MAX = 32
};

struct coming_key {
    struct slice key; /* with no data, it is passed over */
    bool to_write;    /* also load what a change to the key reads */
    /* Set by prefetch_coming. The rule may be left NULL, and holds only while the rules keep this version. */
    uint64_t hash;
    struct rule *rule;
    uint64_t rules_version;
    struct position position; /* where it probably is, while its table has this layout; */
    uint64_t layout;          /* 0 if it seems to be absent */
};

void prefetch_coming(const struct keyspace *keyspace, uint32_t db, struct coming_key *keys, size_t count);
/* The same for up to PREFETCH_KEYS_MAX keys that are about to be read. */
void prefetch_keys(const struct keyspace *keyspace, uint32_t db, const struct slice *keys, size_t count);
/* Saves keyspace_find from hashing, matching and searching for those very bytes again. Offer NULL before they change.
 */
void prefetch_offer_hash(struct keyspace *keyspace, const struct coming_key *key);
