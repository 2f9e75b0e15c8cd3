#include "commands/streams/idempotence.h"

#include "base/hashing.h"
#include "commands/streams/arguments.h"
#include "types/stream/producers.h"

bool idempotence_parse_option(struct call *call, size_t *at, struct idempotence *idempotence) {
    const struct slice *words = call->argv + *at;
    bool is_automatic = slice_is(words[0], "idmpauto");
    size_t length = is_automatic ? 2 : 3;
    if ((!is_automatic && !slice_is(words[0], "idmp")) || *at + length > call->argc)
        return true;
    if (idempotence->producer.length) {
        call_error(call, "ERR syntax error, IDMP/IDMPAUTO specified multiple times");
        return false;
    }
    if (!words[1].length || !words[length - 1].length) {
        call_error(call, "ERR syntax error, %s requires a non-empty %s ID", is_automatic ? "IDMPAUTO" : "IDMP",
                   words[1].length ? "idempotent" : "producer");
        return false;
    }
    idempotence->producer = words[1];
    if (!is_automatic)
        idempotence->iid = words[2];
    *at += length;
    return true;
}

void idempotence_derive(struct idempotence *idempotence, const struct slice *pairs, size_t count) {
    if (idempotence->iid.length)
        return;
    for (size_t lane = 0; lane < COUNT_OF(idempotence->hash); lane++) {
        for (size_t i = 0; i < count; i++)
            idempotence->hash[lane] += hashing_of(pairs[2 * i + 1], hashing_of(pairs[2 * i], lane));
    }
    idempotence->iid = (struct slice){(const char *)idempotence->hash, sizeof idempotence->hash};
}

struct idempotence_settings idempotence_settings(const struct call *call, const struct pages *stream) {
    const struct streams *streams = call->module;
    const struct stream_extras *extras = stream_extras(stream);
    struct idempotence_settings settings = {extras->idmp_duration_seconds, extras->idmp_limit, 0};
    if (!settings.limit)
        settings =
            (struct idempotence_settings){(uint64_t)streams->idmp_duration_seconds, (uint64_t)streams->idmp_limit, 0};
    uint64_t now_ms = (uint64_t)streams_now_ms(call->keyspace);
    settings.cutoff_ms = now_ms - MIN(now_ms, settings.duration_seconds * 1000 - 1);
    return settings;
}

static void store_settings(struct pages *stream, struct idempotence_settings settings) {
    struct stream_extras *extras = stream_writable_extras(stream);
    extras->idmp_duration_seconds = settings.duration_seconds;
    extras->idmp_limit = settings.limit;
}

bool idempotence_is_duplicate(struct stream_edit *edit, const struct idempotence *idempotence, struct stream_id *id) {
    uint64_t cutoff_ms = idempotence_settings(edit->call, edit->stream).cutoff_ms;
    if (!stream_producers_find(edit->stream, idempotence->producer, idempotence->iid, cutoff_ms, id))
        return false;
    stream_writable_extras(edit->stream)->iids_duplicated++;
    return true;
}

void idempotence_record(struct stream_edit *edit, const struct idempotence *idempotence, struct stream_id id) {
    store_settings(edit->stream, idempotence_settings(edit->call, edit->stream));
    stream_producers_record(edit->stream, idempotence->producer, idempotence->iid, id);
    call_count_changes(edit->call, 1);
    char text[STREAM_ID_TEXT_SIZE];
    struct slice argv[] = {SLICE("XIDMPRECORD"), edit->entry->key, idempotence->producer, idempotence->iid,
                           stream_id_format(text, id)};
    edit_propagate(edit, argv, COUNT_OF(argv));
}

void idempotence_tidy(struct stream_edit *edit) {
    if (UNLIKELY(stream_extras(edit->stream)->producers.count))
        stream_producers_tidy(edit->stream, idempotence_settings(edit->call, edit->stream).cutoff_ms);
}

static bool find_stream(struct call *call, struct entry *entry) {
    if (!call_write(call, call->argv[1], TYPE_STREAM, entry))
        return false;
    if (!entry->object)
        call_error(call, "ERR no such key");
    return entry->object;
}

