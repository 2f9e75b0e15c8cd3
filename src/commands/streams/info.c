/* XINFO. */
#include "commands/streams/arguments.h"
#include "commands/streams/idempotence.h"
#include "commands/streams/replies.h"
#include "types/stream/producers.h"

enum {
    DEFAULT_FULL_COUNT = 10,
    COMMON_STREAM_FIELDS = 13
};

static void put_number(struct output *out, const char *name, uint64_t value) {
    reply_bulk_text(out, name);
    reply_integer(out, (int64_t)value);
}

static void put_id(struct output *out, const char *name, struct stream_id id) {
    reply_bulk_text(out, name);
    reply_stream_id(out, id);
}

static void put_if_known(struct output *out, const char *name, bool is_known, int64_t value) {
    reply_bulk_text(out, name);
    if (is_known)
        reply_integer(out, value);
    else
        reply_null(out);
}

/* The stream being described, and how long its lists may be. */
struct description {
    struct output *out;
    const struct pages *stream;
    uint64_t limit;
    int64_t now_ms;
};

/* An array of maps, each of which starts with a name and has `fields` in all. */
static void put_each(const struct description *to, const struct stream_tree *names, size_t fields,
                     void (*put)(const struct description *to, const void *thing)) {
    uint32_t *pages = stream_names_sorted(to->stream, names);
    reply_array(to->out, names->count);
    for (size_t i = 0; i < names->count; i++) {
        reply_map(to->out, fields);
        reply_bulk_text(to->out, "name");
        reply_bulk(to->out, stream_name(to->stream, pages[i]));
        put(to, pages_read(to->stream, pages[i]));
    }
    memory_free(to->stream->memory, pages);
}

static void put_progress(const struct description *to, const struct stream_group *group) {
    int64_t lag;
    bool has_lag = stream_group_lag(to->stream, group, &lag);
    put_id(to->out, "last-delivered-id", group->last_id);
    put_if_known(to->out, "entries-read", group->entries_read != STREAM_ENTRIES_READ_UNKNOWN, group->entries_read);
    put_if_known(to->out, "lag", has_lag, lag);
}

static void put_group(const struct description *to, const void *thing) {
    const struct stream_group *group = thing;
    put_number(to->out, "consumers", group->consumers.count);
    put_number(to->out, "pending", group->pending.count);
    put_progress(to, group);
}

static void put_consumer(const struct description *to, const void *thing) {
    const struct stream_consumer *consumer = thing;
    put_number(to->out, "pending", consumer->pending.count);
    put_number(to->out, "idle", (uint64_t)(to->now_ms - MIN(to->now_ms, consumer->seen_ms)));
    reply_bulk_text(to->out, "inactive");
    reply_integer(to->out,
                  consumer->active_ms == STREAM_NEVER_ACTIVE ? -1 : to->now_ms - MIN(to->now_ms, consumer->active_ms));
}

/* `ids` is the group's own tree or a consumer's. */
static void put_pending(const struct description *to, const struct stream_group *group, const struct stream_tree *ids) {
    bool shows_consumer = ids == &group->pending;
    uint64_t left = MIN(ids->count, to->limit);
    reply_bulk_text(to->out, "pending");
    reply_array(to->out, left);
    struct stream_spot spot;
    STREAM_TREE_EACH (struct stream_id, id, to->stream, ids, &spot) {
        if (!left--)
            break;
        const struct stream_pending *pending = stream_pending_find(to->stream, group, *id);
        reply_array(to->out, 3 + shows_consumer);
        reply_stream_id(to->out, *id);
        if (shows_consumer)
            reply_bulk(to->out, pending->consumer ? stream_name(to->stream, (uint32_t)pending->consumer) : SLICE(""));
        reply_integer(to->out, stream_age_to_time(pending->age));
        reply_integer(to->out, (int64_t)pending->deliveries);
    }
}

static void put_full_consumer(const struct description *to, const void *thing) {
    const struct stream_consumer *consumer = thing;
    put_if_known(to->out, "seen-time", true, consumer->seen_ms);
    put_if_known(to->out, "active-time", true, consumer->active_ms);
    put_number(to->out, "pel-count", consumer->pending.count);
    put_pending(to, pages_read(to->stream, consumer->group), &consumer->pending);
}

static void put_full_group(const struct description *to, const void *thing) {
    const struct stream_group *group = thing;
    put_progress(to, group);
    put_number(to->out, "pel-count", group->pending.count);
    put_number(to->out, "nacked-count", group->released_count);
    put_pending(to, group, &group->pending);
    reply_bulk_text(to->out, "consumers");
    put_each(to, &group->consumers, 5, put_full_consumer);
}

