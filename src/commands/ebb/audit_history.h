/* What an audit needs and cannot see in the keys: what was evicted, which TTLs were wiped, and the recent traffic. */
#pragma once

#include "audit/audit.h"
#include "runtime/instance.h"

/* Declares its metric, with which CONFIG RESETSTAT clears it. */
struct audit_history *audit_history_create(struct instance *instance);
void audit_history_destroy(struct audit_history *history);
void audit_history_tick(struct audit_history *history);

/* Fills in the traffic and the two tallies, as copies in one block, which it returns for the caller to free. */
void *audit_history_copy(const struct audit_history *history, struct audit_context *context);
