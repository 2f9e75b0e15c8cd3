/* XCLAIM and XAUTOCLAIM. */
#include "commands/streams/arguments.h"
#include "commands/streams/edit.h"
#include "commands/streams/replies.h"
#include "memory/buffer.h"
#include "runtime/blocking.h"

enum {
    DEFAULT_COUNT = 100,
    ATTEMPTS_PER_CLAIM = 10
};

struct claim {
    int64_t least_idle_ms, time_ms;
    int64_t deliveries; /* negative: one more, unless only IDs are asked for */
    bool is_forced, wants_ids;
    struct stream_id last_id;
};

enum claim_outcome {
    CLAIM_PASSED_OVER,
    CLAIM_TAKEN,
    CLAIM_WAS_DELETED
};

static enum claim_outcome claim_one(struct stream_edit *edit, const struct claim *claim, struct stream_id id) {
    struct stream_entry entry;
    if (!stream_find(edit->stream, id, &entry))
        return edit_acknowledge(edit, edit->group, id) ? CLAIM_WAS_DELETED : CLAIM_PASSED_OVER;
    const struct stream_pending *pending = stream_pending_find(edit->stream, edit->group, id);
    if (!pending && !claim->is_forced)
        return CLAIM_PASSED_OVER;
    if (pending && pending->consumer && claim->least_idle_ms > 0 &&
        edit->now_ms - stream_age_to_time(pending->age) < claim->least_idle_ms)
        return CLAIM_PASSED_OVER;
    uint64_t deliveries = pending ? pending->deliveries : 1;
    if (claim->deliveries >= 0)
        deliveries = (uint64_t)claim->deliveries;
    else if (!claim->wants_ids)
        deliveries = one_more_delivery(deliveries);
    edit_assign(edit, id, claim->time_ms, deliveries);
    edit->consumer->active_ms = edit->now_ms;
    return CLAIM_TAKEN;
}

/* Replies with an array of the IDs in the buffer, or of their entries, and frees it. */
static void reply_claimed(const struct stream_edit *edit, struct buffer *buffer, bool wants_ids) {
    const struct stream_id *ids = (const void *)buffer->data;
    size_t count = buffer->length / sizeof *ids;
    reply_array(edit->call->out, count);
    for (size_t i = 0; i < count; i++) {
        struct stream_entry entry;
        if (!wants_ids && stream_find(edit->stream, ids[i], &entry))
            reply_stream_entry(edit->call->out, &entry, 0);
        else
            reply_stream_id(edit->call->out, ids[i]);
    }
    buffer_free(buffer);
}

static void begin_claims(struct stream_edit *edit, struct call *call, struct entry *entry) {
    edit_begin(edit, call, entry);
    edit_select_group(edit, call->argv[2]);
    edit_select_consumer(edit, call->argv[3]);
}

static bool parse_claim_options(struct call *call, size_t at, struct claim *claim) {
    int64_t now_ms = claim->time_ms = streams_now_ms(call->keyspace), idle_ms;
    for (; at < call->argc && !call->failed; at++) {
        struct slice word = call->argv[at];
        bool has_value = at + 1 < call->argc;
        if (slice_is(word, "force")) {
            claim->is_forced = true;
        } else if (slice_is(word, "justid")) {
            claim->wants_ids = true;
        } else if (has_value && slice_is(word, "idle")) {
            if (call_integer(call, call->argv[++at], &idle_ms, "ERR Invalid IDLE option argument for XCLAIM"))
                claim->time_ms = now_ms - MAX(idle_ms, 0);
        } else if (has_value && slice_is(word, "time")) {
            call_integer(call, call->argv[++at], &claim->time_ms, "ERR Invalid TIME option argument for XCLAIM");
        } else if (has_value && slice_is(word, "retrycount")) {
            call_integer(call, call->argv[++at], &claim->deliveries,
                         "ERR Invalid RETRYCOUNT option argument for XCLAIM");
        } else if (has_value && slice_is(word, "lastid")) {
            streams_parse_id(call, call->argv[++at], &claim->last_id);
        } else {
            call_error(call, "ERR Unrecognized XCLAIM option '%.*s'", CALL_SHOWN(word));
        }
    }
    if (claim->time_ms < 0 || (claim->time_ms > now_ms && !call_is_replayed(call)))
        claim->time_ms = now_ms;
    return !call->failed;
}

