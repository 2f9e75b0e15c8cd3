#include "commands/streams/trimming.h"

enum {
    DEFAULT_LIMIT_NODES = 100,
    DEFAULT_LIMIT_ENTRIES = 10000,
    DEFAULT_LIMIT_MAX_ENTRIES = 1000000
};

static bool parse_count(struct call *call, struct slice text, const char *name, int64_t *count) {
    if (!call_integer(call, text, count, NULL))
        return false;
    if (*count < 0)
        call_error(call, "ERR The %s argument must be >= 0.", name);
    return *count >= 0;
}

static bool parse_threshold(struct call *call, size_t *at, struct stream_trim *trim) {
    if (trim->kind != TRIM_NOTHING) {
        call_error(call, "ERR syntax error, MAXLEN and MINID options at the same time are not compatible");
        return false;
    }
    trim->kind = slice_is(call->argv[(*at)++], "maxlen") ? TRIM_TO_LENGTH : TRIM_TO_ID;
    if (*at + 1 < call->argc) {
        trim->is_approximate = slice_is(call->argv[*at], "~");
        *at += trim->is_approximate || slice_is(call->argv[*at], "=");
    }
    struct slice text = call->argv[(*at)++];
    return trim->kind == TRIM_TO_ID ? streams_parse_id(call, text, &trim->first_id)
                                    : parse_count(call, text, "MAXLEN", &trim->length);
}

bool trim_parse_option(struct call *call, size_t *at, struct stream_trim *trim) {
    struct slice word = call->argv[*at];
    bool has_value = *at + 1 < call->argc;
    if (has_value && (slice_is(word, "maxlen") || slice_is(word, "minid")))
        return parse_threshold(call, at, trim);
    if (has_value && slice_is(word, "limit")) {
        trim->has_limit = true;
        *at += 2;
        return parse_count(call, call->argv[*at - 1], "LIMIT", &trim->limit);
    }
    *at += streams_take_policy(word, &trim->policy);
    return true;
}

bool trim_check(struct call *call, struct stream_trim *trim) {
    if (trim->limit && trim->kind == TRIM_NOTHING) {
        call_error(call, "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy");
        return false;
    }
    /* Redis leaves LIMIT in what it sends, when it has put the exact threshold in. */
    if (call_is_replayed(call)) {
        trim->limit = 0;
    } else if (trim->has_limit && !trim->is_approximate) {
        call_error(call, "ERR syntax error, LIMIT cannot be used without the special ~ option");
        return false;
    } else if (!trim->has_limit && trim->is_approximate) {
        int64_t entries = MIN(((const struct streams *)call->module)->node_max_entries, DEFAULT_LIMIT_MAX_ENTRIES);
        trim->limit = entries ? MIN(entries * DEFAULT_LIMIT_NODES, DEFAULT_LIMIT_MAX_ENTRIES) : DEFAULT_LIMIT_ENTRIES;
    }
    return true;
}

/* How many of the first entries are to go, if references are no concern. */
static uint64_t count_excess(const struct pages *stream, const struct stream_trim *trim, uint64_t limit) {
    if (trim->kind == TRIM_TO_LENGTH) {
        uint64_t excess = stream->count - MIN(stream->count, (uint64_t)trim->length);
        return MIN(excess, limit);
    }
    struct stream_id last = trim->first_id;
    return stream_id_decrement(&last) ? stream_count(stream, STREAM_ID_MIN, last, limit) : 0;
}

static void acknowledge_first(struct stream_edit *edit, uint64_t count) {
    struct pages *stream = edit->stream;
    struct stream_id last = stream_id_at(stream, STREAM_ID_MIN, count - 1);
    STREAM_NAMES_EACH (page, stream, &stream_root(stream)->groups) {
        struct stream_group *group = pages_write(stream, page);
        struct stream_id id = stream_root(stream)->first_id;
        struct stream_spot spot;
        struct stream_entry entry;
        for (const struct stream_pending *pending =
                 stream_tree_seek(stream, &group->pending, &id, SEEK_AT_OR_AFTER, &spot);
             pending && !stream_id_before(last, pending->id);
             pending = stream_tree_seek(stream, &group->pending, &id, SEEK_AFTER, &spot)) {
            id = pending->id;
            if (stream_find(stream, id, &entry))
                edit_acknowledge(edit, group, id);
        }
    }
}

