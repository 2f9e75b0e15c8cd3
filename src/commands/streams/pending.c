/* XACK, XNACK and XPENDING. */
#include "commands/streams/arguments.h"
#include "commands/streams/edit.h"
#include "commands/streams/replies.h"
#include "runtime/blocking.h"

static void xack_command(struct call *call) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_STREAM, &entry))
        return;
    int64_t count = 0;
    if (entry.object && stream_group_find(stream_of(entry.object), call->argv[2])) {
        if (!streams_check_ids(call, 3, call->argc - 3))
            return;
        struct stream_edit edit;
        edit_begin(&edit, call, &entry);
        edit_select_group(&edit, call->argv[2]);
        for (size_t i = 3; i < call->argc; i++)
            count += edit_acknowledge(&edit, edit.group, streams_id_at(call, i));
        edit_end(&edit, NULL);
    }
    reply_integer(call->out, count);
}

struct release {
    bool is_silent, is_fatal, is_forced;
    int64_t deliveries;  /* or -1 */
    size_t first, count; /* of the IDs among the arguments */
};

static bool parse_release(struct call *call, struct release *release) {
    *release = (struct release){
        .is_silent = slice_is(call->argv[3], "silent"), .is_fatal = slice_is(call->argv[3], "fatal"), .deliveries = -1};
    if (!release->is_silent && !release->is_fatal && !slice_is(call->argv[3], "fail"))
        call_error(call, "ERR mode must be SILENT, FAIL, or FATAL");
    for (size_t at = 4; at < call->argc && !call->failed; at++) {
        struct slice word = call->argv[at];
        int64_t count;
        if (slice_is(word, "force")) {
            release->is_forced = true;
        } else if (at + 1 < call->argc && slice_is(word, "retrycount")) {
            if (call_integer(call, call->argv[++at], &release->deliveries, NULL) && release->deliveries < 0)
                call_error(call, "ERR Invalid RETRYCOUNT value, must be >= 0");
        } else if (at + 1 == call->argc || !slice_is(word, "ids")) {
            call_error(call, "ERR Unrecognized XNACK option '%.*s'", CALL_SHOWN(word));
        } else if (call_integer_between(call, call->argv[++at], 1, INT64_MAX, &count,
                                        "ERR numids must be a positive integer")) {
            release->first = at + 1;
            release->count = (size_t)count;
            at += release->count;
            if (at >= call->argc)
                call_error(call, "ERR number of IDs doesn't match numids");
        }
    }
    if (!call->failed && !release->count)
        call_error(call, "ERR syntax error, expected IDS keyword");
    return !call->failed && streams_check_ids(call, release->first, release->count);
}

static bool release_one(struct stream_edit *edit, const struct release *release, struct stream_id id) {
    const struct stream_pending *pending = stream_pending_find(edit->stream, edit->group, id);
    struct stream_entry entry;
    if (!pending && (!release->is_forced || !stream_find(edit->stream, id, &entry)))
        return false;
    uint64_t deliveries = pending ? pending->deliveries : 0;
    if (release->deliveries >= 0)
        deliveries = (uint64_t)release->deliveries;
    else if (release->is_fatal)
        deliveries = INT64_MAX;
    else
        deliveries -= release->is_silent && deliveries;
    stream_pending_release(edit->stream, edit->group, id, deliveries);
    call_count_changes(edit->call, 1);
    return true;
}

static void xnack_command(struct call *call) {
    struct entry entry;
    const struct stream_group *group;
    struct release release;
    if (!streams_find_group(call, true, &entry, &group) || !parse_release(call, &release))
        return;
    struct stream_edit edit;
    edit_begin(&edit, call, &entry);
    edit_select_group(&edit, call->argv[2]);
    int64_t count = 0;
    for (size_t i = 0; i < release.count; i++)
        count += release_one(&edit, &release, streams_id_at(call, release.first + i));
    edit_end(&edit, NULL);
    blocking_reconsider(call, entry.key);
    reply_integer(call->out, count);
}

