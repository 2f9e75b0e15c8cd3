#include "runtime/call.h"

#include "base/glob.h"
#include "base/number.h"
#include "keyspace/database.h"
#include "keyspace/room.h"
#include "runtime/effects.h"
#include "runtime/error_counts.h"
#include "runtime/room_queue.h"

enum {
    /* A client may hold this much whatever the memory, so that a full server still takes subscribers and watchers. */
    FREE_HOLDING_BYTES = MIB
};

#define OOM_ERROR "OOM command not allowed when used memory > 'maxmemory'."

static void note_if_unknown(const struct call *call) {
    const struct command *command = call->command;
    bool lacks_subcommand = command && command->subcommands && call->argc > 1;
    if ((!command || lacks_subcommand) && call->argc && call->client->flags & CLIENT_AUTHENTICATED)
        error_counts_note_unknown(call->instance->error_counts, call->argv[0], command ? call->argv[1] : SLICE(""));
}

void call_error(struct call *call, const char *format, ...) {
    struct text cause = {0}, message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&cause, format, arguments);
    va_end(arguments);
    struct slice text = text_slice(&cause);
    if (call->aborts_queue) {
        text_printf(&message, "EXECABORT Transaction discarded because of: %s",
                    text.data + (strncmp(text.data, "ERR ", 4) ? 0 : 4));
        text = text_slice(&message);
    }
    reply_error(call->out, text);
    if (!call->is_probe) {
        error_counts_note(call->instance->error_counts, text);
        note_if_unknown(call);
        call->instance->stats.errors++;
    }
    call->failed = true;
    text_free(&cause);
    text_free(&message);
}

void call_syntax_error(struct call *call) {
    call_error(call, "ERR syntax error");
}

void call_arity_error(struct call *call) {
    call_error(call, "ERR wrong number of arguments for '%s' command", call->command->row.name);
}

void call_subcommand_error(struct call *call) {
    struct text container = {0};
    command_append_capitals(call->command->parent, &container);
    call_error(call, "ERR unknown subcommand or wrong number of arguments for '%.*s'. Try %s HELP.",
               CALL_SHOWN(call->argv[1]), text_slice(&container).data);
    text_free(&container);
}

void call_type_error(struct call *call) {
    call_error(call, "WRONGTYPE Operation against a key holding the wrong kind of value");
}

void call_memory_error(struct call *call) {
    size_t limit_bytes = room_limit(call->keyspace), empty_bytes = call->instance->empty_bytes;
    /* A limit of one byte is the usual way to ask for Redis's very words. */
    if (limit_bytes > 1 && limit_bytes < empty_bytes)
        call_error(call, OOM_ERROR " maxmemory is %zu bytes, but the empty server takes %zu: no key will fit.",
                   limit_bytes, empty_bytes);
    else
        call_error(call, OOM_ERROR);
}

void call_busy_error(struct call *call) {
    call_error(call, "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.");
}

bool call_refuse_in_cluster(struct call *call, const char *what) {
    if (call->instance->sharding)
        call_error(call, "ERR %s not allowed in cluster mode", what);
    return call->instance->sharding;
}

bool call_integer(struct call *call, struct slice text, int64_t *value, const char *message) {
    if (number_parse_integer(text, value))
        return true;
    call_error(call, "%s", message ? message : "ERR value is not an integer or out of range");
    return false;
}

bool call_integer_between(struct call *call, struct slice text, int64_t least, int64_t most, int64_t *value,
                          const char *message) {
    if (!call_integer(call, text, value, message))
        return false;
    if (*value >= least && *value <= most)
        return true;
    if (message)
        call_error(call, "%s", message);
    else
        call_error(call, "ERR value is out of range, value must between %lld and %lld", (long long)least,
                   (long long)most);
    return false;
}

bool call_double(struct call *call, struct slice text, double *value, const char *message) {
    if (number_parse_double(text, value))
        return true;
    call_error(call, "%s", message ? message : "ERR value is not a valid float");
    return false;
}

bool call_database(struct call *call, struct slice text, uint32_t *db) {
    int64_t number;
    if (!call_integer_between(call, text, INT32_MIN, INT32_MAX, &number, NULL))
        return false;
    if (number < 0 || number >= database_count(call->keyspace)) {
        call_error(call, "ERR DB index is out of range");
        return false;
    }
    *db = (uint32_t)number;
    return true;
}

