/* Samples of keys for eviction: whole buckets, from all databases in proportion to their keys. Private to keyspace/. */
#pragma once

#include "keyspace/eviction/eviction.h"

/* Takes about `wanted` keys, at most SAMPLE_KEYS, and prefetches them; a key may come twice. Returns how many, which is
   0 only when there is none. Leaves `use` unset. */
size_t sampling_take(struct keyspace *keyspace, bool volatile_only, size_t wanted,
                     struct candidate sample[SAMPLE_KEYS_MAX]);
/* Where the candidate is, if it is still as it was. */
bool sampling_confirm(const struct candidate *candidate, bool volatile_only, struct position *position);
