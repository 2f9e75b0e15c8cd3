/* Making, starting, stopping and freeing a server. */
#pragma once

#include "runtime/instance.h"

/* NULL, with errno, on failure. */
struct instance *instance_create(uint64_t seed);
void instance_destroy(struct instance *instance);
/* Applies the configuration and starts the services. */
bool instance_start(struct instance *instance, struct text *error);
/* Asks every service, and sets `stopping` unless one objects. An execution that has begun to write is aborted,
   and nothing is saved. */
bool instance_shut_down(struct instance *instance, unsigned flags);
