/* DEBUG: for tests of the server, and of clients and applications against it. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/log.h"
#include "base/option.h"
#include "keyspace/eviction/use.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/settings.h"
#include "persistence/persistence.h"
#include "runtime/module.h"
#include "server/digest.h"
#include "server/modules.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    SLEEP_MAX_S = 86400,
    LRU_CLOCK_MASK = (1 << 24) - 1
};

struct debug {
    struct module module;
    struct persistence *persistence;
    int permission;
    int active_strategy; /* to go back to after SET-ACTIVE-EXPIRE 0 */
};

static bool is_allowed(struct call *call) {
    if (permission_covers(((struct debug *)call->module)->permission, call->client))
        return true;
    call_error(call,
               "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run "
               "it from a local connection, otherwise you need to set this option in the configuration file, and "
               "then restart the server.");
    return false;
}

static void sleep_for(struct call *call) {
    double seconds;
    if (!is_allowed(call) || !call_double(call, call->argv[2], &seconds, NULL))
        return;
    double whole, fraction = modf(MIN(MAX(seconds, 0), SLEEP_MAX_S), &whole);
    struct timespec left = {(time_t)whole, (long)(fraction * 1e9)};
    nanosleep(&left, NULL);
    reply_ok(call->out);
}

static void set_active_expire(struct call *call) {
    struct debug *debug = call->module;
    struct keyspace_settings *settings = keyspace_settings(call->keyspace);
    int64_t active;
    if (!is_allowed(call) || !call_integer(call, call->argv[2], &active, NULL))
        return;
    if (settings->expire_strategy != EXPIRE_LAZY)
        debug->active_strategy = settings->expire_strategy;
    settings->expire_strategy = active ? debug->active_strategy : EXPIRE_LAZY;
    keyspace_apply_settings(call->keyspace);
    reply_ok(call->out);
}

static void describe_object(struct call *call) {
    struct entry entry;
    if (!is_allowed(call))
        return;
    /* As in Redis, it shows a key that is due but still stored, and leaves it. */
    timeline_set_replaying(call->keyspace, true);
    bool exists = keyspace_find(call->keyspace, call->client->db, call->argv[2], FIND_QUIETLY, &entry);
    timeline_set_replaying(call->keyspace, call_is_replayed(call));
    if (!exists) {
        call_error(call, "ERR no such key");
        return;
    }
    int64_t idle_ms = use_idle_ms(call->keyspace, entry.object);
    int64_t used_s = (call->instance->wall_us / 1000 - idle_ms) / 1000;
    struct text line = {0};
    text_printf(&line, "Value at:%p refcount:1 encoding:%s bytes:%zu lru:%" PRId64 " lru_seconds_idle:%" PRId64,
                (void *)entry.object, value_encoding(entry.object), value_bytes(call->memory, entry.object),
                used_s & LRU_CLOCK_MASK, idle_ms / 1000);
    reply_status(call->out, text_slice(&line));
    text_free(&line);
}

static void reply_digest(struct output *out, struct digest digest) {
    char hex[41];
    (void)snprintf(hex, sizeof hex, "%016" PRIx64 "%016" PRIx64 "%08" PRIx32, digest.lanes[0], digest.lanes[1],
                   (uint32_t)digest.lanes[2]);
    reply_status(out, slice_of(hex));
}

static void digest_all(struct call *call) {
    if (is_allowed(call))
        reply_digest(call->out, digest_of_keyspace(call->keyspace));
}

static void digest_values(struct call *call) {
    if (!is_allowed(call))
        return;
    reply_array(call->out, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) {
        struct entry entry;
        bool exists = keyspace_find(call->keyspace, call->client->db, call->argv[i], FIND_QUIETLY, &entry);
        reply_digest(call->out, exists ? digest_of_value(call->keyspace, entry.object) : (struct digest){0});
    }
}

