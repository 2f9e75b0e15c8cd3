/* An engine on a fake clock. */
#pragma once

#include "keyspace/keyspace.h"
#include "support/testing.h"

#define ENGINE_START_MS INT64_C(1800000000000)

struct engine {
    struct memory *memory;
    struct keyspace *keyspace;
    int64_t wall_ms, monotonic_ms;
};

struct engine engine_open(uint64_t seed);
/* Fails the test if any block is left. */
void engine_close(struct engine *engine);
void engine_advance(struct engine *engine, int64_t elapsed_ms);
/* Runs upkeep until it has nothing to do. */
void engine_settle(struct engine *engine);

/* Makes room and stores a string, as SET does. False when it is refused for memory. */
bool engine_set(struct engine *engine, uint32_t db, struct slice key, struct slice value, int64_t deadline_ms);
/* Without touching it. NULL when absent. */
const struct object *engine_peek(struct engine *engine, uint32_t db, struct slice key);

/* $EBB_SEED if that is set, and otherwise `usual`. */
uint64_t engine_seed(uint64_t usual);
