/* The memory limit. */
#pragma once

#include "keyspace/keyspace.h"

/* 0 lifts it. Upkeep evicts, in steps, down to a limit that was lowered. Where the process may have few addresses, the
   limit in force is at most what they can hold. */
void room_set_limit(struct keyspace *keyspace, size_t limit_bytes);
size_t room_limit(const struct keyspace *keyspace);
/* What can be allocated without any work; SIZE_MAX without a limit. */
size_t room_free_bytes(const struct keyspace *keyspace);
/* Whether `bytes` more would fit once all that the policy allows were evicted. */
bool room_could_fit(const struct keyspace *keyspace, size_t bytes);
/* Makes `bytes` more fit, by freeing, expiring, compacting and last evicting. False when they cannot, and then nothing
   was evicted for them. Objects move and keys go: hold no entry or object across it. */
bool room_make(struct keyspace *keyspace, size_t bytes);

enum room_answer {
    ROOM_READY,
    ROOM_LATER, /* ask again */
    ROOM_NEVER,
};

/* The same, but gives up after a few hundred microseconds of work. */
enum room_answer room_make_some(struct keyspace *keyspace, size_t bytes);
/* Other writes leave this much free, and so evict for themselves. 0 ends that. */
void room_set_aside(struct keyspace *keyspace, size_t bytes);
/* Keys pay for this much of the buffers, which are otherwise not charged. Upkeep makes the room. */
void room_set_lent(struct keyspace *keyspace, size_t bytes);
size_t room_lent_bytes(const struct keyspace *keyspace);
/* For a replayed write, which can be neither refused nor paid for with keys: takes back memory that is on its way
   back already, until `bytes` more fit. Objects move. */
void room_recover(struct keyspace *keyspace, size_t bytes);
/* Whether `bytes` more pass the limit while a snapshot holds old values, which it will free. */
bool room_awaits_snapshot(struct keyspace *keyspace, size_t bytes);
/* Memory that no key holds any more, and that is yet to be freed. */
size_t room_pending_bytes(const struct keyspace *keyspace);