static void reply_summary(struct call *call, const struct pages *stream, const struct stream_group *group) {
    struct output *out = call->out;
    reply_array(out, 4);
    reply_integer(out, (int64_t)group->pending.count);
    if (!group->pending.count) {
        reply_null(out);
        reply_null(out);
        reply_null_array(out);
        return;
    }
    struct stream_spot spot;
    reply_stream_id(out, *(const struct stream_id *)stream_tree_first(stream, &group->pending, &spot));
    reply_stream_id(out, *(const struct stream_id *)stream_tree_last(stream, &group->pending, &spot));
    struct output_mark mark = output_leave_mark(out);
    uint32_t *consumers = stream_names_sorted(stream, &group->consumers);
    size_t count = 0;
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct stream_consumer *consumer = pages_read(stream, consumers[i]);
        if (!consumer->pending.count)
            continue;
        reply_array(out, 2);
        reply_bulk(out, stream_name(stream, consumers[i]));
        reply_bulk_integer(out, (int64_t)consumer->pending.count);
        count++;
    }
    reply_array_at(out, mark, count);
    memory_free(call->memory, consumers);
}

struct pending_query {
    struct stream_id low, high;
    int64_t least_idle_ms, limit;
    const struct slice *consumer;
};

static bool parse_query(struct call *call, struct pending_query *query) {
    size_t at = 3;
    if (call->argc >= 6 && call->argc <= 9 && slice_is(call->argv[3], "idle")) {
        if (!call_integer(call, call->argv[4], &query->least_idle_ms, NULL))
            return false;
        at += 2;
    }
    if (call->argc < at + 3 || call->argc > 9) {
        call_syntax_error(call);
        return false;
    }
    query->consumer = at + 3 < call->argc ? &call->argv[at + 3] : NULL;
    return call_integer(call, call->argv[at + 2], &query->limit, NULL) &&
           streams_parse_range(call, call->argv[at], &call->argv[at + 1], &query->low, &query->high);
}

static void reply_details(struct call *call, const struct pages *stream, const struct stream_group *group,
                          const struct stream_tree *ids, const struct pending_query *query) {
    struct output *out = call->out;
    struct output_mark mark = output_leave_mark(out);
    int64_t count = 0, now_ms = streams_now_ms(call->keyspace);
    struct stream_spot spot;
    for (const struct stream_id *id = stream_tree_seek(stream, ids, &query->low, SEEK_AT_OR_AFTER, &spot);
         id && count < query->limit && !stream_id_before(query->high, *id); id = stream_tree_next(stream, ids, &spot)) {
        const struct stream_pending *pending =
            query->consumer ? stream_pending_find(stream, group, *id) : (const void *)id;
        int64_t idle_ms = now_ms - MIN(now_ms, stream_age_to_time(pending->age));
        if (pending->consumer && idle_ms < query->least_idle_ms)
            continue;
        reply_array(out, 4);
        reply_stream_id(out, *id);
        reply_bulk(out, pending->consumer ? stream_name(stream, (uint32_t)pending->consumer) : SLICE(""));
        reply_integer(out, pending->consumer ? idle_ms : -1);
        reply_integer(out, (int64_t)pending->deliveries);
        count++;
    }
    reply_array_at(out, mark, (size_t)count);
}

static void xpending_command(struct call *call) {
    struct pending_query query = {0};
    struct entry entry;
    const struct stream_group *group;
    if ((call->argc > 3 && !parse_query(call, &query)) || !streams_find_group(call, false, &entry, &group))
        return;
    const struct pages *stream = stream_of(entry.object);
    const struct stream_consumer *consumer =
        query.consumer ? stream_consumer_find(stream, group, *query.consumer) : NULL;
    if (call->argc == 3)
        reply_summary(call, stream, group);
    else if (query.consumer && !consumer)
        reply_array(call->out, 0);
    else
        reply_details(call, stream, group, consumer ? &consumer->pending : &group->pending, &query);
}

static const struct command_row command_rows[] = {
    {"xack",
     xack_command,
     -4,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_UPDATED)},
     "key group id [id ...]",
     "Acknowledges entries, so that they are no longer pending."},
    {"xnack",
     xnack_command,
     -7,
     COMMAND_WRITE | COMMAND_FAST | ONLY_IN_REDIS_8,
     {KEY(1, KEY_UPDATED)},
     "key group SILENT|FAIL|FATAL IDS numids id [id ...] [RETRYCOUNT count] [FORCE]",
     "Gives pending entries back, for another consumer to claim at once."},
    {"xpending",
     xpending_command,
     -3,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key group [[IDLE min-idle-time] start end count [consumer]]",
     "Returns a group's pending entries, or a summary of them."},
};

void streams_install_pending(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
