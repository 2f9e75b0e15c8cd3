/* A database as a whole. */
#pragma once

#include "keyspace/keyspace.h"

/* Due keys count until they are reclaimed. */
struct database_size {
    uint64_t keys, keys_with_deadline, hashes_with_deadlines;
    uint64_t bytes; /* of keys and values, without the index */
    int64_t mean_ttl_ms;
    uint64_t newer_streams; /* see object_is_newer_stream */
};

uint32_t database_count(const struct keyspace *keyspace);
struct database_size database_size(const struct keyspace *keyspace, uint32_t db);
bool database_has_timed_members(const struct keyspace *keyspace, uint32_t db);
/* Empties it at once; the memory comes back in steps. */
void database_flush(struct keyspace *keyspace, uint32_t db);
void database_swap(struct keyspace *keyspace, uint32_t first, uint32_t second);
/* A key that is not due, or NULL. */
const struct object *database_random_key(struct keyspace *keyspace, uint32_t db);

/* The visitor must not find or change keys. */
typedef void object_visitor(void *context, const struct object *object);
/* Visits a few keys, maybe none, from `cursor`, which starts at 0. Returns the next cursor, below 2^48, or 0 at the
   end. A key that is there from start to end comes exactly once, whatever else changes. Due keys are left out. */
uint64_t database_scan(struct keyspace *keyspace, uint32_t db, uint64_t cursor, object_visitor *visit, void *context);
/* The same, but also removes the due keys that it meets, if `wants` them and expiry is not held. */
uint64_t database_scan_and_expire(struct keyspace *keyspace, uint32_t db, uint64_t cursor, object_visitor *visit,
                                  bool (*wants)(void *context, const struct object *object), void *context);
