#include "commands/streams/replies.h"

#include "runtime/long_reply.h"

void reply_stream_id(struct output *out, struct stream_id id) {
    char text[STREAM_ID_TEXT_SIZE];
    reply_bulk(out, stream_id_format(text, id));
}

static void begin_entry(struct output *out, const struct stream_entry *entry, size_t more) {
    reply_array(out, 2 + more);
    reply_stream_id(out, entry->id);
    reply_array(out, 2 * entry->field_count);
}

void reply_stream_entry(struct output *out, struct stream_entry *entry, size_t more) {
    begin_entry(out, entry, more);
    for (size_t i = 0; i < entry->field_count; i++) {
        struct stream_text name, value;
        stream_entry_next_field(entry, &name, &value);
        reply_bulk(out, name.bytes);
        reply_bulk(out, value.bytes);
    }
}

void reply_stream_key(struct output *out, struct slice key) {
    if (out->protocol == 2)
        reply_array(out, 2);
    reply_bulk(out, key);
}

struct ranges_reply {
    struct long_reply base;
    size_t begun;
    bool shows_keys;
    struct stream_range left;    /* of the range that was begun last */
    struct stream_range *others; /* from the second on */
};

/* Returns about how many bytes that was. */
static size_t write_entry(struct long_reply *reply, struct stream_entry *entry) {
    size_t bytes = LONG_REPLY_ELEMENT_BYTES;
    begin_entry(reply->out, entry, 0);
    for (size_t i = 0; i < entry->field_count; i++) {
        struct stream_text name, value;
        stream_entry_next_field(entry, &name, &value);
        long_reply_bulk(reply, name.bytes);
        long_reply_bulk(reply, value.bytes);
        bytes += name.bytes.length + value.bytes.length + LONG_REPLY_ELEMENT_BYTES;
    }
    return bytes;
}

static void begin_range(struct ranges_reply *reply) {
    if (reply->begun)
        reply->left = reply->others[reply->begun - 1];
    if (reply->shows_keys)
        reply_stream_key(reply->base.out, object_key(reply->base.values[reply->begun]));
    reply_array(reply->base.out, reply->left.count);
    reply->begun++;
}

static bool write_ranges(struct long_reply *base) {
    struct ranges_reply *reply = CONTAINER_OF(base, struct ranges_reply, base);
    struct stream_range *left = &reply->left;
    if (!reply->begun || !left->count)
        begin_range(reply);
    struct stream_reader reader;
    struct stream_entry entry;
    stream_reader_open(&reader, stream_of(base->values[reply->begun - 1]), left->low, left->high, left->is_reversed);
    for (size_t bytes = 0; left->count && bytes < LONG_REPLY_STEP_BYTES; left->count--) {
        CHECK(stream_reader_next(&reader, &entry));
        bytes += write_entry(base, &entry);
        *(left->is_reversed ? &left->high : &left->low) = entry.id;
    }
    if (left->is_reversed)
        stream_id_decrement(&left->high);
    else
        stream_id_increment(&left->low);
    return left->count || reply->begun < base->value_count;
}

static void release_ranges(struct long_reply *base) {
    memory_free(keyspace_memory(base->keyspace), CONTAINER_OF(base, struct ranges_reply, base)->others);
}

void reply_stream_range(struct call *call, const struct object *stream, struct stream_range range) {
    struct ranges_reply reply = {{.write = write_ranges, .values = &stream, .value_count = 1}, .left = range};
    long_reply_run(call, &reply.base, sizeof reply);
}

void reply_stream_ranges(struct call *call, const struct object *const *streams, const struct stream_range *ranges,
                         size_t count) {
    struct ranges_reply reply = {
        {.write = write_ranges, .release = release_ranges, .values = streams, .value_count = count},
        .shows_keys = true,
        .left = ranges[0]};
    size_t size = (count - 1) * sizeof *ranges;
    if (size)
        reply.others = memcpy(memory_allocate(call->memory, MEMORY_FIXED, size), ranges + 1, size);
    (call->out->protocol == 2 ? reply_array : reply_map)(call->out, count);
    long_reply_run(call, &reply.base, sizeof reply);
}
