/* A cluster node's keys by hash slot. All but the first call need it to have been made, and look at database 0. */
#pragma once

#include "keyspace/database.h"

/* Only while there is no key. */
void keyspace_index_by_slot(struct keyspace *keyspace);
/* hash_slot_of, which costs nothing for the key of a request that was prefetched. */
unsigned keyspace_slot_of(const struct keyspace *keyspace, struct slice key);
/* Due keys count, and are visited, until they are reclaimed. */
uint64_t keyspace_slot_size(const struct keyspace *keyspace, unsigned slot);
/* As database_scan, for one slot. A step looks at one segment of the index. */
uint64_t keyspace_slot_scan(struct keyspace *keyspace, unsigned slot, uint64_t cursor, object_visitor *visit,
                            void *context);
