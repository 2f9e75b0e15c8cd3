#include "commands/streams/edit.h"

#include "commands/streams/collector.h"
#include "keyspace/expiry/timeline.h"
#include "runtime/effects.h"

enum {
    BATCH_WORDS_MAX = 11
};

int64_t streams_now_ms(const struct keyspace *keyspace) {
    int64_t unix_ms = timeline_to_unix(keyspace, timeline_now(keyspace));
    return MAX(unix_ms, 0);
}

struct stream_node_limits streams_node_limits(const struct streams *streams) {
    return (struct stream_node_limits){streams->node_max_entries ? (size_t)streams->node_max_entries : SIZE_MAX,
                                       streams->node_max_bytes ? (size_t)streams->node_max_bytes : SIZE_MAX};
}

void edit_begin(struct stream_edit *edit, struct call *call, struct entry *entry) {
    keyspace_edit(call->keyspace, entry, TYPE_STREAM);
    edit->call = call;
    edit->entry = entry;
    edit->stream = stream_open(call->memory, &entry->object);
    edit->group = NULL;
    edit->consumer = NULL;
    edit->now_ms = streams_now_ms(call->keyspace);
    edit->has_followers = call_has_followers(call);
    edit->has_new_consumer = false;
    edit->deleted_count = edit->batch.count = 0;
}

static void flush(struct stream_edit *edit) {
    static const char *const names[] = {
        [BATCH_CLAIM] = "XCLAIM", [BATCH_ACKNOWLEDGE] = "XACK", [BATCH_DELETE] = "XDEL"};
    struct id_batch *batch = &edit->batch;
    struct slice argv[BATCH_WORDS_MAX + EDIT_BATCH_IDS], *word = argv;
    char texts[EDIT_BATCH_IDS][STREAM_ID_TEXT_SIZE], time[NUMBER_INTEGER_SIZE], deliveries[NUMBER_INTEGER_SIZE];
    *word++ = slice_of(names[batch->kind]);
    *word++ = edit->entry->key;
    if (batch->kind != BATCH_DELETE)
        *word++ = stream_name(edit->stream, batch->group);
    if (batch->kind == BATCH_CLAIM) {
        *word++ = stream_name(edit->stream, edit->consumer->named.page);
        *word++ = SLICE("0");
    }
    for (size_t i = 0; i < batch->count; i++)
        *word++ = stream_id_format(texts[i], batch->ids[i]);
    if (batch->kind == BATCH_CLAIM) {
        *word++ = SLICE("TIME");
        *word++ = number_format_integer(time, batch->time_ms);
        *word++ = SLICE("RETRYCOUNT");
        *word++ = number_format_integer(deliveries, (int64_t)MIN(batch->deliveries, INT64_MAX));
        *word++ = SLICE("FORCE");
        *word++ = SLICE("JUSTID");
    }
    batch->count = 0;
    call_propagate(edit->call, argv, (size_t)(word - argv));
}

static void add_to_batch(struct stream_edit *edit, unsigned kind, uint32_t group, struct stream_id id, int64_t time_ms,
                         uint64_t deliveries) {
    struct id_batch *batch = &edit->batch;
    call_count_changes(edit->call, 1);
    if (!edit->has_followers)
        return;
    if (batch->count && (batch->count == EDIT_BATCH_IDS || batch->kind != kind || batch->group != group ||
                         batch->time_ms != time_ms || batch->deliveries != deliveries))
        flush(edit);
    batch->kind = kind;
    batch->group = group;
    batch->time_ms = time_ms;
    batch->deliveries = deliveries;
    batch->ids[batch->count++] = id;
}

void edit_propagate(struct stream_edit *edit, const struct slice *argv, size_t argc) {
    if (edit->batch.count)
        flush(edit);
    call_propagate(edit->call, argv, argc);
}

void edit_propagate_newer(struct stream_edit *edit, const struct slice *argv, size_t argc) {
    struct call *call = edit->call;
    if (edit->batch.count)
        flush(edit);
    call->propagated = true;
    effects_emit(call->instance->effects,
                 &(struct effect){.db = call->client->db, .argv = argv, .argc = argc, .unknown_to = OLDER_PEERS});
}

void edit_end(struct stream_edit *edit, const char *event) {
    struct call *call = edit->call;
    if (edit->batch.count)
        flush(edit);
    collector_commit(call->module, edit->entry);
    if (edit->has_new_consumer)
        call_changed(call, CHANGE_STREAM, "xgroup-createconsumer", edit->entry->key);
    if (edit->deleted_count)
        feed_announce(call->keyspace, CHANGE_STREAM, "xdel", call->client->db, edit->entry->key);
    if (event)
        call_changed(call, CHANGE_STREAM, event, edit->entry->key);
}

void edit_select_group(struct stream_edit *edit, struct slice name) {
    edit->group = stream_group_find_to_write(edit->stream, name);
}

void edit_select_consumer(struct stream_edit *edit, struct slice name) {
    uint32_t page = stream_names_find(edit->stream, &edit->group->consumers, name);
    if (LIKELY(page)) {
        edit->consumer = pages_write(edit->stream, page);
        edit->consumer->seen_ms = edit->now_ms;
        return;
    }
    edit->consumer = stream_consumer_create(edit->stream, edit->group, name, edit->now_ms);
    edit->has_new_consumer = true;
    struct slice argv[] = {SLICE("XGROUP"), SLICE("CREATECONSUMER"), edit->entry->key,
                           stream_name(edit->stream, edit->group->named.page), name};
    edit_propagate(edit, argv, COUNT_OF(argv));
}

void edit_note_position(struct stream_edit *edit) {
    call_count_changes(edit->call, 1);
    if (!edit->has_followers)
        return;
    char id[STREAM_ID_TEXT_SIZE], count[NUMBER_INTEGER_SIZE];
    struct slice argv[] = {SLICE("XGROUP"),
                           SLICE("SETID"),
                           edit->entry->key,
                           stream_name(edit->stream, edit->group->named.page),
                           stream_id_format(id, edit->group->last_id),
                           SLICE("ENTRIESREAD"),
                           number_format_integer(count, edit->group->entries_read)};
    edit_propagate(edit, argv, COUNT_OF(argv));
}

void edit_assign(struct stream_edit *edit, struct stream_id id, int64_t time_ms, uint64_t deliveries) {
    stream_pending_assign(edit->stream, edit->group, edit->consumer, id, time_ms, deliveries);
    add_to_batch(edit, BATCH_CLAIM, edit->group->named.page, id, time_ms, deliveries);
}

bool edit_acknowledge(struct stream_edit *edit, struct stream_group *group, struct stream_id id) {
    if (!stream_pending_remove(edit->stream, group, id))
        return false;
    add_to_batch(edit, BATCH_ACKNOWLEDGE, group->named.page, id, 0, 0);
    return true;
}

bool edit_delete(struct stream_edit *edit, struct stream_id id) {
    if (!stream_delete(edit->stream, id))
        return false;
    struct stream_root *root = stream_writable_root(edit->stream);
    if (stream_id_before(root->max_deleted_id, id))
        root->max_deleted_id = id;
    edit->deleted_count++;
    add_to_batch(edit, BATCH_DELETE, NO_PAGE, id, 0, 0);
    return true;
}