static void xidmprecord_command(struct call *call) {
    struct idempotence idempotence = {.producer = call->argv[2], .iid = call->argv[3]};
    struct entry entry;
    struct stream_id id, known;
    struct stream_entry message;
    if (!streams_parse_id(call, call->argv[4], &id))
        return;
    if (!idempotence.producer.length || !idempotence.iid.length) {
        call_error(call, "ERR %s ID must be non-empty", idempotence.producer.length ? "idempotent" : "producer");
        return;
    }
    if (!find_stream(call, &entry))
        return;
    const struct pages *stream = stream_of(entry.object);
    uint64_t cutoff_ms = idempotence_settings(call, stream).cutoff_ms;
    bool is_known = stream_producers_find(stream, idempotence.producer, idempotence.iid, cutoff_ms, &known);
    bool is_same = is_known && stream_id_equal(id, known);
    if (!call_is_replayed(call) && !stream_find(stream, id, &message)) {
        call_error(call, "ERR No such message in stream");
    } else if (!call_is_replayed(call) && is_known && !is_same) {
        call_error(call, "ERR IID already exists for this producer with a different stream ID");
    } else {
        struct stream_edit edit;
        edit_begin(&edit, call, &entry);
        if (!is_same)
            idempotence_record(&edit, &idempotence, id);
        edit_end(&edit, NULL);
        reply_ok(call->out);
    }
}

/* `value` is 0 until the setting has been given. */
static bool parse_setting(struct call *call, struct slice text, const char *name, int64_t most, const char *unit,
                          int64_t *value) {
    if (*value) {
        call_error(call, "ERR %s specified multiple times", name);
        return false;
    }
    if (!call_integer(call, text, value, NULL))
        return false;
    if (*value < 1 || *value > most)
        call_error(call, "ERR %s must be between 1 and %d %s", name, (int)most, unit);
    return !call->failed;
}

static void xcfgset_command(struct call *call) {
    struct entry entry;
    int64_t seconds = 0, limit = 0;
    if (!find_stream(call, &entry))
        return;
    if (call->argc == 2)
        call_error(call, "ERR At least one parameter must be specified");
    for (size_t i = 2; i < call->argc && !call->failed; i += 2) {
        if (i + 1 < call->argc && slice_is(call->argv[i], "idmp-duration"))
            parse_setting(call, call->argv[i + 1], "IDMP-DURATION", IDMP_DURATION_MAX_SECONDS, "seconds", &seconds);
        else if (i + 1 < call->argc && slice_is(call->argv[i], "idmp-maxsize"))
            parse_setting(call, call->argv[i + 1], "IDMP-MAXSIZE", IDMP_LIMIT_MAX, "entries", &limit);
        else
            call_syntax_error(call);
    }
    if (call->failed)
        return;
    struct idempotence_settings old = idempotence_settings(call, stream_of(entry.object));
    struct idempotence_settings new = {seconds ? (uint64_t)seconds : old.duration_seconds,
                                       limit ? (uint64_t)limit : old.limit, 0};
    if (new.duration_seconds != old.duration_seconds || new.limit != old.limit) {
        struct stream_edit edit;
        edit_begin(&edit, call, &entry);
        store_settings(edit.stream, new);
        stream_producers_clear(edit.stream);
        edit_end(&edit, NULL);
        call_count_changes(call, 1);
    }
    reply_ok(call->out);
}

static const struct command_row command_rows[] = {
    {"xcfgset",
     xcfgset_command,
     -2,
     COMMAND_WRITE | COMMAND_FAST | ONLY_IN_REDIS_8,
     {KEY(1, KEY_UPDATED)},
     "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
     "Sets how long, and how many, idempotent IDs a stream remembers."},
    {"xidmprecord",
     xidmprecord_command,
     5,
     COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST | ONLY_IN_REDIS_8,
     {KEY(1, KEY_UPDATED)},
     "key pid iid id",
     "Records an idempotent ID for an entry, as logs and replicas need."},
};

void idempotence_install(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
