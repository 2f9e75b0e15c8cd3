/* Keyspace notifications: the change feed, published on __keyspace@db__:key and __keyevent@db__:event. */
#pragma once

#include "runtime/instance.h"

/* After pubsub_install. */
void notifications_install(struct instance *instance);
