/* Eviction by rule: within a quota, around reserves, and by a rule's own policy. Private to keyspace/. */
#pragma once

#include "keyspace/eviction/eviction.h"

/* As sampling_take, for while some rule has a reserve or a policy. It may find none although there are some. */
size_t victims_sample(struct keyspace *keyspace, uint64_t *hand, size_t draws, struct candidate *sample);
/* Whether the server's policy may choose this key. */
bool victims_is_offered(const struct keyspace *keyspace, const struct object *object);
/* Evicts one of the rule's keys by its policy, or compresses one instead. False when it may evict none. */
bool victims_evict_own(struct keyspace *keyspace, struct rule *rule);
/* Evicts a key of any rule that is over its quota. */
bool victims_evict_excess(struct keyspace *keyspace);
/* For when the server's policy finds nothing: evicts by a rule's own policy, or from the writer's reserve. */
bool victims_evict_by_rules(struct keyspace *keyspace);
