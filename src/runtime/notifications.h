/* Keyspace notifications: the change feed, published on __keyspace@db__:key and __keyevent@db__:event. */
#pragma once

#include "runtime/instance.h"

/* Declares notify-keyspace-events. */
struct notifications *notifications_create(struct instance *instance);
void notifications_destroy(struct notifications *notifications);
/* Call when pubsub_has_audience may have changed: the feed is heard only while it holds. */
void notifications_refresh(struct notifications *notifications);
