#include "support/engine.h"

#include <stdlib.h>

#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"

struct engine engine_open(uint64_t seed) {
    struct engine engine = {.memory = memory_create(), .wall_ms = ENGINE_START_MS, .monotonic_ms = 1000};
    assert_non_null(engine.memory);
    engine.keyspace = keyspace_create(engine.memory, seed);
    engine_advance(&engine, 0);
    return engine;
}

void engine_close(struct engine *engine) {
    keyspace_destroy(engine->keyspace);
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        assert_int_equal(memory_usage(engine->memory)->block_bytes[kind], 0);
    memory_destroy(engine->memory);
}

void engine_advance(struct engine *engine, int64_t elapsed_ms) {
    engine->wall_ms += elapsed_ms;
    engine->monotonic_ms += elapsed_ms;
    timeline_set(engine->keyspace, engine->wall_ms, engine->monotonic_ms);
}

void engine_settle(struct engine *engine) {
    while (keyspace_upkeep_step(engine->keyspace)) {
    }
}

bool engine_set(struct engine *engine, uint32_t db, struct slice key, struct slice value, int64_t deadline_ms) {
    if (!room_make(engine->keyspace, key.length + value.length))
        return false;
    struct entry entry;
    keyspace_find(engine->keyspace, db, key, FIND_TOUCH, &entry);
    keyspace_store_string(engine->keyspace, &entry, value, deadline_ms);
    return true;
}

const struct object *engine_peek(struct engine *engine, uint32_t db, struct slice key) {
    struct entry entry;
    keyspace_find(engine->keyspace, db, key, FIND_QUIETLY, &entry);
    return entry.object;
}

uint64_t engine_seed(uint64_t usual) {
    const char *text = getenv("EBB_SEED");
    return text ? strtoull(text, NULL, 10) : usual;
}
