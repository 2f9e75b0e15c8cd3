/* Frees in the background what a large trim, or the end of a large group, has left in a stream. */
#pragma once

#include "commands/streams/state.h"

void collector_init(struct streams *streams);
/* In place of keyspace_commit, for a stream. Frees some of its garbage at once, and sees to the rest. */
void collector_commit(struct streams *streams, struct entry *entry);
bool collector_step(struct streams *streams);
void collector_clear(struct streams *streams);
