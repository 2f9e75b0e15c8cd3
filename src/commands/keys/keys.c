/* The commands that delete, inspect, rename and copy keys of any type. */
#include "commands/keys/keys.h"

#include "commands/installers.h"
#include "commands/keys/large_copy.h"
#include "keyspace/compression/compression.h"
#include "keyspace/eviction/use.h"
#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "runtime/long_reply.h"
#include "runtime/preparation.h"
#include "runtime/quota_check.h"
#include "types/value.h"

void keys_delete(struct call *call, struct entry *entry) {
    keyspace_delete(call->keyspace, entry);
    call_changed(call, CHANGE_GENERIC, "del", entry->key);
    call_propagate(call, (struct slice[]){SLICE("DEL"), entry->key}, 2);
}

static void run_del(struct call *call) {
    int64_t count = 0;
    for (size_t i = 1; i < call->argc; i++) {
        keys_prefetch(call, i);
        struct entry entry;
        if (!keyspace_find(call->keyspace, call->client->db, call->argv[i], FIND_TO_DELETE, &entry))
            continue;
        keyspace_delete(call->keyspace, &entry);
        call_changed(call, CHANGE_GENERIC, "del", entry.key);
        count++;
    }
    reply_integer(call->out, count);
}

static void count_found(struct call *call, unsigned flags) {
    int64_t count = 0;
    for (size_t i = 1; i < call->argc; i++) {
        keys_prefetch(call, i);
        struct entry entry;
        count += keyspace_find(call->keyspace, call->client->db, call->argv[i], flags | FIND_AS_STORED, &entry);
    }
    reply_integer(call->out, count);
}

static void run_exists(struct call *call) {
    count_found(call, FIND_COUNT);
}

static void run_touch(struct call *call) {
    count_found(call, FIND_COUNT | FIND_TOUCH);
}

static void run_type(struct call *call) {
    struct entry entry;
    bool exists = keys_inspect(call, call->argv[1], &entry);
    reply_status(call->out, slice_of(exists ? value_type_name(object_type(entry.object)) : "none"));
}

/* Returns whether anything changed. */
static bool rename_key(struct call *call, struct entry *source, bool replaces) {
    struct entry target;
    if (slice_equal(source->key, call->argv[2]) || (call_find_key(call, call->argv[2], &target) && !replaces) ||
        !quota_allow_value(call, &target, source->object, source))
        return false;
    /* To listeners the target is a new key, whatever it held. */
    if (target.object)
        keyspace_delete(call->keyspace, &target);
    struct object *object = keyspace_take(call->keyspace, source);
    keyspace_store(call->keyspace, &target, value_rename(call->memory, object, target.key));
    feed_announce(call->keyspace, CHANGE_GENERIC, "rename_from", source->db, source->key);
    call_changed(call, CHANGE_GENERIC, "rename_to", target.key);
    return true;
}

static bool find_source(struct call *call, struct entry *source) {
    if (call_find_key(call, call->argv[1], source))
        return true;
    call_error(call, "ERR no such key");
    return false;
}

static void run_rename(struct call *call) {
    struct entry source;
    if (!find_source(call, &source))
        return;
    rename_key(call, &source, true);
    if (!call->failed)
        reply_ok(call->out);
}

static void run_renamenx(struct call *call) {
    struct entry source;
    bool renames = find_source(call, &source) && rename_key(call, &source, false);
    if (!call->failed)
        reply_integer(call->out, renames);
}

static bool is_elsewhere(struct call *call, uint32_t db, struct slice key) {
    if (db != call->client->db || !slice_equal(key, call->argv[1]))
        return true;
    call_error(call, "ERR source and destination objects are the same");
    return false;
}

static void run_move(struct call *call) {
    uint32_t db;
    struct slice key = call->argv[1];
    if (call_refuse_in_cluster(call, "MOVE is") || !call_database(call, call->argv[2], &db) ||
        !is_elsewhere(call, db, key))
        return;
    struct entry source, target;
    bool moves = call_find_key(call, key, &source) && !keyspace_find(call->keyspace, db, key, FIND_AS_STORED, &target);
    if (moves) {
        keyspace_store(call->keyspace, &target, keyspace_take(call->keyspace, &source));
        call_changed(call, CHANGE_GENERIC, "move_from", key);
        feed_announce(call->keyspace, CHANGE_GENERIC, "move_to", db, key);
    }
    reply_integer(call->out, moves);
}

struct key_copy {
    uint32_t db;
    bool replaces;
    struct entry source, target;
};

static bool parse_copy_options(struct call *call, struct key_copy *copy) {
    for (size_t i = 3; i < call->argc; i++) {
        if (slice_is(call->argv[i], "replace")) {
            copy->replaces = true;
        } else if (i + 1 == call->argc || !slice_is(call->argv[i], "db")) {
            call_syntax_error(call);
            return false;
        } else if (!call_database(call, call->argv[++i], &copy->db) ||
                   (copy->db && call_refuse_in_cluster(call, "Copying to another database is"))) {
            return false;
        }
    }
    return true;
}

static bool target_is_free(struct call *call, struct key_copy *copy) {
    return !keyspace_find(call->keyspace, copy->db, call->argv[2], FIND_AS_STORED, &copy->target) || copy->replaces;
}