/* A negative size leaves the value as it is spelt. */
static bool add_numbered_key(struct call *call, struct slice key, int64_t number, int64_t size) {
    char spelling[32];
    struct slice value = {spelling, (size_t)snprintf(spelling, sizeof spelling, "value:%" PRId64, number)};
    size_t length = size < 0 ? value.length : (size_t)size;
    struct entry entry;
    if (!call_make_room(call, key.length + length))
        return false;
    if (keyspace_find(call->keyspace, call->client->db, key, FIND_QUIETLY, &entry))
        return true;
    value.length = MIN(value.length, length);
    struct object *object = string_create(call->memory, key, value, NO_DEADLINE);
    if (length > value.length)
        string_resize(call->memory, &object, length);
    keyspace_store(call->keyspace, &entry, object);
    call_changed(call, CHANGE_STRING, "set", key);
    call_propagate(call, (struct slice[]){SLICE("SET"), key, string_value(entry.object)}, 3);
    return true;
}

static void populate(struct call *call) {
    int64_t count, size = -1, size_max = network_settings(call->instance->network)->bulk_max_bytes;
    if (!is_allowed(call) || !call_integer_between(call, call->argv[2], 0, INT64_MAX, &count, NULL) ||
        (call->argc > 4 && !call_integer_between(call, call->argv[4], 0, size_max, &size, NULL)))
        return;
    struct text key = {0};
    text_append(&key, call->argc > 3 ? call->argv[3] : SLICE("key"));
    size_t prefix_length = key.length;
    bool added = true;
    for (int64_t number = 0; added && number < count; number++) {
        key.length = prefix_length;
        text_printf(&key, ":%" PRId64, number);
        added = add_numbered_key(call, text_slice(&key), number, size);
    }
    text_free(&key);
    if (added)
        reply_ok(call->out);
}

static void write_log(struct call *call) {
    if (!is_allowed(call))
        return;
    log_write(call->instance->log, LOG_LEVEL_WARNING, "DEBUG LOG: %.*s", (int)MIN(call->argv[2].length, KIB),
              call->argv[2].data);
    reply_ok(call->out);
}

static void answer_error(struct call *call) {
    if (is_allowed(call))
        call_error(call, "%.*s", (int)MIN(call->argv[2].length, KIB), call->argv[2].data);
}

/* The samples are Redis's, as the tests of client libraries expect them. Without `resp2` there is only `resp3`. */
static void send_sample(struct call *call) {
    static const struct {
        const char *name, *resp3, *resp2;
    } samples[] = {
        {"string", "$11\r\nHello World\r\n", NULL},
        {"integer", ":12345\r\n", NULL},
        {"double", ",3.141\r\n", "$5\r\n3.141\r\n"},
        {"bignum", "(1234567999999999999999999999999999999\r\n", "$37\r\n1234567999999999999999999999999999999\r\n"},
        {"null", "_\r\n", "$-1\r\n"},
        {"array", "*3\r\n:0\r\n:1\r\n:2\r\n", NULL},
        {"set", "~3\r\n:0\r\n:1\r\n:2\r\n", "*3\r\n:0\r\n:1\r\n:2\r\n"},
        {"map", "%3\r\n:0\r\n#f\r\n:1\r\n#t\r\n:2\r\n#f\r\n", "*6\r\n:0\r\n:0\r\n:1\r\n:1\r\n:2\r\n:0\r\n"},
        {"attrib",
         "|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n$39\r\nSome real reply following the "
         "attribute\r\n",
         "$39\r\nSome real reply following the attribute\r\n"},
        {"push", "$40\r\nSome real reply following the push reply\r\n>2\r\n$17\r\nserver-cpu-usage\r\n:42\r\n",
         "-ERR RESP2 is not supported by this command\r\n"},
        {"verbatim", "=29\r\ntxt:This is a verbatim\nstring\r\n", "$25\r\nThis is a verbatim\nstring\r\n"},
        {"true", "#t\r\n", ":1\r\n"},
        {"false", "#f\r\n", ":0\r\n"},
    };
    if (!is_allowed(call))
        return;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        if (slice_is(call->argv[2], samples[i].name)) {
            bool is_old = call->out->protocol == 2 && samples[i].resp2;
            output_append(call->out, slice_of(is_old ? samples[i].resp2 : samples[i].resp3));
            return;
        }
    }
    call_error(call, "ERR Wrong protocol type name. Please use one of the following: "
                     "string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false");
}

static void reload_snapshot(struct call *call) {
    if (is_allowed(call))
        persistence_debug_reload(((struct debug *)call->module)->persistence, call);
}

