#include "commands/repeats.h"

#include "keyspace/room.h"
#include "types/value.h"

#define REPEATS_MAX_BYTES (128 * MIB)
#define REPEATS_ALWAYS_ALLOWED_BYTES MIB
enum {
    REPLY_OVERHEAD_BYTES = 16
};

bool repeats_fit(struct call *call, const struct object *object, size_t length, size_t count) {
    if (count <= length)
        return true;
    size_t bytes_each = value_bytes(call->memory, object) / length + REPLY_OVERHEAD_BYTES;
    if (count > REPEATS_MAX_BYTES / bytes_each) {
        call_error(call, "ERR value is out of range");
        return false;
    }
    if (count * bytes_each > MAX(room_free_bytes(call->keyspace), REPEATS_ALWAYS_ALLOWED_BYTES)) {
        call_memory_error(call);
        return false;
    }
    return true;
}