static void run_copy(struct call *call) {
    struct key_copy copy = {.db = call->client->db};
    if (!parse_copy_options(call, &copy) || !is_elsewhere(call, copy.db, call->argv[2]))
        return;
    bool copies = call_find_to_read(call, call->argv[1], &copy.source) && target_is_free(call, &copy);
    if (copies && !quota_allow_value(call, &copy.target, copy.source.object, NULL))
        return;
    struct pages *pages = copies ? large_copy_obtain(call, copy.source.object) : NULL;
    if (call->awaits_room)
        return;
    size_t bytes = copies && !pages ? value_bytes(call->memory, copy.source.object) : 0;
    if (bytes > room_free_bytes(call->keyspace)) {
        if (!call_make_room(call, bytes))
            return;
        copies = call_find_to_write(call, call->argv[1], &copy.source) && target_is_free(call, &copy);
    }
    if (copies) {
        if (copy.target.object)
            keyspace_delete(call->keyspace, &copy.target);
        keyspace_store(call->keyspace, &copy.target,
                       pages ? value_copy_with(call->memory, copy.source.object, copy.target.key, pages)
                             : value_copy(call->memory, copy.source.object, copy.target.key));
        feed_announce(call->keyspace, CHANGE_GENERIC, "copy_to", copy.db, copy.target.key);
        call_count_changes(call, 1);
    }
    reply_integer(call->out, copies);
}

/* NULL, after a null reply, for an absent key. */
static const struct object *find_subject(struct call *call) {
    struct entry entry;
    if (!keyspace_find(call->keyspace, call->client->db, call->argv[2], FIND_AS_STORED, &entry))
        reply_null(call->out);
    return entry.object;
}

static void run_object_encoding(struct call *call) {
    const struct object *object = find_subject(call);
    /* A large string is "raw" whatever its bytes. */
    if (object)
        reply_bulk_text(call->out,
                        value_encoding(object_is_external(object) ? object : compression_view(call->keyspace, object)));
}

static void run_object_refcount(struct call *call) {
    if (find_subject(call))
        reply_integer(call->out, 1);
}

/* Both figures are kept under every policy, but tools such as redis-cli --hotkeys learn the policy from the refusal. */
static bool counts_frequency(const struct call *call) {
    return policy_uses_frequency((enum eviction_policy)keyspace_settings(call->keyspace)->policy);
}

#define POLICY_NOTE \
    "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."

static void run_object_freq(struct call *call) {
    const struct object *object = find_subject(call);
    if (object && counts_frequency(call))
        reply_integer(call->out, use_frequency(call->keyspace, object));
    else if (object)
        call_error(call, "ERR An LFU maxmemory policy is not selected, access frequency not tracked. " POLICY_NOTE);
}

static void run_object_idletime(struct call *call) {
    const struct object *object = find_subject(call);
    if (object && !counts_frequency(call))
        reply_integer(call->out, use_idle_ms(call->keyspace, object) / 1000);
    else if (object)
        call_error(call, "ERR An LFU maxmemory policy is selected, idle time not tracked. " POLICY_NOTE);
}

enum {
    READS = COMMAND_READONLY | COMMAND_FAST,
    WRITES = COMMAND_WRITE | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"del",
     run_del,
     -2,
     COMMAND_WRITE,
     {KEY_RANGE(1, -1, 1, KEY_REMOVED)},
     "key [key ...]",
     "Deletes keys. Large values are freed in the background."},
    {"unlink", run_del, -2, WRITES, {KEY_RANGE(1, -1, 1, KEY_REMOVED)}, "key [key ...]", "The same as DEL."},
    {"exists",
     run_exists,
     -2,
     READS,
     {KEY_RANGE(1, -1, 1, KEY_INSPECTED)},
     "key [key ...]",
     "Counts the given keys that exist."},
    {"touch",
     run_touch,
     -2,
     READS,
     {KEY_RANGE(1, -1, 1, KEY_INSPECTED)},
     "key [key ...]",
     "Marks keys as used, and counts those that exist."},
    {"type", run_type, 2, READS, {KEY(1, KEY_INSPECTED)}, "key", "Returns the type of a key's value."},
    {"rename",
     run_rename,
     3,
     COMMAND_WRITE,
     {KEY(1, KEY_POPPED), KEY(2, KEY_REPLACED)},
     "key newkey",
     "Renames a key, which keeps its deadline."},
    {"renamenx",
     run_renamenx,
     3,
     WRITES,
     {KEY(1, KEY_POPPED), KEY(2, KEY_CREATED)},
     "key newkey",
     "Renames a key if the new name is free."},
    {"move",
     run_move,
     3,
     WRITES | CONCERNS(SUBJECT_LAST_IS_DATABASE),
     {KEY(1, KEY_READ_UPDATED)},
     "key db",
     "Moves a key to another database."},
    {"copy",
     run_copy,
     -3,
     COMMAND_WRITE | CONCERNS(SUBJECT_DB_OPTION) | COMMAND_GROWS,
     {KEY(1, KEY_READ), KEY(2, KEY_REPLACED)},
     "source destination [DB destination-db] [REPLACE]",
     "Copies a key's value and deadline."},
    {"object|encoding",
     run_object_encoding,
     3,
     COMMAND_READONLY,
     {KEY(2, KEY_INSPECTED)},
     "key",
     "Returns the name of the Redis encoding that is nearest to a value's form."},
    {"object|freq",
     run_object_freq,
     3,
     COMMAND_READONLY,
     {KEY(2, KEY_INSPECTED)},
     "key",
     "Returns a key's logarithmic counter of uses, under an LFU policy."},
    {"object|idletime",
     run_object_idletime,
     3,
     COMMAND_READONLY,
     {KEY(2, KEY_INSPECTED)},
     "key",
     "Returns the seconds since a key was last used."},
    {"object|refcount",
     run_object_refcount,
     3,
     COMMAND_READONLY,
     {KEY(2, KEY_INSPECTED)},
     "key",
     "Returns 1 for a key that exists."},
};

void keys_install(struct instance *instance) {
    long_replies_install(instance);
    preparations_install(instance);
    command_table_add(instance->commands, "generic", command_rows, COUNT_OF(command_rows), NULL);
}
