/* Ways to reach keys without their names, for work in the background. */
#pragma once

#include "keyspace/index/table.h"

/* Start from {0}. */
struct table_walk {
    uint64_t order;
    uint64_t end_order; /* of the segment that it is in, */
    unsigned buckets;   /* and that segment's size: 0 between two segments */
    unsigned next;      /* bucket and slot */
};

/* The next key, in the order in which they are stored. False at the end. It reads no key, which makes it faster than a
   scan; but where the table changes between two calls a key may come twice, or seldom be missed. */
bool table_walk_next(const struct table *table, struct table_walk *walk, struct position *position);
/* A key with this hash, or NULL. */
struct object *table_find_hash(const struct table *table, uint64_t hash, struct position *position);
