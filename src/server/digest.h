/* Fingerprints of data, for comparing two servers, or one before and after a restart. Not for secrets. */
#pragma once

#include "keyspace/keyspace.h"

/* All zeros for no data. */
struct digest {
    uint64_t lanes[3];
};

/* Of its type, its contents and whether it has a TTL, however it is stored. */
struct digest digest_of_value(const struct keyspace *keyspace, const struct object *object);
/* Of every key in every database. */
struct digest digest_of_keyspace(struct keyspace *keyspace);
