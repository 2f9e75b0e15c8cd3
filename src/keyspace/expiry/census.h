/* Counts the keys that are due but still held, as on a replica, in steps. Keys that change meanwhile may be missed. */
#pragma once

#include "keyspace/keyspace.h"

/* Start from {0}. */
struct due_census {
    uint32_t db;
    uint64_t place, count;
};

/* False when `count` is complete. Only between commands. */
bool due_census_step(struct keyspace *keyspace, struct due_census *census);
/* When false, no key is due, whatever an earlier census found. */
bool due_census_is_needed(const struct keyspace *keyspace);
