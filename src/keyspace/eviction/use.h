/* How recently and how often a key is used. Both are kept under every policy, so that the policy can change live. */
#pragma once

#include "keyspace/keyspace.h"

int64_t use_idle_ms(const struct keyspace *keyspace, const struct object *object);
/* Redis's logarithmic counter, from 0 to 255. */
unsigned use_frequency(const struct keyspace *keyspace, const struct object *object);
/* For a key that has just been stored from a file or by RESTORE. A negative argument leaves that part as it is. */
void use_restore(const struct keyspace *keyspace, struct object *object, int64_t idle_ms, int frequency);
