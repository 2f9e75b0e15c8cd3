/*
 * Keeps the due members of sets and sorted sets from commands, so that no handler has to think of them.
 *
 * Before such a command runs, the due members of its keys are removed. If they are many, its client waits while that
 * goes on in steps. Where expiry is held, as on a replica, they are taken out for the command and then put back; if
 * they are many, its client first waits a while for the primary to remove them.
 */
#pragma once

#include "keyspace/database.h"
#include "runtime/call.h"

void due_members_install(struct instance *instance);
/* Runs the handler, or sets call->awaits_room to be run again later. */
void due_members_run(struct call *call);

static inline bool due_members_matter_to(const struct call *call) {
    return call->command->categories & (CATEGORY_SET | CATEGORY_SORTEDSET | CATEGORY_GEO) &&
           UNLIKELY(database_has_timed_members(call->keyspace, call->client->db)) && !call_is_replayed(call);
}
