#include "runtime/execution.h"

#include "keyspace/room.h"

enum {
    RESERVE_SHARE = 8,
    RESERVE_MIN_BYTES = 8 * MIB,
    /* What a transaction may pass the limit by before it evicts. Room for its arguments was made beforehand. */
    SLACK_SHARE = 64,
    SMALL_WRITE_BYTES = 64 * KIB,
};

size_t execution_reserve_bytes(const struct keyspace *keyspace) {
    return MAX(room_limit(keyspace) / RESERVE_SHARE, RESERVE_MIN_BYTES);
}

static bool fits(const struct instance *instance, size_t bytes, size_t excess_bytes) {
    size_t ceiling_bytes = room_limit(instance->keyspace) + excess_bytes;
    return bytes <= ceiling_bytes && memory_used(instance->memory) <= ceiling_bytes - bytes;
}

bool execution_make_room(struct execution *execution, size_t bytes) {
    struct instance *instance = execution->caller->instance;
    struct keyspace *keyspace = instance->keyspace;
    size_t limit_bytes = room_limit(keyspace), reserve_bytes = execution_reserve_bytes(keyspace);
    size_t slack_bytes = MAX(limit_bytes / SLACK_SHARE, SMALL_WRITE_BYTES);
    bool is_small = bytes <= SMALL_WRITE_BYTES;
    if (!limit_bytes || fits(instance, bytes, execution->runs_script && is_small ? reserve_bytes : slack_bytes) ||
        room_make(keyspace, bytes))
        return true;
    return (is_small || (execution->runs_script && execution->has_written)) && fits(instance, bytes, reserve_bytes);
}

void execution_abort(struct execution *execution) {
    execution->is_aborted = true;
    execution->caller->instance->is_data_torn = true;
    if (execution->caller->connection)
        connection_close(execution->caller->connection);
}
