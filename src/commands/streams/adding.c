/* XADD and XSETID. */
#include "commands/streams/idempotence.h"
#include "commands/streams/trimming.h"

enum {
    EFFECT_HEAD_WORDS = 5,
    SHORT_EFFECT_WORDS = 64
};

struct addition {
    struct stream_trim trim;
    struct idempotence idempotence;
    struct stream_id id;
    bool has_time, has_sequence, needs_stream;
    const struct slice *pairs;
    size_t count;
};

static bool parse_new_id(struct call *call, struct slice text, struct addition *addition) {
    if (LIKELY(slice_is(text, "*")))
        return true;
    addition->has_time = true;
    addition->has_sequence = text.length < 2 || memcmp(text.data + text.length - 2, "-*", 2) != 0;
    if (!addition->has_sequence && memchr(text.data, '-', text.length - 2) == NULL)
        text.length -= 2;
    if (!streams_parse_id(call, text, &addition->id))
        return false;
    if (addition->idempotence.producer.length && !call_is_replayed(call))
        call_error(call, "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs");
    return !call->failed;
}

static bool parse_options(struct call *call, struct addition *addition, size_t *at) {
    while (*at < call->argc && (!call->argv[*at].length || call->argv[*at].data[0] > '9')) {
        size_t before = *at;
        if (slice_is(call->argv[*at], "nomkstream")) {
            addition->needs_stream = true;
            ++*at;
        } else if (!trim_parse_option(call, at, &addition->trim) ||
                   (*at == before && !idempotence_parse_option(call, at, &addition->idempotence))) {
            return false;
        }
        if (*at == before)
            break;
    }
    return true;
}

static bool parse_addition(struct call *call, struct addition *addition) {
    size_t at = 2;
    if (!parse_options(call, addition, &at) || (at < call->argc && !parse_new_id(call, call->argv[at++], addition)) ||
        !trim_check(call, &addition->trim))
        return false;
    addition->pairs = call->argv + at;
    addition->count = (call->argc - at) / 2;
    if (!addition->count || (call->argc - at) % 2)
        call_arity_error(call);
    else if (addition->has_sequence && stream_id_equal(addition->id, STREAM_ID_MIN))
        call_error(call, "ERR The ID specified in XADD must be greater than 0-0");
    return !call->failed;
}

static bool choose_id(struct call *call, struct addition *addition, struct stream_id last) {
    struct stream_id *id = &addition->id;
    if (stream_id_equal(last, STREAM_ID_MAX)) {
        call_error(call, "ERR The stream has exhausted the last possible ID, unable to add more items");
        return false;
    }
    if (!addition->has_time) {
        *id = stream_id_after(last, (uint64_t)streams_now_ms(call->keyspace));
    } else if (!addition->has_sequence && id->ms == last.ms) {
        id->sequence = last.sequence + 1;
    }
    size_t bytes = 0;
    for (size_t i = 0; i < 2 * addition->count; i++)
        bytes += addition->pairs[i].length;
    if (!stream_id_before(last, *id))
        call_error(call, "ERR The ID specified in XADD is equal or smaller than the target stream top item");
    else if (bytes > STREAM_ENTRY_MAX_BYTES)
        call_error(call, "ERR Elements are too large to be stored");
    return !call->failed;
}

static void propagate(struct stream_edit *edit, const struct addition *addition, struct slice id) {
    struct memory *memory = edit->call->memory;
    size_t most = EFFECT_HEAD_WORDS + 2 * addition->count;
    struct slice few[SHORT_EFFECT_WORDS];
    struct slice *argv = most > COUNT_OF(few) ? memory_allocate(memory, MEMORY_BUFFER, most * sizeof *argv) : few;
    char digits[NUMBER_INTEGER_SIZE];
    size_t argc = 0;
    argv[argc++] = SLICE("XADD");
    argv[argc++] = edit->entry->key;
    if (addition->trim.removed_count && !addition->trim.left_gaps) {
        argv[argc++] = SLICE("MAXLEN");
        argv[argc++] = number_format_integer(digits, (int64_t)edit->stream->count);
    }
    argv[argc++] = id;
    memcpy(argv + argc, addition->pairs, 2 * addition->count * sizeof *argv);
    edit_propagate(edit, argv, argc + 2 * addition->count);
    if (addition->trim.left_gaps)
        trim_propagate(edit, &addition->trim);
    if (argv != few)
        memory_free(memory, argv);
}

/* Redis sends its duplicates on as they came, only to be counted. */
static bool answer_duplicate(struct call *call, struct entry *entry, const struct addition *addition) {
    if (!entry->object || addition->has_time)
        return false;
    struct stream_edit edit;
    struct stream_id id = STREAM_ID_MIN;
    edit_begin(&edit, call, entry);
    bool is_duplicate = idempotence_is_duplicate(&edit, &addition->idempotence, &id) || call_is_replayed(call);
    edit_end(&edit, NULL);
    char text[STREAM_ID_TEXT_SIZE];
    if (is_duplicate)
        reply_bulk(call->out, stream_id_format(text, id));
    return is_duplicate;
}

