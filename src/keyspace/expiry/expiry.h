/* Removing keys and hash fields that are due. Private to keyspace/. */
#pragma once

#include "keyspace/index/table.h"
#include "keyspace/keyspace.h"

/* Whether the key is due, or is a hash all of whose fields are. */
bool expiry_is_dead(const struct keyspace *keyspace, const struct object *object);
bool expiry_is_dead_at(const struct object *object, int64_t due_before_ms);
/* For an entry that has just been found: hides or removes what is due in it. */
void expiry_on_access(struct keyspace *keyspace, struct table *table, struct entry *entry, unsigned flags);

/* A step of the chosen strategy, and one of the exact strategy. False when there is nothing to do now. */
bool expiry_step(struct keyspace *keyspace);
bool expiry_exact_step(struct keyspace *keyspace);

/* No key or field is due before this. */
int64_t expiry_bound_ms(const struct keyspace *keyspace);
/* How far behind the exact strategy is, and how long the chosen one can sleep. */
int64_t expiry_lag_ms(const struct keyspace *keyspace);
int64_t expiry_delay_ms(const struct keyspace *keyspace);