static void put_counters(struct call *call, const struct pages *stream) {
    struct output *out = call->out;
    const struct stream_root *root = stream_root(stream);
    put_number(out, "length", stream->count);
    put_number(out, "radix-tree-keys", root->nodes.count);
    put_number(out, "radix-tree-nodes", root->nodes.count + 1);
    put_id(out, "last-generated-id", root->last_id);
    put_id(out, "max-deleted-entry-id", root->max_deleted_id);
    put_number(out, "entries-added", root->entries_added);
    put_id(out, "recorded-first-entry-id", root->first_id);
    struct idempotence_settings settings = idempotence_settings(call, stream);
    uint64_t producers, iids;
    stream_producers_count(stream, settings.cutoff_ms, &producers, &iids);
    put_number(out, "idmp-duration", settings.duration_seconds);
    put_number(out, "idmp-maxsize", settings.limit);
    put_number(out, "pids-tracked", producers);
    put_number(out, "iids-tracked", iids);
    put_number(out, "iids-added", stream_extras(stream)->iids_added);
    put_number(out, "iids-duplicates", stream_extras(stream)->iids_duplicated);
}

static void put_end_entry(const struct description *to, const char *name, bool is_last) {
    struct stream_reader reader;
    struct stream_entry entry;
    stream_reader_open(&reader, to->stream, STREAM_ID_MIN, STREAM_ID_MAX, is_last);
    reply_bulk_text(to->out, name);
    if (stream_reader_next(&reader, &entry))
        reply_stream_entry(to->out, &entry, 0);
    else
        reply_null(to->out);
}

static void put_entries(const struct description *to) {
    uint64_t count = MIN(to->stream->count, to->limit);
    struct stream_reader reader;
    struct stream_entry entry;
    stream_reader_open(&reader, to->stream, STREAM_ID_MIN, STREAM_ID_MAX, false);
    reply_bulk_text(to->out, "entries");
    reply_array(to->out, count);
    while (count-- && stream_reader_next(&reader, &entry))
        reply_stream_entry(to->out, &entry, 0);
}

static bool find_stream(struct call *call, struct entry *entry, struct description *description) {
    if (!call_read(call, call->argv[2], TYPE_STREAM, entry))
        return false;
    if (!entry->object) {
        call_error(call, "ERR no such key");
        return false;
    }
    *description = (struct description){call->out, stream_of(entry->object), 0, streams_now_ms(call->keyspace)};
    return true;
}

static bool parse_full(struct call *call, uint64_t *limit) {
    int64_t count = DEFAULT_FULL_COUNT;
    if (!slice_is(call->argv[3], "full") || (call->argc != 4 && (call->argc != 6 || !slice_is(call->argv[4], "count"))))
        call_subcommand_error(call);
    else if (call->argc == 6)
        call_integer(call, call->argv[5], &count, NULL);
    *limit = count < 0 ? DEFAULT_FULL_COUNT : count ? (uint64_t)count : UINT64_MAX;
    return !call->failed;
}

static void stream_command(struct call *call) {
    struct entry entry;
    struct description to;
    bool is_full = call->argc > 3;
    if (!find_stream(call, &entry, &to) || (is_full && !parse_full(call, &to.limit)))
        return;
    reply_map(to.out, COMMON_STREAM_FIELDS + (is_full ? 2 : 3));
    put_counters(call, to.stream);
    if (!is_full) {
        put_number(to.out, "groups", stream_root(to.stream)->groups.count);
        put_end_entry(&to, "first-entry", false);
        put_end_entry(&to, "last-entry", true);
        return;
    }
    put_entries(&to);
    reply_bulk_text(to.out, "groups");
    put_each(&to, &stream_root(to.stream)->groups, 8, put_full_group);
}

static void groups_command(struct call *call) {
    struct entry entry;
    struct description to;
    if (find_stream(call, &entry, &to))
        put_each(&to, &stream_root(to.stream)->groups, 6, put_group);
}

static void consumers_command(struct call *call) {
    struct entry entry;
    struct description to;
    if (!find_stream(call, &entry, &to))
        return;
    const struct stream_group *group = stream_group_find(to.stream, call->argv[3]);
    if (group)
        put_each(&to, &group->consumers, 4, put_consumer);
    else
        streams_no_group_error(call, call->argv[2], call->argv[3]);
}

static const struct command_row command_rows[] = {
    {"xinfo|stream",
     stream_command,
     -3,
     COMMAND_READONLY,
     {KEY(2, KEY_READ)},
     "key [FULL [COUNT count]]",
     "Describes a stream."},
    {"xinfo|groups", groups_command, 3, COMMAND_READONLY, {KEY(2, KEY_READ)}, "key", "Describes a stream's groups."},
    {"xinfo|consumers",
     consumers_command,
     4,
     COMMAND_READONLY,
     {KEY(2, KEY_READ)},
     "key group",
     "Describes a group's consumers."},
};

void streams_install_info(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
