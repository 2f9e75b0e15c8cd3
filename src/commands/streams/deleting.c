/* XDEL, XDELEX, XACKDEL and XTRIM. */
#include "commands/streams/trimming.h"

enum deletion_answer {
    ANSWER_NO_SUCH_ID = -1,
    ANSWER_DELETED = 1,
    ANSWER_STILL_REFERENCED = 2
};

struct deletion {
    enum reference_policy policy;
    size_t first, count; /* of the IDs among the arguments */
};

static void xdel_command(struct call *call) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_STREAM, &entry))
        return;
    if (!entry.object) {
        reply_integer(call->out, 0);
    } else if (streams_check_ids(call, 2, call->argc - 2)) {
        struct stream_edit edit;
        edit_begin(&edit, call, &entry);
        for (size_t i = 2; i < call->argc; i++)
            edit_delete(&edit, streams_id_at(call, i));
        edit_end(&edit, NULL);
        reply_integer(call->out, (int64_t)edit.deleted_count);
    }
}

static bool parse_deletion(struct call *call, size_t at, struct deletion *deletion) {
    while (at < call->argc && !call->failed) {
        int64_t count;
        if (streams_take_policy(call->argv[at], &deletion->policy)) {
            at++;
        } else if (!slice_is(call->argv[at], "ids") || at + 1 == call->argc) {
            call_syntax_error(call);
        } else if (call_integer_between(call, call->argv[at + 1], 1, INT64_MAX, &count,
                                        "ERR Number of IDs must be a positive integer")) {
            deletion->first = at + 2;
            deletion->count = (size_t)count;
            at = deletion->first + deletion->count;
            if (at > call->argc)
                call_error(call, "ERR The `numids` parameter must match the number of arguments");
        }
    }
    if (!call->failed && !deletion->count)
        call_error(call, "ERR IDS option is required");
    return !call->failed;
}

/* False when a reference keeps the entry. */
static bool settle_references(struct stream_edit *edit, enum reference_policy policy, struct stream_id id) {
    struct pages *stream = edit->stream;
    if (policy == REFERENCES_DELETED) {
        STREAM_NAMES_EACH (page, stream, &stream_root(stream)->groups) {
            edit_acknowledge(edit, pages_write(stream, page), id);
        }
    }
    return policy != REFERENCES_RESPECTED || !stream_is_referenced(stream, id);
}

static enum deletion_answer delete_one(struct stream_edit *edit, enum reference_policy policy, struct stream_id id) {
    if (edit->group && !edit_acknowledge(edit, edit->group, id))
        return ANSWER_NO_SUCH_ID;
    if (!settle_references(edit, policy, id))
        return ANSWER_STILL_REFERENCED;
    return edit_delete(edit, id) || edit->group ? ANSWER_DELETED : ANSWER_NO_SUCH_ID;
}

static void delete_each(struct call *call, bool has_group) {
    struct entry entry;
    struct deletion deletion = {0};
    if (!call_write(call, call->argv[1], TYPE_STREAM, &entry) || !parse_deletion(call, 2 + has_group, &deletion))
        return;
    if (!entry.object || (has_group && !stream_group_find(stream_of(entry.object), call->argv[2]))) {
        reply_array(call->out, deletion.count);
        for (size_t i = 0; i < deletion.count; i++)
            reply_integer(call->out, ANSWER_NO_SUCH_ID);
        return;
    }
    if (!streams_check_ids(call, deletion.first, deletion.count))
        return;
    struct stream_edit edit;
    edit_begin(&edit, call, &entry);
    if (has_group)
        edit_select_group(&edit, call->argv[2]);
    reply_array(call->out, deletion.count);
    for (size_t i = 0; i < deletion.count; i++)
        reply_integer(call->out, delete_one(&edit, deletion.policy, streams_id_at(call, deletion.first + i)));
    edit_end(&edit, NULL);
}

static void xdelex_command(struct call *call) {
    delete_each(call, false);
}

static void xackdel_command(struct call *call) {
    delete_each(call, true);
}

static bool parse_trim(struct call *call, struct stream_trim *trim) {
    for (size_t at = 2; at < call->argc;) {
        size_t before = at;
        if (!trim_parse_option(call, &at, trim))
            return false;
        if (at == before) {
            call_syntax_error(call);
            return false;
        }
    }
    if (trim->kind == TRIM_NOTHING && !trim->limit) {
        call_error(call, "ERR syntax error, XTRIM must be called with a trimming strategy");
        return false;
    }
    return trim_check(call, trim);
}

static void xtrim_command(struct call *call) {
    struct stream_trim trim = {0};
    struct entry entry;
    if (!parse_trim(call, &trim) || !call_write(call, call->argv[1], TYPE_STREAM, &entry))
        return;
    if (entry.object) {
        struct stream_edit edit;
        edit_begin(&edit, call, &entry);
        trim_run(&edit, &trim);
        if (trim.removed_count) {
            trim_propagate(&edit, &trim);
            call_count_changes(call, trim.removed_count - 1);
        }
        edit_end(&edit, trim.removed_count ? "xtrim" : NULL);
    }
    reply_integer(call->out, (int64_t)trim.removed_count);
}

static const struct command_row command_rows[] = {
    {"xdel",
     xdel_command,
     -3,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_TRIMMED)},
     "key id [id ...]",
     "Deletes entries of a stream."},
    {"xdelex",
     xdelex_command,
     -5,
     COMMAND_WRITE | COMMAND_FAST | ONLY_IN_REDIS_8,
     {KEY(1, KEY_TRIMMED)},
     "key [KEEPREF|DELREF|ACKED] IDS numids id [id ...]",
     "Deletes entries, with a choice of what their groups keep."},
    {"xackdel",
     xackdel_command,
     -6,
     COMMAND_WRITE | COMMAND_FAST | ONLY_IN_REDIS_8,
     {KEY(1, KEY_UPDATED | KEY_DELETE)},
     "key group [KEEPREF|DELREF|ACKED] IDS numids id [id ...]",
     "Acknowledges entries and deletes them."},
    {"xtrim",
     xtrim_command,
     -4,
     COMMAND_WRITE,
     {KEY(1, KEY_TRIMMED)},
     "key MAXLEN|MINID [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
     "Removes a stream's oldest entries."},
};

void streams_install_deleting(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
