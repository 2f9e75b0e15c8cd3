/* EBB INSPECT and EBB SAMPLE: what a tool needs of a key, without its lookup counting as a hit or as use. */
#include "audit/audit.h"
#include "commands/ebb/audit_commands.h"
#include "keyspace/expiry/timeline.h"
#include "runtime/call.h"
#include "types/collection.h"
#include "types/stream/stream.h"
#include "types/string/string_value.h"
#include "types/value.h"

int64_t inspect_count_elements(const struct object *object) {
    if (object_type(object) == TYPE_STREAM)
        return (int64_t)stream_of(object)->count;
    return value_type_of(object)->collection && !object_is_compressed(object)
               ? (int64_t)collection_type_of(object)->count(object)
               : -1;
}

bool inspect_could_compress(const struct object *object) {
    return (object_type(object) == TYPE_STRING || !object_is_external(object)) && !object_is_compressed(object);
}

static void run_inspect(struct call *call) {
    struct entry entry;
    if (!keyspace_find(call->keyspace, call->client->db, call->argv[2], FIND_AS_STORED, &entry)) {
        reply_null(call->out);
        return;
    }
    const struct object *object = entry.object;
    reply_array(call->out, 4);
    reply_bulk_text(call->out, value_type_name(object_type(object)));
    reply_integer(call->out, (int64_t)value_bytes(call->memory, object));
    reply_integer(call->out,
                  object_has_deadline(object) ? timeline_to_unix(call->keyspace, object_deadline(object)) : -1);
    reply_integer(call->out, inspect_count_elements(object));
}

static void run_sample(struct call *call) {
    struct entry entry;
    if (!keyspace_find(call->keyspace, call->client->db, call->argv[2], FIND_AS_STORED, &entry) ||
        !inspect_could_compress(entry.object)) {
        reply_null(call->out);
        return;
    }
    struct slice value = string_value(entry.object);
    reply_bulk(call->out, (struct slice){value.data, MIN(value.length, AUDIT_SAMPLE_BYTES)});
}

static const struct command_row rows[] = {
    {"ebb|inspect",
     run_inspect,
     3,
     COMMAND_READONLY | COMMAND_FAST | ALSO_IN(CATEGORY_KEYSPACE),
     {KEY(2, KEY_INSPECTED)},
     .syntax = "key",
     .summary = "Returns a key's type, bytes, Unix deadline in milliseconds and elements. It counts as no hit or use."},
    {"ebb|sample",
     run_sample,
     3,
     COMMAND_READONLY | COMMAND_FAST | COMMAND_NO_SCRIPT | ALSO_IN(CATEGORY_KEYSPACE),
     {KEY(2, KEY_READ)},
     .syntax = "key",
     .summary = "Returns the first stored bytes of a value that could be compressed. It counts as no hit or use."},
};

void inspect_install(struct instance *instance) {
    command_table_add(instance->commands, "server", rows, COUNT_OF(rows), NULL);
}
