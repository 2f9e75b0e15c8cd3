/*
 * The keyspace's time, on which deadlines are kept. It is Unix time, except that a step of the wall clock is held back:
 * for good under `clock-step hold`, and after a step backwards until every key that was due has gone. So convert every
 * absolute time that comes from a user, a file or a peer, or goes to one.
 */
#pragma once

#include "keyspace/keyspace.h"

/* Never during a command, a transaction or a script. Returns the step of the wall clock that it saw, or 0. */
int64_t timeline_set(struct keyspace *keyspace, int64_t wall_ms, int64_t monotonic_ms);
int64_t timeline_now(const struct keyspace *keyspace);
/* A deadline below this is due: the time, or INT64_MIN while replaying. Pass it to the functions of a hash. */
int64_t timeline_due_before(const struct keyspace *keyspace);
/* Both saturate, and keep NO_DEADLINE as it is. */
int64_t timeline_from_unix(const struct keyspace *keyspace, int64_t unix_ms);
int64_t timeline_to_unix(const struct keyspace *keyspace, int64_t deadline_ms);

/* While anyone holds expiry, due keys and fields are hidden but stay, and nothing is evicted. */
enum expiry_holder {
    HOLD_FOR_REPLICA = 1 << 0,
    HOLD_FOR_PAUSE = 1 << 1,
    HOLD_FOR_FAILOVER = 1 << 7,
    HOLD_FOR_LOADING = 1 << 2
};
void timeline_hold(struct keyspace *keyspace, enum expiry_holder holder, bool held);
bool timeline_is_held(const struct keyspace *keyspace);
/* Meanwhile a due key or field that is looked up is removed after all. */
void timeline_override_hold(struct keyspace *keyspace, bool overrides);
/* While a primary's stream or a log is replayed nothing is due: the stream says what goes. */
void timeline_set_replaying(struct keyspace *keyspace, bool replaying);
