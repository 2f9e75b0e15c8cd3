/* A collection as plain commands, for replicas that cannot read a payload with TTLs of fields or members: Redis and
   Valkey each have a format of their own for the one, and none for the other. */
#pragma once

#include "runtime/call.h"

/* Propagates the hash, set or sorted set, with all its deadlines, in place of whatever its key held. */
void hashes_propagate_whole(struct call *call, const struct object *hash);
