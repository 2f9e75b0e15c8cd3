/* What the layers below src/cluster need of it. instance->sharding is NULL outside cluster mode. */
#pragma once

#include "base/slice.h"

struct sharding {
    /* Passes a client's message on to the other nodes, or to those of this shard. */
    void (*publish)(struct sharding *sharding, struct slice channel, struct slice message, bool is_sharded);
    /* A settled slot is this node's, and is not moving. The last of them is HASH_SLOT_COUNT if there is none. */
    bool (*is_settled)(const struct sharding *sharding, unsigned slot);
    unsigned (*last_settled)(const struct sharding *sharding);
    bool holds_writes; /* for a manual failover: the replication offset must stand still */
};
