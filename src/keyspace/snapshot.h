/*
 * A point-in-time image without fork. From the cut on, each key that existed then reaches the sink exactly once, as it
 * was then: from snapshot_step, or just before it first changes or goes. Keys come in no order, databases mixed.
 */
#pragma once

#include "keyspace/keyspace.h"

struct snapshot_sink {
    /* The object lasts only for the call: serialise it, or keep a value_freeze of it. Must not find or change keys. */
    void (*save)(struct snapshot_sink *sink, uint32_t db, const struct object *object);
    /* Optional. The memory of values that have changed or gone, and that it will free once it has written them. */
    size_t (*held_bytes)(struct snapshot_sink *sink);
    /* Set by the sink while it has too much queued. Steps then stop early, and upkeep removes no unsaved key. */
    bool congested;
};

/* One at a time: not while snapshot_is_running. */
void snapshot_begin(struct keyspace *keyspace, struct snapshot_sink *sink);
/* Saves a few dozen keys. Returns false when all have been saved, which ends the snapshot. */
bool snapshot_step(struct keyspace *keyspace);
/* Saves a key that has just been found, unless it is saved already. */
void snapshot_hurry(struct keyspace *keyspace, const struct entry *entry);
/* Asks the sink what it holds. No keys are evicted to pay for that: large writes wait for it instead. */
void snapshot_review(struct keyspace *keyspace);
/* The sink hears no more. Upkeep finishes the sweep, or snapshot_step does; until then the snapshot is running. */
void snapshot_abandon(struct keyspace *keyspace);
bool snapshot_is_running(const struct keyspace *keyspace);
