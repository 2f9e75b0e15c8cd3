/* A writable replica frees the keys that its own clients gave a TTL, since its primary will never delete those. */
#pragma once

#include "replication/state.h"

void own_keys_install(struct replication *replication);