static void reload_log(struct call *call) {
    if (is_allowed(call))
        persistence_debug_load_log(((struct debug *)call->module)->persistence, call);
}

static void skip_checksums(struct call *call) {
    int64_t skips;
    if (!is_allowed(call) || !call_integer(call, call->argv[2], &skips, NULL))
        return;
    persistence_debug_skip_checksums(((struct debug *)call->module)->persistence, skips != 0);
    reply_ok(call->out);
}

/* Redis lifts the ban on all commands. Most of them need a connection or change its state, so only these follow. */
static void allow_in_scripts(struct call *call) {
    static const char *const names[][2] = {{"debug", "sleep"}, {"debug", "protocol"}, {"client", "list"}};
    int64_t allows;
    if (!is_allowed(call) || !call_integer(call, call->argv[2], &allows, NULL))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct slice words[] = {slice_of(names[i][0]), slice_of(names[i][1])};
        struct command_row *row = &command_table_resolve_real(call->instance->commands, words, COUNT_OF(words))->row;
        row->flags = allows ? row->flags & ~COMMAND_NO_SCRIPT : row->flags | COMMAND_NO_SCRIPT;
    }
    reply_ok(call->out);
}

static void tune_nothing(struct call *call) {
    if (is_allowed(call))
        reply_ok(call->out);
}

#define FLAGS COMMAND_OPERATOR
#define ON_DATA (COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_WHILE_STALE)

static const struct command_row command_rows[] = {
    {"debug|sleep", sleep_for, 3, FLAGS, NO_KEYS, "seconds", "Stalls the whole server."},
    {"debug|set-active-expire", set_active_expire, 3, FLAGS, NO_KEYS, "0|1", "Sets expire-strategy to lazy, or back."},
    {"debug|object", describe_object, -3, ON_DATA, NO_KEYS, "key", "How a key is stored."},
    {"debug|digest", digest_all, 2, ON_DATA, NO_KEYS, "", "A fingerprint of all data, comparable among Ebb servers."},
    {"debug|digest-value", digest_values, -2, ON_DATA, NO_KEYS, "[key ...]", "A fingerprint of each value."},
    {"debug|populate", populate, -3, ON_DATA | COMMAND_WRITE, NO_KEYS, "count [prefix [size]]",
     "Adds numbered string keys."},
    {"debug|reload", reload_snapshot, -2, ON_DATA, NO_KEYS, "[NOSAVE] [NOFLUSH] [MERGE]",
     "Saves the snapshot and loads it."},
    {"debug|loadaof", reload_log, 2, ON_DATA, NO_KEYS, "", "Replaces the data by what the append-only log holds."},
    {"debug|set-skip-checksum-validation", skip_checksums, 3, FLAGS, NO_KEYS, "0|1",
     "Whether RESTORE ignores checksums."},
    {"debug|set-disable-deny-scripts", allow_in_scripts, 3, FLAGS, NO_KEYS, "0|1",
     "Whether scripts may call DEBUG SLEEP, DEBUG PROTOCOL and CLIENT LIST."},
    {"debug|log", write_log, 3, FLAGS, NO_KEYS, "message", "Writes to the log."},
    {"debug|error", answer_error, 3, FLAGS, NO_KEYS, "message", "Answers with this error."},
    {"debug|protocol", send_sample, 3, FLAGS, NO_KEYS, "type", "Answers with a sample of a RESP type."},
    {"debug|quicklist-packed-threshold", tune_nothing, 3, FLAGS, NO_KEYS, "size",
     "No effect: there are no quicklists."},
    {"debug|replybuffer", tune_nothing, 4, FLAGS, NO_KEYS, "setting value",
     "No effect: idle clients hold no reply buffer."},
};

static const struct option_row option_rows[] = {
    {"enable-debug-command", .type = OPTION_CHOICE, .flags = OPTION_AT_START,
     .offset = offsetof(struct debug, permission), .choices = permission_names, .initial = "no",
     .help = "Which clients may use DEBUG."},
};

void debug_install(struct instance *instance, struct persistence *persistence) {
    struct debug *debug = module_create(instance, sizeof *debug, (struct service){0});
    debug->persistence = persistence;
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), debug);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), debug);
}
