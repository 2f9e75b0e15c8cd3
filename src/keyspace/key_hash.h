/* The hash by which every table of a keyspace finds a key. Private to keyspace/. */
#pragma once

#include "keyspace/state.h"

static inline uint64_t key_hash(const struct keyspace *keyspace, struct slice key) {
    return index_hash(key, keyspace->seed, keyspace->settings.by_slot);
}
