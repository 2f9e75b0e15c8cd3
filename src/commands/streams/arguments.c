#include "commands/streams/arguments.h"

#include "types/stream/stream.h"

bool streams_take_policy(struct slice word, enum reference_policy *policy) {
    if (*policy != REFERENCES_UNSAID)
        return false;
    if (slice_is(word, "keepref"))
        *policy = REFERENCES_KEPT;
    else if (slice_is(word, "delref"))
        *policy = REFERENCES_DELETED;
    else if (slice_is(word, "acked"))
        *policy = REFERENCES_RESPECTED;
    return *policy != REFERENCES_UNSAID;
}

void streams_id_error(struct call *call) {
    call_error(call, "ERR Invalid stream ID specified as stream command argument");
}

static bool parse_id(struct call *call, struct slice text, uint64_t default_sequence, struct stream_id *id) {
    if (stream_id_parse(text, default_sequence, id))
        return true;
    streams_id_error(call);
    return false;
}

bool streams_parse_id(struct call *call, struct slice text, struct stream_id *id) {
    return parse_id(call, text, 0, id);
}

bool streams_parse_loose_id(struct call *call, struct slice text, uint64_t default_sequence, struct stream_id *id) {
    if (!slice_is(text, "-") && !slice_is(text, "+"))
        return parse_id(call, text, default_sequence, id);
    *id = text.data[0] == '-' ? STREAM_ID_MIN : STREAM_ID_MAX;
    return true;
}

static bool parse_end(struct call *call, struct slice text, bool is_start, struct stream_id *id) {
    uint64_t default_sequence = is_start ? 0 : UINT64_MAX;
    if (text.length < 2 || text.data[0] != '(')
        return streams_parse_loose_id(call, text, default_sequence, id);
    if (!parse_id(call, (struct slice){text.data + 1, text.length - 1}, default_sequence, id))
        return false;
    if (is_start ? stream_id_increment(id) : stream_id_decrement(id))
        return true;
    call_error(call, "ERR invalid %s ID for the interval", is_start ? "start" : "end");
    return false;
}

bool streams_parse_range(struct call *call, struct slice start_text, const struct slice *end_text,
                         struct stream_id *start, struct stream_id *end) {
    return parse_end(call, start_text, true, start) && (!end_text || parse_end(call, *end_text, false, end));
}

bool streams_check_ids(struct call *call, size_t first, size_t count) {
    struct stream_id id;
    for (size_t i = first; i < first + count; i++) {
        if (!streams_parse_id(call, call->argv[i], &id))
            return false;
    }
    return true;
}

struct stream_id streams_id_at(const struct call *call, size_t index) {
    struct stream_id id;
    CHECK(stream_id_parse(call->argv[index], 0, &id));
    return id;
}

bool streams_find_group(struct call *call, bool is_write, struct entry *entry, const struct stream_group **group) {
    if (!(is_write ? call_write : call_read)(call, call->argv[1], TYPE_STREAM, entry))
        return false;
    *group = entry->object ? stream_group_find(stream_of(entry->object), call->argv[2]) : NULL;
    if (!*group)
        call_error(call, "NOGROUP No such key '%.*s' or consumer group '%.*s'", CALL_SHOWN(call->argv[1]),
                   CALL_SHOWN(call->argv[2]));
    return *group;
}

void streams_no_group_error(struct call *call, struct slice key, struct slice group) {
    call_error(call, "NOGROUP No such consumer group '%.*s' for key name '%.*s'", CALL_SHOWN(group), CALL_SHOWN(key));
}
