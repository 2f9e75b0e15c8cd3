#include "persistence/dump.h"

#include "commands/common/deadline.h"
#include "commands/hashes/propagation.h"
#include "commands/keys/keys.h"
#include "keyspace/eviction/use.h"
#include "keyspace/rules/departures.h"
#include "persistence/dump_reply.h"
#include "persistence/large_restore.h"
#include "persistence/rdb/decode.h"
#include "persistence/rdb/format.h"
#include "runtime/effects.h"
#include "runtime/quota_check.h"

enum {
    REENCODED_MAX_BYTES = 64 * KIB
};

static void dump_command(struct call *call) {
    struct entry entry;
    if (call_find_to_read(call, call->argv[1], &entry))
        dump_reply(call, storage_encoder(call->module), entry.object);
    else
        reply_null(call->out);
}

struct restore {
    struct rdb_host host;
    struct call *call;
    struct slice key;
    bool replaces, is_absolute;
    unsigned version;
    int64_t deadline_ms, idle_seconds, frequency;
};

static bool parse_options(struct restore *restore) {
    struct call *call = restore->call;
    for (size_t i = 4; i < call->argc; i++) {
        struct slice word = call->argv[i];
        bool has_value = i + 1 < call->argc;
        if (slice_is(word, "replace")) {
            restore->replaces = true;
        } else if (slice_is(word, "absttl")) {
            restore->is_absolute = true;
        } else if (slice_is(word, "idletime") && has_value && restore->frequency < 0) {
            if (!call_integer(call, call->argv[++i], &restore->idle_seconds, NULL) ||
                !call_integer_between(call, call->argv[i], 0, INT64_MAX, &restore->idle_seconds,
                                      "ERR Invalid IDLETIME value, must be >= 0"))
                return false;
        } else if (slice_is(word, "freq") && has_value && restore->idle_seconds < 0) {
            if (!call_integer(call, call->argv[++i], &restore->frequency, NULL) ||
                !call_integer_between(call, call->argv[i], 0, UINT8_MAX, &restore->frequency,
                                      "ERR Invalid FREQ value, must be >= 0 and <= 255"))
                return false;
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    return true;
}

static bool parse_deadline(struct restore *restore) {
    struct call *call = restore->call;
    int64_t amount;
    if (!call_integer(call, call->argv[2], &amount, NULL) ||
        !call_integer_between(call, call->argv[2], 0, INT64_MAX, &amount, "ERR Invalid TTL value, must be >= 0"))
        return false;
    enum deadline_unit unit = restore->is_absolute ? DEADLINE_PXAT : DEADLINE_PX;
    if (!amount)
        return true;
    if (!deadline_parse(call, call->argv[2], unit, 1, &restore->deadline_ms))
        return false;
    /* A key that only changes nodes keeps its TTL, which Redis sends as a relative one. */
    if (call->flags & COMMAND_ASKS)
        return true;
    struct entry entry;
    keyspace_find(call->keyspace, call->client->db, restore->key, FIND_AS_STORED, &entry);
    restore->deadline_ms = deadline_jitter(call, &entry, unit, restore->deadline_ms);
    return true;
}

static bool make_room(struct rdb_host *host, size_t bytes) {
    return call_make_room(CONTAINER_OF(host, struct restore, host)->call, bytes);
}

/* NULL after replying with the error. Due fields stay, to expire in the usual way, which tells the log and replicas. */
static struct object *decode(struct restore *restore) {
    struct call *call = restore->call;
    const struct storage *storage = call->module;
    struct slice body;
    struct object *object;
    enum large_restore_outcome outcome = large_restore_obtain(call, storage->verify_payloads, &object);
    if (outcome == LARGE_RESTORE_STARTED || outcome == LARGE_RESTORE_REFUSED)
        return NULL;
    if (!rdb_payload_open(call->argv[3], storage->verify_payloads && outcome == LARGE_RESTORE_NONE, &body,
                          &restore->version) ||
        (!rdb_version_is_known(restore->version) && storage->version_check == VERSION_CHECK_STRICT)) {
        call_error(call, "ERR DUMP payload version or checksum are wrong");
        if (outcome == LARGE_RESTORE_DONE)
            keyspace_discard(call->keyspace, object);
        return NULL;
    }
    if (outcome == LARGE_RESTORE_DONE) {
        object_set_deadline(call->memory, &object, restore->deadline_ms);
        return object;
    }
    struct text error = {0};
    struct rdb_decoder decoder = {.input = {.memory = call->memory, .host = &restore->host, .error = &error},
                                  .keyspace = call->keyspace,
                                  .is_valkey = restore->version >= RDB_VERSION_VALKEY,
                                  .due_before_ms = INT64_MIN};
    rdb_input_open_bytes(&decoder.input, body);
    object = rdb_decode_payload(&decoder, restore->key, restore->deadline_ms);
    if (!object && !decoder.input.refused_bytes)
        call_error(call, "ERR Bad data format");
    rdb_decoder_close(&decoder);
    text_free(&error);
    return object;
}

static unsigned peers_that_cannot_read(struct slice payload) {
    struct slice body;
    unsigned version;
    if (payload.length && (uint8_t)payload.data[0] >= RDB_EBB_SET_TIMED)
        return PEERS_FOREIGN;
    if (!rdb_payload_open(payload, false, &body, &version) || version <= RDB_VERSION_PLAIN)
        return 0;
    if (version > RDB_VERSION_VALKEY)
        return PEERS_FOREIGN;
    return PEER_REDIS_7 | (version == RDB_VERSION_VALKEY ? PEER_REDIS_8 : PEER_VALKEY_9);
}

static void propagate(const struct restore *restore, struct slice payload) {
    struct call *call = restore->call;
    char digits[NUMBER_INTEGER_SIZE], use_digits[NUMBER_INTEGER_SIZE];
    struct slice argv[8] = {SLICE("RESTORE"), restore->key, SLICE("0"), payload};
    if (restore->deadline_ms != NO_DEADLINE)
        argv[2] = deadline_format(call, restore->deadline_ms, digits);
    size_t argc = 4;
    if (restore->replaces)
        argv[argc++] = SLICE("REPLACE");
    if (restore->idle_seconds >= 0 || restore->frequency >= 0) {
        argv[argc++] = restore->frequency >= 0 ? SLICE("FREQ") : SLICE("IDLETIME");
        argv[argc++] = number_format_integer(use_digits, MAX(restore->idle_seconds, restore->frequency));
    }
    argv[argc++] = SLICE("ABSTTL");
    call->propagated = true;
    effects_emit(call->instance->effects, &(struct effect){.db = call->client->db,
                                                           .argv = argv,
                                                           .argc = argc,
                                                           .unknown_to = peers_that_cannot_read(payload)});
}

static void announce(const struct restore *restore, const struct object *object) {
    struct call *call = restore->call;
    call_changed(call, CHANGE_GENERIC, "restore", restore->key);
    if (call_is_replayed(call))
        effects_note_relayed(call->instance->effects, call->command, peers_that_cannot_read(call->argv[3]));
    if (!call_has_followers(call))
        return;
    if (object_has_timed_fields(object) && effects_audience(call->instance->effects) & PEERS_FOREIGN) {
        hashes_propagate_whole(call, object);
        return;
    }
    /* A payload of a later version, such as Redis 8's, is one that other servers would refuse. Encoding a large one
       anew would stall every client, so that is done only for a replica that needs it. */
    bool is_passed_on = call->argv[3].length > REENCODED_MAX_BYTES &&
                        !(effects_audience(call->instance->effects) & peers_that_cannot_read(call->argv[3]));
    struct buffer own = {.memory = call->memory, .kind = MEMORY_BUFFER};
    struct rdb_encoder encoder = storage_encoder(call->module);
    if (!is_passed_on && restore->version > RDB_VERSION_PLAIN &&
        restore->version != rdb_payload_version(&encoder, object))
        rdb_encode_payload(&encoder, &own, object);
    propagate(restore, own.length ? buffer_slice(&own) : call->argv[3]);
    buffer_free(&own);
}

static void store(struct restore *restore, struct object *object) {
    struct call *call = restore->call;
    struct entry entry;
    bool exists = keyspace_find(call->keyspace, call->client->db, restore->key, FIND_AS_STORED, &entry);
    if (exists)
        keyspace_delete(call->keyspace, &entry);
    if (restore->deadline_ms == NO_DEADLINE || !deadline_has_passed(call, restore->deadline_ms)) {
        keyspace_store(call->keyspace, &entry, object);
        int64_t idle_ms = restore->idle_seconds < 0 ? -1 : MIN(restore->idle_seconds, INT32_MAX) * 1000;
        use_restore(call->keyspace, entry.object, idle_ms, (int)restore->frequency);
        announce(restore, entry.object);
        return;
    }
    /* One that fell due on its way here is reported here. */
    if (departures_are_streamed(call->keyspace, restore->key, DEPARTURE_EXPIRED)) {
        keyspace_store(call->keyspace, &entry, object);
        keys_expire(call, &entry, restore->deadline_ms);
        return;
    }
    keyspace_discard(call->keyspace, object);
    if (exists) {
        call_changed(call, CHANGE_GENERIC, "del", restore->key);
        call_propagate(call, (struct slice[]){SLICE("DEL"), restore->key}, 2);
    }
}

static void restore_command(struct call *call) {
    struct restore restore = {.host = {.make_room = make_room},
                              .call = call,
                              .key = call->argv[1],
                              .deadline_ms = NO_DEADLINE,
                              .idle_seconds = -1,
                              .frequency = -1};
    if (!parse_options(&restore))
        return;
    struct entry entry;
    if (!restore.replaces && call_find_to_write(call, restore.key, &entry)) {
        call_error(call, "BUSYKEY Target key name already exists.");
        return;
    }
    struct object *object = parse_deadline(&restore) ? decode(&restore) : NULL;
    if (!object)
        return;
    keyspace_find(call->keyspace, call->client->db, restore.key, FIND_AS_STORED, &entry);
    if (quota_allow_value(call, &entry, object, NULL)) {
        store(&restore, object);
        reply_ok(call->out);
    } else {
        keyspace_discard(call->keyspace, object);
    }
}

static const struct command_row command_rows[] = {
    {"dump", dump_command, 2, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key", "Returns a key's value in the RDB format."},
    {"restore",
     restore_command,
     -4,
     COMMAND_WRITE | COMMAND_GROWS | ALSO_IN(CATEGORY_DANGEROUS),
     {KEY(1, KEY_REPLACED)},
     "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
     "Creates a key from what DUMP returned."},
    {"restore-asking",
     restore_command,
     -4,
     COMMAND_ASKS | COMMAND_WRITE | COMMAND_GROWS | ALSO_IN(CATEGORY_DANGEROUS),
     {KEY(1, KEY_REPLACED)},
     "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
     "RESTORE into a slot that is being imported, as MIGRATE sends it."},
};

void dump_install(struct storage *storage) {
    command_table_add(storage->instance->commands, "generic", command_rows, COUNT_OF(command_rows), storage);
}
