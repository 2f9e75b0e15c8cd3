/* Makes the server do what the bus has decided: follow a primary, hold writes, and give up slots. */
#pragma once

#include "cluster/state.h"

void duties_init(struct cluster *cluster);
/* Call after anything that may have changed the bus's state. During a command it takes effect when that has ended. */
void duties_apply(struct cluster *cluster);
/* The primary's address as replication needs it, with an empty host on a primary. */
struct endpoint duties_primary(const struct cluster *cluster);
struct replication_progress duties_progress(struct cluster *cluster);
/* Deletes a few keys of the slots in the bus's `lost`. Returns whether there are more. */
bool duties_purge_step(struct cluster *cluster);
/* For a slot that is about to be used again: deletes all that is left of it. */
void duties_finish_purge(struct cluster *cluster, unsigned slot);
/* Deletes a few of the slot's keys, and returns the next cursor, or 0 at the end. */
uint64_t duties_delete_keys(struct cluster *cluster, unsigned slot, uint64_t cursor);