/* Removes what no group needs from the node that the entry `first` is in. Returns whether to go on after it. */
static bool sift_node(struct pages *stream, struct stream_trim *trim, uint64_t limit, struct stream_id *first) {
    struct stream_reader reader;
    struct stream_entry entry;
    struct stream_id ids[STREAM_NODE_MAX_ENTRIES];
    stream_reader_open(&reader, stream, *first, STREAM_ID_MAX, false);
    if (!stream_reader_next(&reader, &entry) || trim->removed_count + reader.link->count > limit)
        return false;
    size_t count = reader.link->count;
    ids[0] = entry.id;
    for (size_t i = 1; i < count && stream_reader_next(&reader, &entry); i++)
        ids[i] = entry.id;
    /* As in Redis, the first node that could not go whole is the last that is looked at. */
    bool is_excess = trim->kind == TRIM_TO_ID || stream->count - count >= (uint64_t)trim->length;
    for (size_t i = 0; i < count; i++) {
        if (trim->kind == TRIM_TO_ID ? !stream_id_before(ids[i], trim->first_id)
                                     : stream->count <= (uint64_t)trim->length)
            return false;
        if (!stream_is_referenced(stream, ids[i])) {
            trim->left_gaps |= !stream_id_equal(ids[i], stream_root(stream)->first_id);
            trim->last_removed = ids[i];
            trim->removed_count += stream_delete(stream, ids[i]);
        }
    }
    *first = ids[count - 1];
    return is_excess && stream_id_increment(first);
}

static void trim_acknowledged(struct pages *stream, struct stream_trim *trim, uint64_t count, uint64_t limit) {
    struct stream_progress progress = stream_progress(stream);
    trim->removed_count = stream_count(stream, STREAM_ID_MIN, progress.acknowledged, count);
    bool is_held_back = trim->removed_count < count;
    if (is_held_back)
        trim->removed_count = stream_count_whole_nodes(stream, trim->removed_count);
    stream_remove_first(stream, trim->removed_count);
    struct stream_id next = STREAM_ID_MIN;
    while (is_held_back && !stream_id_before(progress.read, next) && sift_node(stream, trim, limit, &next)) {
    }
}

void trim_run(struct stream_edit *edit, struct stream_trim *trim) {
    struct pages *stream = edit->stream;
    uint64_t limit = trim->limit ? (uint64_t)trim->limit : UINT64_MAX;
    bool keeps_references = trim->policy != REFERENCES_DELETED && trim->policy != REFERENCES_RESPECTED;
    uint64_t count = count_excess(stream, trim, limit);
    if (count && trim->is_approximate) {
        uint64_t in_nodes =
            stream_count_whole_nodes(stream, keeps_references ? count : MIN(limit, count + STREAM_NODE_MAX_ENTRIES));
        count = MIN(count, in_nodes);
    }
    if (!count)
        return;
    if (trim->policy == REFERENCES_RESPECTED) {
        trim_acknowledged(stream, trim, count, limit);
        return;
    }
    if (trim->policy == REFERENCES_DELETED)
        acknowledge_first(edit, count);
    stream_remove_first(stream, count);
    trim->removed_count = count;
}

/* XDEL could make the same gaps for an older server, but would raise the stream's highest deleted ID. */
void trim_propagate(struct stream_edit *edit, const struct stream_trim *trim) {
    char text[STREAM_ID_TEXT_SIZE];
    struct stream_id kept = trim->last_removed;
    struct slice argv[] = {SLICE("XTRIM"), edit->entry->key, SLICE("MAXLEN"),
                           number_format_integer(text, (int64_t)edit->stream->count), SLICE("ACKED")};
    if (trim->left_gaps && stream_id_increment(&kept)) {
        argv[2] = SLICE("MINID");
        argv[3] = stream_id_format(text, kept);
    }
    if (trim->left_gaps)
        edit_propagate_newer(edit, argv, COUNT_OF(argv));
    else
        edit_propagate(edit, argv, COUNT_OF(argv) - 1);
}
