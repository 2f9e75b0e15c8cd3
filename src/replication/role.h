/* Whether the server is a primary or a replica, how that changes, and what clients may do meanwhile. */
#pragma once

#include "replication/state.h"

struct role *role_create(struct replication *replication);
void role_destroy(struct role *role);
/* Takes the role that the settings name, at start. */
void role_start(struct role *role);
/* Follows `primary`, or none if its host is empty. Only between commands, or in one that cannot be in a transaction. */
void role_change(struct role *role, const struct endpoint *primary);
/* Call when min-replicas-to-write has changed. */
void role_update_gate(struct role *role);

/* FAILOVER: call after replicas' confirmations, and now and then. */
void role_advance_handover(struct role *role);
/* The new primary has taken over, or, with `failure`, has not. */
void role_end_handover(struct role *role, const char *failure);
bool role_is_handing_over(const struct role *role);
/* As INFO's master_failover_state. */
const char *role_handover_name(const struct role *role);
