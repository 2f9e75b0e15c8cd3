/*
 * Quotas, as a write meets them. A prefix that may evict does so after each command, for what that command added. One
 * that may not has to be asked before.
 */
#pragma once

#include "keyspace/room.h"
#include "keyspace/rules/rules.h"

/* Whether any rule has a quota, a reserve or a policy. */
bool quotas_are_in_force(const struct keyspace *keyspace);
/* Call once for each request. True when `bytes` are sure to fit every quota, so that there is no need to ask. */
bool quotas_have_slack(struct keyspace *keyspace, size_t bytes);

/* Adds to the question what a request would store under this key: `bytes` more, or if it `replaces`, in all. */
void quotas_add_key(struct keyspace *keyspace, uint32_t db, struct slice key, size_t bytes, bool replaces);
/* Answers for the rule of a key that was added, and must be called for each. On ROOM_NEVER, `refusing` is the rule. If
   it `may_wait`, the prefix evicts ahead of a large write, a slice at a time: objects move and keys go. */
enum room_answer quotas_answer(struct keyspace *keyspace, struct slice key, bool may_wait,
                               const struct rule **refusing);
/* Whether an answer was ROOM_LATER since the last call. */
bool quotas_take_waiters(struct keyspace *keyspace);
/* Forgets the question without an answer. */
void quotas_cancel(struct keyspace *keyspace, struct slice key);
/* Both steps for one key that is to take exactly `bytes` more. Nothing moves. Returns the rule that refuses, or NULL.
 */
const struct rule *quotas_check(struct keyspace *keyspace, struct slice key, size_t bytes);

/* Call after each command for which this is true, with no entry held. */
bool quotas_await_settling(const struct keyspace *keyspace);
void quotas_settle(struct keyspace *keyspace);
/* For upkeep. False when there is nothing to do. */
bool quotas_step(struct keyspace *keyspace);
void quotas_tick(struct keyspace *keyspace);
/* Does a little of the counting that a change to the rules has started, which is all of it for a few thousand keys. */
void quotas_hurry(struct keyspace *keyspace);
/* False, with the cause, if the reserves would not fit this limit. `terms`, unless NULL, replace those of `prefix`. */
bool quotas_check_reserves(const struct keyspace *keyspace, size_t limit_bytes, struct slice prefix,
                           const struct rule_terms *terms, struct text *error);
