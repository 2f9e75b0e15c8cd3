#include "commands/common/repeats.h"

#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "types/collection.h"

#define REPEATS_MAX_BYTES (128 * MIB)
#define REPEATS_ALWAYS_ALLOWED_BYTES MIB
enum {
    REPLY_OVERHEAD_BYTES = 16
};

struct reply_measure {
    int64_t due_before_ms; /* INT64_MIN but for a hash */
    bool with_values;
    size_t bytes;
};

static void measure_element(void *context, const struct element *element) {
    struct reply_measure *measure = context;
    if (element->deadline_ms < measure->due_before_ms)
        return;
    measure->bytes += element->member.length;
    if (measure->with_values)
        measure->bytes += element->value.length + REPLY_OVERHEAD_BYTES;
}

bool repeats_fit(struct call *call, const struct object *object, size_t length, size_t count, bool with_values) {
    if (count <= length)
        return true;
    int64_t due_before_ms = object_has_timed_fields(object) ? timeline_due_before(call->keyspace) : INT64_MIN;
    struct reply_measure measure = {due_before_ms, with_values, 0};
    uint64_t cursor = 0;
    do {
        cursor = collection_type_of(object)->walk(object, cursor, length, measure_element, &measure);
    } while (cursor);
    size_t bytes_each = measure.bytes / length + REPLY_OVERHEAD_BYTES;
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
