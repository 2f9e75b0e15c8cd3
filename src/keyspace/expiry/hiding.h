/* Taking due members out of a set or sorted set for one read, where expiry is held and they have to stay. */
#pragma once

#include "keyspace/keyspace.h"
#include "memory/buffer.h"

/* For a key just found, with timed members. Appends what it takes out to `hidden`, and tells nobody. */
void hiding_take_due_members(struct keyspace *keyspace, struct entry *entry, struct buffer *hidden);
/* Puts all of them back, and frees the buffer. Call it before anything changes or saves those keys. */
void hiding_put_back(struct keyspace *keyspace, struct buffer *hidden);