static void xclaim_command(struct call *call) {
    struct entry entry;
    const struct stream_group *group;
    struct claim claim = {.deliveries = -1};
    struct stream_id id;
    size_t ids_end = 5;
    while (ids_end < call->argc && stream_id_parse(call->argv[ids_end], 0, &id))
        ids_end++;
    if (!streams_find_group(call, true, &entry, &group) ||
        !call_integer(call, call->argv[4], &claim.least_idle_ms, "ERR Invalid min-idle-time argument for XCLAIM") ||
        !parse_claim_options(call, ids_end, &claim))
        return;
    struct stream_edit edit;
    begin_claims(&edit, call, &entry);
    if (stream_id_before(edit.group->last_id, claim.last_id)) {
        edit.group->last_id = claim.last_id;
        edit_note_position(&edit);
    }
    struct buffer taken = {.memory = call->memory, .kind = MEMORY_BUFFER};
    for (size_t i = 5; i < ids_end; i++) {
        id = streams_id_at(call, i);
        if (claim_one(&edit, &claim, id) == CLAIM_TAKEN)
            buffer_append(&taken, &id, sizeof id);
    }
    reply_claimed(&edit, &taken, claim.wants_ids);
    edit_end(&edit, NULL);
    blocking_reconsider(call, entry.key);
}

static bool parse_autoclaim(struct call *call, struct claim *claim, struct stream_id *start, int64_t *count) {
    if (!call_integer(call, call->argv[4], &claim->least_idle_ms,
                      "ERR Invalid min-idle-time argument for XAUTOCLAIM") ||
        !streams_parse_range(call, call->argv[5], NULL, start, NULL))
        return false;
    for (size_t at = 6; at < call->argc && !call->failed; at++) {
        if (at + 1 < call->argc && slice_is(call->argv[at], "count"))
            call_integer_between(call, call->argv[++at], 1, INT64_MAX / sizeof *start, count, "ERR COUNT must be > 0");
        else if (slice_is(call->argv[at], "justid"))
            claim->wants_ids = true;
        else
            call_syntax_error(call);
    }
    return !call->failed;
}

static void xautoclaim_command(struct call *call) {
    struct claim claim = {.time_ms = streams_now_ms(call->keyspace), .deliveries = -1};
    struct stream_id id;
    int64_t left = DEFAULT_COUNT;
    struct entry entry;
    const struct stream_group *group;
    if (!parse_autoclaim(call, &claim, &id, &left) || !streams_find_group(call, true, &entry, &group))
        return;
    struct stream_edit edit;
    begin_claims(&edit, call, &entry);
    struct buffer taken = {.memory = call->memory, .kind = MEMORY_BUFFER}, deleted = taken;
    struct stream_spot spot;
    const struct stream_id *next = stream_tree_seek(edit.stream, &edit.group->pending, &id, SEEK_AT_OR_AFTER, &spot);
    for (int64_t attempts = left * ATTEMPTS_PER_CLAIM; next && attempts && left; attempts--) {
        id = *next;
        enum claim_outcome outcome = claim_one(&edit, &claim, id);
        if (outcome != CLAIM_PASSED_OVER) {
            buffer_append(outcome == CLAIM_TAKEN ? &taken : &deleted, &id, sizeof id);
            left--;
        }
        next = stream_tree_seek(edit.stream, &edit.group->pending, &id, SEEK_AFTER, &spot);
    }
    reply_array(call->out, 3);
    reply_stream_id(call->out, next ? *next : STREAM_ID_MIN);
    reply_claimed(&edit, &taken, claim.wants_ids);
    reply_claimed(&edit, &deleted, true);
    edit_end(&edit, NULL);
}

static const struct command_row command_rows[] = {
    {"xclaim",
     xclaim_command,
     -6,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_UPDATED)},
     "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] "
     "[JUSTID] [LASTID id]",
     "Gives pending entries to another consumer."},
    {"xautoclaim",
     xautoclaim_command,
     -6,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_TRIMMED)},
     "key group consumer min-idle-time start [COUNT count] [JUSTID]",
     "Gives a consumer the entries that have been pending for too long."},
};

void streams_install_claims(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
