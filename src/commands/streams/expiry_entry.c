#include "commands/streams/expiry_entry.h"

#include "base/number.h"
#include "keyspace/compression/compression.h"
#include "keyspace/expiry/timeline.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    ELEMENT_BYTES = 8, /* what an element counts for beside its length */
    WALK_STEP = 64,
};

struct entry_writer {
    struct buffer *to;
    size_t word_count;
    const struct collection_type *type;
    size_t position, value_bytes, value_max_bytes;
    int64_t due_before_ms;
};

static void put_joined(struct buffer *to, struct slice head, struct slice tail) {
    size_t length = head.length + tail.length;
    char *at = mempcpy(buffer_extend(to, sizeof length + length), &length, sizeof length);
    memcpy(mempcpy(at, head.data, head.length), tail.data, tail.length);
}

void expiry_entry_put_word(struct buffer *to, struct slice word) {
    put_joined(to, SLICE(""), word);
}

struct slice expiry_entry_take_word(const char **at) {
    struct slice word = {*at + sizeof word.length, 0};
    memcpy(&word.length, *at, sizeof word.length);
    *at = word.data + word.length;
    return word;
}

static void put_field(struct entry_writer *writer, struct slice kind, struct slice name, struct slice value) {
    put_joined(writer->to, kind, name);
    expiry_entry_put_word(writer->to, value);
    writer->word_count += 2;
}

static void put(struct entry_writer *writer, const char *name, struct slice value) {
    put_field(writer, slice_of(name), SLICE(""), value);
}

static bool afford(struct entry_writer *writer, size_t bytes) {
    writer->value_bytes += bytes;
    return writer->value_bytes <= writer->value_max_bytes;
}

static struct slice value_of(const struct collection_type *type, const struct element *element,
                             char digits[NUMBER_DOUBLE_SIZE]) {
    if (type->has_scores)
        return number_format_double(digits, element->score);
    return type->has_values ? element->value : SLICE("");
}

/* Each gets a name of its own, as client libraries turn an entry into a dictionary. */
static void put_element(void *context, const struct element *element) {
    struct entry_writer *writer = context;
    char digits[NUMBER_DOUBLE_SIZE];
    struct slice value = value_of(writer->type, element, digits);
    if (writer->type->has_values && element->deadline_ms < writer->due_before_ms)
        return;
    if (!afford(writer, ELEMENT_BYTES + element->member.length + value.length))
        return;
    if (writer->type->is_sequence)
        put_field(writer, SLICE("index:"), number_format_integer(digits, (int64_t)writer->position++), element->member);
    else
        put_field(writer, writer->type->has_values ? SLICE("field:") : SLICE("member:"), element->member, value);
}

/* False when it is too large. */
static bool put_plain_value(struct entry_writer *writer, const struct object *object) {
    if (!writer->type) {
        if (afford(writer, string_value(object).length))
            put(writer, "value", string_value(object));
    } else if (writer->type->count(object) <= writer->value_max_bytes / ELEMENT_BYTES) {
        uint64_t cursor = 0;
        do
            cursor = writer->type->walk(object, cursor, WALK_STEP, put_element, writer);
        while (cursor && afford(writer, 0));
    } else {
        return false;
    }
    return afford(writer, 0);
}

static bool put_value(struct entry_writer *writer, struct keyspace *keyspace, const struct object *object) {
    if (object_type(object) == TYPE_STREAM)
        return false;
    if (!object_is_compressed(object))
        return put_plain_value(writer, object);
    /* A packed collection's own bytes are fewer than its elements count for. */
    if (compression_plain_length(object) / 2 > writer->value_max_bytes)
        return false;
    struct object *plain = compression_unpack(keyspace, object);
    bool fits = put_plain_value(writer, plain);
    keyspace_discard(keyspace, plain);
    return fits;
}

static bool put_departed_element(struct entry_writer *writer, const struct element *element) {
    char digits[NUMBER_DOUBLE_SIZE];
    struct slice value = value_of(writer->type, element, digits);
    if (!afford(writer, value.length))
        return false;
    if (writer->type->has_values || writer->type->has_scores)
        put(writer, writer->type->has_values ? "value" : "score", value);
    return true;
}

struct expiry_entry_result expiry_entry_write(struct buffer *to, struct keyspace *keyspace,
                                              const struct departure *departure, size_t value_max_bytes) {
    static const char *const reasons[] = {
        [DEPARTURE_EXPIRED] = "expired", [DEPARTURE_EVICTED] = "evicted", [DEPARTURE_FIELD_EXPIRED] = "field-expired"};
    const struct object *object = departure->object;
    const struct element *element = departure->element;
    int64_t deadline_ms = element ? element->deadline_ms : object_deadline(object);
    int64_t now_ms = timeline_now(keyspace);
    /* A key that EXPIRE has just given a time in the past still has its old deadline. */
    if (departure->reason == DEPARTURE_EXPIRED)
        deadline_ms = MIN(deadline_ms, now_ms);
    struct entry_writer writer = {.to = to,
                                  .type = value_type_of(object)->collection,
                                  .value_max_bytes = value_max_bytes,
                                  .due_before_ms = MIN(deadline_ms, now_ms)};
    char digits[NUMBER_INTEGER_SIZE];
    put(&writer, "key", object_key(object));
    put(&writer, "type", slice_of(value_type_name(object_type(object))));
    put(&writer, "reason", slice_of(reasons[departure->reason]));
    put(&writer, "deadline",
        number_format_integer(digits, deadline_ms == NO_DEADLINE ? -1 : timeline_to_unix(keyspace, deadline_ms)));
    if (element)
        put(&writer, writer.type->has_values ? "field" : "member", element->member);
    size_t bare_length = to->length, bare_count = writer.word_count;
    if (element ? put_departed_element(&writer, element) : put_value(&writer, keyspace, object))
        return (struct expiry_entry_result){writer.word_count, false};
    to->length = bare_length;
    writer.word_count = bare_count;
    put(&writer, "omitted", SLICE("value"));
    return (struct expiry_entry_result){writer.word_count, true};
}