static void add(struct call *call, struct entry *entry, struct addition *addition) {
    char text[STREAM_ID_TEXT_SIZE];
    struct slice id = stream_id_format(text, addition->id);
    struct stream_edit edit;
    edit_begin(&edit, call, entry);
    stream_append(edit.stream, addition->id, addition->pairs, addition->count, streams_node_limits(call->module));
    if (addition->trim.kind != TRIM_NOTHING)
        trim_run(&edit, &addition->trim);
    if (edit.has_followers)
        propagate(&edit, addition, id);
    idempotence_tidy(&edit);
    struct stream_entry added;
    if (UNLIKELY(addition->idempotence.producer.length) && stream_find(edit.stream, addition->id, &added))
        idempotence_record(&edit, &addition->idempotence, addition->id);
    edit_end(&edit, "xadd");
    if (addition->trim.removed_count)
        feed_announce(call->keyspace, CHANGE_STREAM, "xtrim", call->client->db, entry->key);
    reply_bulk(call->out, id);
}

static void xadd_command(struct call *call) {
    struct addition addition = {0};
    struct entry entry;
    if (!parse_addition(call, &addition) || !call_write(call, call->argv[1], TYPE_STREAM, &entry))
        return;
    if (!entry.object && addition.needs_stream) {
        reply_null(call->out);
        return;
    }
    if (UNLIKELY(addition.idempotence.producer.length)) {
        idempotence_derive(&addition.idempotence, addition.pairs, addition.count);
        if (answer_duplicate(call, &entry, &addition))
            return;
    }
    if (choose_id(call, &addition, entry.object ? stream_root(stream_of(entry.object))->last_id : STREAM_ID_MIN))
        add(call, &entry, &addition);
}

static bool parse_counters(struct call *call, struct stream_id id, int64_t *added, struct stream_id *deleted) {
    for (size_t i = 3; i < call->argc && !call->failed; i += 2) {
        if (i + 1 < call->argc && slice_is(call->argv[i], "entriesadded")) {
            if (call_integer(call, call->argv[i + 1], added, NULL) && *added < 0)
                call_error(call, "ERR entries_added must be positive");
        } else if (i + 1 < call->argc && slice_is(call->argv[i], "maxdeletedid")) {
            if (streams_parse_id(call, call->argv[i + 1], deleted) && stream_id_before(id, *deleted))
                call_error(call, "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id");
        } else {
            call_syntax_error(call);
        }
    }
    return !call->failed;
}

static void xsetid_command(struct call *call) {
    struct stream_id id, deleted = STREAM_ID_MIN;
    int64_t added = -1;
    struct entry entry;
    if (!streams_parse_id(call, call->argv[2], &id) || !parse_counters(call, id, &added, &deleted) ||
        !call_write(call, call->argv[1], TYPE_STREAM, &entry))
        return;
    const struct pages *stream = entry.object ? stream_of(entry.object) : NULL;
    if (!stream)
        call_error(call, "ERR no such key");
    else if (stream_id_before(id, stream_root(stream)->max_deleted_id) && !call_is_replayed(call))
        call_error(call, "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id");
    else if (stream_id_before(id, stream_last_entry_id(stream)))
        call_error(call, "ERR The ID specified in XSETID is smaller than the target stream top item");
    else if (added >= 0 && (uint64_t)added < stream->count)
        call_error(call, "ERR The entries_added specified in XSETID is smaller than the target stream length");
    if (call->failed)
        return;
    struct stream_edit edit;
    edit_begin(&edit, call, &entry);
    struct stream_root *root = stream_writable_root(edit.stream);
    root->last_id = id;
    if (added >= 0)
        root->entries_added = (uint64_t)added;
    if (!stream_id_equal(deleted, STREAM_ID_MIN))
        root->max_deleted_id = deleted;
    edit_end(&edit, "xsetid");
    reply_ok(call->out);
}

static const struct command_row command_rows[] = {
    {"xadd",
     xadd_command,
     -5,
     COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST,
     {KEY(1, KEY_UPDATED)},
     "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO pid|IDMP pid iid] [MAXLEN|MINID [=|~] threshold [LIMIT count]] "
     "*|id field value [field value ...]",
     "Appends an entry to a stream, and may trim it."},
    {"xsetid",
     xsetid_command,
     -3,
     COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST,
     {KEY(1, KEY_UPDATED)},
     "key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
     "Sets a stream's last ID and its counters."},
};

void streams_install_adding(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
