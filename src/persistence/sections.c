#include "persistence/sections.h"

#include "persistence/rdb/decode.h"
#include "persistence/rdb/sections.h"

void sections_clear(struct storage *storage) {
    CHAIN_EACH (link, &storage->sections) {
        struct section *section = section_of(link);
        struct text error = {0};
        CHECK(section->change(section, &(struct section_change){.policy = SECTION_FLUSH}, &error));
    }
}

static struct section *functions_of(const struct call *call) {
    const struct storage *storage = call->module;
    return rdb_find_section(&storage->sections, RDB_OPCODE_FUNCTION);
}

static void end_payload(struct buffer *payload) {
    buffer_append(payload, &(uint16_t){RDB_VERSION_PLAIN}, sizeof(uint16_t));
    put_word(payload, &(uint64_t){rdb_checksum(0, buffer_slice(payload))});
}

static void run_function_dump(struct call *call) {
    struct rdb_encoder encoder = storage_encoder(call->module);
    struct buffer payload = {.memory = call->memory, .kind = MEMORY_BUFFER};
    rdb_encode_section(&encoder, &payload, functions_of(call));
    end_payload(&payload);
    reply_bulk(call->out, buffer_slice(&payload));
    buffer_free(&payload);
}

struct restored_records {
    struct rdb_host host;
    struct call *call;
    struct buffer texts, records; /* the second holds slices of the first */
};

static bool make_room(struct rdb_host *host, size_t bytes) {
    return call_make_room(CONTAINER_OF(host, struct restored_records, host)->call, 2 * bytes);
}

static bool read_records(struct restored_records *restored, struct slice body) {
    struct call *call = restored->call;
    struct text error = {0};
    struct rdb_input input = {.memory = call->memory, .host = &restored->host, .error = &error};
    struct rdb_string string = {0};
    rdb_input_open_bytes(&input, body);
    while (!call->failed && !input.refused_bytes && rdb_input_offset(&input) < body.length) {
        if (rdb_read_byte(&input) != RDB_OPCODE_FUNCTION) {
            call_error(call, "ERR given type is not a function");
            break;
        }
        struct slice record = rdb_read_string(&input, &string);
        if (input.failed && !input.refused_bytes)
            call_error(call, "ERR can not read data type");
        buffer_append(&restored->texts, record.data, record.length);
        buffer_append(&restored->records, &record, sizeof record);
    }
    rdb_string_free(&input, &string);
    rdb_input_close(&input);
    text_free(&error);
    return !call->failed && !input.refused_bytes;
}

static bool take_records(struct restored_records *restored, enum section_policy policy) {
    struct call *call = restored->call;
    struct slice *records = (void *)restored->records.data;
    size_t count = restored->records.length / sizeof *records;
    const char *text = buffer_slice(&restored->texts).data;
    for (size_t i = 0; i < count; text += records[i++].length)
        records[i].data = text;
    struct section *functions = functions_of(call);
    struct text error = {0};
    if (!functions->change(functions, &(struct section_change){records, count, policy, call_is_replayed(call)}, &error))
        call_error(call, "%s", error.data);
    text_free(&error);
    return !call->failed;
}

/* The records are the same in every version, but an older server refuses a later number. */
static void propagate_as_plain(struct call *call, struct slice body) {
    struct buffer payload = {.memory = call->memory, .kind = MEMORY_BUFFER};
    buffer_append(&payload, body.data, body.length);
    end_payload(&payload);
    struct slice argv[] = {call->argv[0], call->argv[1], buffer_slice(&payload), call->argv[call->argc - 1]};
    call_propagate(call, argv, call->argc);
    buffer_free(&payload);
}

static bool parse_policy(struct call *call, enum section_policy *policy) {
    *policy = SECTION_APPEND;
    if (call->argc > 4)
        call_subcommand_error(call);
    else if (call->argc == 4 && slice_is(call->argv[3], "flush"))
        *policy = SECTION_FLUSH;
    else if (call->argc == 4 && slice_is(call->argv[3], "replace"))
        *policy = SECTION_REPLACE;
    else if (call->argc == 4 && !slice_is(call->argv[3], "append"))
        call_error(call, "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.");
    return !call->failed;
}

static void run_function_restore(struct call *call) {
    const struct storage *storage = call->module;
    enum section_policy policy;
    struct slice body;
    unsigned version;
    if (!parse_policy(call, &policy))
        return;
    if (!rdb_payload_open(call->argv[2], storage->verify_payloads, &body, &version) ||
        (!rdb_version_is_known(version) && storage->version_check == VERSION_CHECK_STRICT)) {
        call_error(call, "ERR DUMP payload version or checksum are wrong");
        return;
    }
    struct restored_records restored = {
        .host.make_room = make_room, .call = call, .texts.memory = call->memory, .records.memory = call->memory};
    if (read_records(&restored, body) && take_records(&restored, policy)) {
        call_count_changes(call, 1);
        if (call_has_followers(call))
            propagate_as_plain(call, body);
        reply_ok(call->out);
    }
    buffer_free(&restored.texts);
    buffer_free(&restored.records);
}

static const struct command_row command_rows[] = {
    {"function|dump", run_function_dump, 2, COMMAND_NO_SCRIPT, NO_KEYS, "", "Returns all libraries in the RDB format."},
    {"function|restore", run_function_restore, -3, COMMAND_NO_SCRIPT | COMMAND_WRITE | COMMAND_GROWS, NO_KEYS,
     "serialized-value [FLUSH|APPEND|REPLACE]", "Loads the libraries that FUNCTION DUMP returned, all or none."},
};

void sections_install(struct storage *storage) {
    command_table_add(storage->instance->commands, "scripting", command_rows, COUNT_OF(command_rows), storage);
}
