/* The commands that a replica sends to its primary. */
#pragma once

#include "replication/state.h"

void sync_commands_install(struct replication *replication);
