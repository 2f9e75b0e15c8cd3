/* A hash as plain commands, for replicas that cannot read a payload with field TTLs: Redis and Valkey each have a
   format of their own for those. */
#pragma once

#include "runtime/call.h"

/* Propagates the hash, with all its deadlines, in place of whatever its key held. */
void hashes_propagate_whole(struct call *call, const struct object *hash);
