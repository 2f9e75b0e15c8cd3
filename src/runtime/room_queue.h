/*
 * Writes that need more eviction than fits in one step. Each waits alone, in the order of arrival, while its room is
 * made in the background and everyone else goes on. A write of several megabytes always waits, for its pages to be
 * warmed.
 */
#pragma once

#include "keyspace/room.h"
#include "runtime/client.h"

/* Like room_make, for a client's own request. After ROOM_LATER, pause its connection: it is resumed when the room is
   there, and the next call for it does not put it off again. */
enum room_answer room_queue_ask(struct client *client, size_t bytes);
/* One step of background work. Returns whether more is waiting. */
bool room_queue_step(struct instance *instance);
