/* Samples of keys for eviction: whole buckets, from all databases in proportion to their keys. Private to keyspace/. */
#pragma once

#include "keyspace/eviction/eviction.h"

/* Takes the keys that the policy may evict from up to SAMPLE_BUCKETS buckets, starting at `*hand`, and prefetches them.
   A key may come twice. Returns how many, which is 0 only when there is none. Leaves `use` unset. */
size_t sampling_take(struct keyspace *keyspace, uint64_t *hand, size_t buckets, struct candidate *sample);
/* Where the candidate is, if it is still as it was. */
bool sampling_confirm(const struct keyspace *keyspace, const struct candidate *candidate, struct position *position);