bool call_check_patterns(struct call *call, const struct slice *patterns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!glob_is_within_limits(patterns[i])) {
            call_error(call, "ERR pattern is too long: it may have %d bytes, and %d after each '*'", GLOB_MAX_BYTES,
                       GLOB_STRETCH_MAX_BYTES);
            return false;
        }
    }
    return true;
}

static unsigned touch_flag(const struct call *call) {
    return call->client->flags & CLIENT_NO_TOUCH ? FIND_QUIETLY : FIND_TOUCH;
}

ALWAYS_INLINE bool call_find_to_read(struct call *call, struct slice key, struct entry *entry) {
    bool exists = keyspace_find(call->keyspace, call->client->db, key, touch_flag(call) | FIND_COUNT, entry);
    if (LIKELY(key.data != call->hidden_key))
        return exists;
    entry->object = NULL;
    return false;
}

bool call_find_to_write(struct call *call, struct slice key, struct entry *entry) {
    return keyspace_find(call->keyspace, call->client->db, key, touch_flag(call), entry);
}

bool call_find_key(struct call *call, struct slice key, struct entry *entry) {
    return keyspace_find(call->keyspace, call->client->db, key, touch_flag(call) | FIND_AS_STORED, entry);
}

static bool check_type(struct call *call, const struct entry *entry, enum object_type type) {
    if (LIKELY(object_type(entry->object) == type))
        return true;
    call_type_error(call);
    return false;
}

bool call_read(struct call *call, struct slice key, enum object_type type, struct entry *entry) {
    return !call_find_to_read(call, key, entry) || check_type(call, entry, type);
}

bool call_write(struct call *call, struct slice key, enum object_type type, struct entry *entry) {
    return !call_find_to_write(call, key, entry) || check_type(call, entry, type);
}

static enum room_answer ask_for_room(struct call *call, size_t bytes) {
    if (call_is_replayed(call)) {
        room_recover(call->keyspace, bytes);
        return ROOM_READY;
    }
    if (call->may_wait && !call->changed)
        return room_queue_ask(call->client, bytes);
    bool fits = call->nested ? execution_make_room(call->instance->execution, bytes) : room_make(call->keyspace, bytes);
    return fits ? ROOM_READY : ROOM_NEVER;
}

bool call_make_room(struct call *call, size_t bytes) {
    enum room_answer answer = ask_for_room(call, bytes);
    call->awaits_room = answer == ROOM_LATER;
    if (answer == ROOM_NEVER)
        call_memory_error(call);
    return answer == ROOM_READY;
}

bool call_may_hold(struct call *call, size_t held_bytes, size_t more_bytes) {
    if (held_bytes + more_bytes <= FREE_HOLDING_BYTES || call_is_replayed(call))
        return true;
    if (held_bytes + more_bytes > (size_t)network_settings(call->instance->network)->request_max_bytes)
        call_error(call, "ERR too many channels or keys for one client: they would pass client-query-buffer-limit");
    else if (!room_could_fit(call->keyspace, more_bytes))
        call_memory_error(call);
    else
        return true;
    return false;
}

void call_count_changes(struct call *call, uint64_t count) {
    call->changed = true;
    call->instance->stats.changes += count;
}

void call_changed(struct call *call, enum change_class class, const char *event, struct slice key) {
    call_count_changes(call, 1);
    feed_announce(call->keyspace, class, event, call->client->db, key);
}

void call_commit(struct call *call, struct entry *entry, enum change_class class, const char *event) {
    bool existed = entry->stored, remains = keyspace_commit(call->keyspace, entry);
    if (event)
        call_changed(call, class, event, entry->key);
    if (!remains && existed) {
        call_count_changes(call, !event);
        feed_announce(call->keyspace, CHANGE_GENERIC, "del", call->client->db, entry->key);
    }
}

bool call_has_followers(const struct call *call) {
    return effects_have_sinks(call->instance->effects);
}

void call_propagate(struct call *call, const struct slice *argv, size_t argc) {
    call->propagated = true;
    effects_emit(call->instance->effects, &(struct effect){.db = call->client->db, .argv = argv, .argc = argc});
}

struct output *call_push_output(struct client *client) {
    struct call *call = client->instance->execution ? client->instance->execution->call : NULL;
    if (!call || call->client != client)
        return client->out;
    if (!call->pushes) {
        call->pushes = memory_allocate(call->memory, MEMORY_FIXED, sizeof *call->pushes);
        output_init(call->pushes, call->memory);
        call->pushes->limit_bytes = client->out->limit_bytes;
    }
    call->pushes->protocol = client->out->protocol;
    return call->pushes;
}
