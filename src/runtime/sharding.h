/* What the layers below src/cluster need of it. instance->sharding is NULL outside cluster mode. */
#pragma once

#include "base/slice.h"

struct sharding {
    /* Passes a client's message on to the other nodes, or to those of this shard. */
    void (*publish)(struct sharding *sharding, struct slice channel, struct slice message, bool is_sharded);
    bool holds_writes; /* for a manual failover: the replication offset must stand still */
};
