/* Being a primary and being a replica, in Redis's protocol. */
#pragma once

#include "runtime/instance.h"

struct persistence;

/* After persistence, whose data it starts from and whose log must have a write before a replica does. */
struct replication *replication_install(struct instance *instance, struct persistence *persistence);
