/* The handlers of cluster mode. */
#pragma once

#include "cluster/state.h"

/* What clients and tools ask: NODES, SLOTS, SHARDS, INFO and the like. */
void view_commands_install(struct cluster *cluster);
/* Membership and roles. */
void node_commands_install(struct cluster *cluster);
/* Slots and their keys. */
void slot_commands_install(struct cluster *cluster);
void migrate_install(struct cluster *cluster);

#define CLUSTER_VIEW COMMAND_ANY_TIME
#define CLUSTER_ADMIN (COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_WHILE_STALE)
