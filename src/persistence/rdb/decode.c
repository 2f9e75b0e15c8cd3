#include "persistence/rdb/decode.h"

#include <math.h>

#include "keyspace/expiry/timeline.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/packed.h"
#include "persistence/rdb/stream_decode.h"
#include "types/collection.h"
#include "types/members/members.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    OVERHEAD_BYTES = 24, /* about what a key or an element takes beyond its bytes */
    BATCH_BYTES = 16 * KIB,
    STEP_BYTES = 4 * KIB,
    NODE_PLAIN = 1,
    NODE_PACKED = 2,
    SCORE_NAN = 253,
    SCORE_INFINITY,
    SCORE_MINUS_INFINITY,
};

/* Elements on their way into a collection, which takes many at once much faster than one by one. */
struct batch {
    size_t count, length;
    struct element elements[COLLECTION_BATCH_MAX];
    char bytes[BATCH_BYTES];
};

/* A collection being read. */
struct build {
    struct rdb_decoder *decoder;
    struct rdb_input *input;
    const struct encoding *encoding;
    const struct collection_type *type;
    struct object **object;
    struct batch *batch;
    int64_t earliest_ms;
};

struct encoding {
    enum object_type type;
    /* Reads one of a counted run of elements or nodes. Without it the value is one packed string. */
    void (*read_item)(struct build *build);
    enum packed_format format;
    bool is_timed, has_earliest, has_member_ttls;
    bool has_tail; /* one more item follows the counted ones */
};

static void add_all(struct build *build, const struct element *elements, size_t count) {
    if (count && !build->input->failed && !build->type->add_all(build->input->memory, build->object, elements, count))
        rdb_input_fail(build->input, "a member comes twice");
    for (size_t i = 0; UNLIKELY(build->encoding->has_member_ttls) && i < count && !build->input->failed; i++)
        members_set_deadline(build->input->memory, build->object, elements[i].member, elements[i].deadline_ms);
}

static void empty_batch(struct build *build) {
    add_all(build, build->batch->elements, build->batch->count);
    build->batch->count = build->batch->length = 0;
}

static inline struct slice keep(struct batch *batch, struct slice bytes) {
    char *copy = batch->bytes + batch->length;
    if (bytes.length)
        memcpy(copy, bytes.data, bytes.length);
    batch->length += bytes.length;
    return (struct slice){copy, bytes.length};
}

static inline void gather(struct build *build, const struct element *element, size_t size) {
    struct batch *batch = build->batch;
    if (UNLIKELY(batch->count == COLLECTION_BATCH_MAX || batch->length + size > BATCH_BYTES))
        empty_batch(build);
    if (UNLIKELY(size > BATCH_BYTES))
        add_all(build, element, 1);
    else
        batch->elements[batch->count++] = (struct element){keep(batch, element->member), keep(batch, element->value),
                                                           element->deadline_ms, element->score};
}

static inline void add(struct build *build, const struct element *element) {
    size_t size = element->member.length + element->value.length;
    struct rdb_input *input = build->input;
    if (UNLIKELY(element->deadline_ms < build->decoder->due_before_ms))
        build->decoder->due_fields++;
    else if (UNLIKELY(isnan(element->score)))
        rdb_input_fail(input, "a score is not a number");
    else if (!input->failed && rdb_input_afford(input, size + OVERHEAD_BYTES))
        gather(build, element, size);
}

static struct element element_of(struct slice member) {
    return (struct element){.member = member, .value = SLICE(""), .deadline_ms = NO_DEADLINE};
}

static int64_t field_deadline(struct build *build, int64_t unix_ms, int64_t none) {
    if (unix_ms == none)
        return NO_DEADLINE;
    if (unix_ms < 0)
        rdb_input_fail(build->input, "a field's deadline is out of range");
    return timeline_from_unix(build->decoder->keyspace, MIN(unix_ms, NO_DEADLINE - 1));
}

static double parse_score(struct slice text) {
    double score;
    return number_parse_double(text, &score) ? score : NAN;
}

static void read_member(struct build *build) {
    struct element element = element_of(rdb_read_string(build->input, &build->decoder->member));
    add(build, &element);
}

static struct element read_kept_member(struct build *build) {
    return element_of(rdb_read_kept_string(build->input, &build->decoder->member));
}

static void read_scored(struct build *build) {
    struct element element = read_kept_member(build);
    memcpy(&element.score, rdb_read_bytes(build->input, sizeof element.score), sizeof element.score);
    add(build, &element);
}

static void read_timed_member(struct build *build) {
    struct element element = read_kept_member(build);
    if (build->type->has_scores)
        memcpy(&element.score, rdb_read_bytes(build->input, sizeof element.score), sizeof element.score);
    element.deadline_ms = field_deadline(build, (int64_t)rdb_read_length(build->input), 0);
    add(build, &element);
}

static void read_scored_in_text(struct build *build) {
    struct element element = read_kept_member(build);
    unsigned length = rdb_read_byte(build->input);
    if (length < SCORE_NAN)
        element.score = parse_score((struct slice){(const char *)rdb_read_bytes(build->input, length), length});
    else
        element.score = length == SCORE_NAN ? NAN : length == SCORE_INFINITY ? INFINITY : -INFINITY;
    add(build, &element);
}

/* In Redis's timed hash the deadline comes first: 0 for none, and otherwise counted from 1 at the earliest. */
static void read_field(struct build *build) {
    uint64_t unix_ms = build->encoding->is_timed ? rdb_read_length(build->input) : 0;
    if (unix_ms && build->encoding->has_earliest)
        unix_ms += (uint64_t)build->earliest_ms - 1;
    struct element element = read_kept_member(build);
    element.value = rdb_read_string(build->input, &build->decoder->value);
    element.deadline_ms = field_deadline(build, (int64_t)unix_ms, 0);
    add(build, &element);
}

static void read_valkey_field(struct build *build) {
    struct element element = read_kept_member(build);
    element.value = rdb_read_kept_string(build->input, &build->decoder->value);
    element.deadline_ms = field_deadline(build, rdb_read_signed(build->input, 8), -1);
    add(build, &element);
}

/* Reads what follows a member in a packed structure. */
static bool complete_element(struct build *build, struct packed_reader *reader, struct packed_item *value,
                             struct element *element) {
    if (!build->type->has_scores && !build->type->has_values)
        return true;
    if (!packed_next(reader, value))
        return false;
    if (build->type->has_scores)
        element->score = parse_score(value->bytes);
    else
        element->value = value->bytes;
    if (!build->encoding->is_timed)
        return true;
    struct packed_item deadline;
    int64_t unix_ms;
    if (!packed_next(reader, &deadline) || !number_parse_integer(deadline.bytes, &unix_ms))
        return false;
    element->deadline_ms = field_deadline(build, unix_ms, 0);
    return true;
}

static void read_packed(struct build *build) {
    struct slice bytes = rdb_read_string(build->input, &build->decoder->member);
    if (!bytes.length && build->input->refused_bytes)
        return;
    struct packed_reader reader;
    struct packed_item member, value;
    packed_open(&reader, build->encoding->format, bytes);
    while (!build->input->failed && packed_next(&reader, &member)) {
        struct element element = element_of(member.bytes);
        if (complete_element(build, &reader, &value, &element))
            add(build, &element);
        else
            reader.damaged = true;
    }
    if (reader.damaged)
        rdb_input_fail(build->input, "a packed collection is damaged");
}

static void read_node(struct build *build) {
    uint64_t container = rdb_read_length(build->input);
    if (container == NODE_PLAIN)
        read_member(build);
    else if (container == NODE_PACKED)
        read_packed(build);
    else
        rdb_input_fail(build->input, "a list has a node of an unknown kind");
}

static void read_stream_part(struct build *build) {
    const struct rdb_partial *partial = &build->decoder->partial;
    if (partial->items_left > 1)
        rdb_stream_read_node(build->input, build->object);
    else
        rdb_stream_read_tail(build->input, partial->type, build->object);
}

/* NULL for a string, too. */
static const struct encoding *collection_encoding(const struct rdb_decoder *decoder, unsigned type) {
    static const struct encoding valkey_timed = {.type = TYPE_HASH, .read_item = read_valkey_field};
    static const struct encoding encodings[] = {
        [RDB_LIST] = {TYPE_LIST, .read_item = read_member},
        [RDB_LIST_ZIPLIST] = {TYPE_LIST, .format = PACKED_ZIPLIST},
        [RDB_LIST_ZIPLISTS] = {TYPE_LIST, read_packed, .format = PACKED_ZIPLIST},
        [RDB_LIST_NODES] = {TYPE_LIST, read_node, .format = PACKED_LISTPACK},
        [RDB_SET] = {TYPE_SET, .read_item = read_member},
        [RDB_SET_INTSET] = {TYPE_SET, .format = PACKED_INTSET},
        [RDB_SET_LISTPACK] = {TYPE_SET, .format = PACKED_LISTPACK},
        [RDB_ZSET] = {TYPE_ZSET, .read_item = read_scored},
        [RDB_ZSET_TEXT] = {TYPE_ZSET, .read_item = read_scored_in_text},
        [RDB_ZSET_ZIPLIST] = {TYPE_ZSET, .format = PACKED_ZIPLIST},
        [RDB_ZSET_LISTPACK] = {TYPE_ZSET, .format = PACKED_LISTPACK},
        [RDB_HASH] = {TYPE_HASH, .read_item = read_field},
        [RDB_HASH_ZIPMAP] = {TYPE_HASH, .format = PACKED_ZIPMAP},
        [RDB_HASH_ZIPLIST] = {TYPE_HASH, .format = PACKED_ZIPLIST},
        [RDB_HASH_LISTPACK] = {TYPE_HASH, .format = PACKED_LISTPACK},
        [RDB_HASH_TIMED_DRAFT] = {TYPE_HASH, read_field, .is_timed = true},
        [RDB_HASH_TIMED] = {TYPE_HASH, read_field, .is_timed = true, .has_earliest = true},
        [RDB_HASH_TIMED_LISTPACK_DRAFT] = {TYPE_HASH, .format = PACKED_LISTPACK, .is_timed = true},
        [RDB_HASH_TIMED_LISTPACK] = {TYPE_HASH, .format = PACKED_LISTPACK, .is_timed = true, .has_earliest = true},
        [RDB_STREAM_1] = {TYPE_STREAM, read_stream_part, .has_tail = true},
        [RDB_STREAM_2] = {TYPE_STREAM, read_stream_part, .has_tail = true},
        [RDB_STREAM_3] = {TYPE_STREAM, read_stream_part, .has_tail = true},
        [RDB_STREAM_4] = {TYPE_STREAM, read_stream_part, .has_tail = true},
        [RDB_STREAM_5] = {TYPE_STREAM, read_stream_part, .has_tail = true},
    };
    static const struct encoding timed_members[] = {{TYPE_SET, read_timed_member, .has_member_ttls = true},
                                                    {TYPE_ZSET, read_timed_member, .has_member_ttls = true}};
    if (type == RDB_EBB_SET_TIMED || type == RDB_EBB_ZSET_TIMED)
        return &timed_members[type - RDB_EBB_SET_TIMED];
    if (decoder->is_valkey && type >= RDB_VALKEY_HASH_TIMED && type != RDB_STREAM_5)
        return type == RDB_VALKEY_HASH_TIMED ? &valkey_timed : NULL;
    return type < COUNT_OF(encodings) && encodings[type].type != TYPE_STRING ? &encodings[type] : NULL;
}

bool rdb_can_decode(const struct rdb_decoder *decoder, unsigned type) {
    return type == RDB_STRING || collection_encoding(decoder, type);
}

static struct object *decode_string(struct rdb_decoder *decoder, struct slice key, int64_t deadline_ms) {
    struct rdb_input *input = &decoder->input;
    struct slice value = rdb_read_string(input, &decoder->value);
    size_t copied_bytes = key.length + (decoder->value.blob ? 0 : value.length);
    if (input->failed || !rdb_input_afford(input, copied_bytes + OVERHEAD_BYTES))
        return NULL;
    return string_create(input->memory, key, value, deadline_ms);
}

static void begin_collection(struct rdb_decoder *decoder, unsigned type, struct slice key, int64_t deadline_ms) {
    struct rdb_input *input = &decoder->input;
    const struct encoding *encoding = collection_encoding(decoder, type);
    rdb_input_afford(input, key.length + OVERHEAD_BYTES);
    decoder->partial.type = type;
    decoder->partial.object = object_create(input->memory, encoding->type, key, 0, deadline_ms);
    loose_object_hold(decoder->keyspace, &decoder->partial.hold, &decoder->partial.object);
    decoder->partial.earliest_ms = encoding->has_earliest ? rdb_read_signed(input, 8) : 0;
    decoder->partial.items_left = encoding->read_item ? rdb_read_count(input) + encoding->has_tail : 1;
}

/* Reads items until the input has reached this offset. */
static bool continue_collection(struct rdb_decoder *decoder, uint64_t end_offset) {
    struct rdb_input *input = &decoder->input;
    struct rdb_partial *partial = &decoder->partial;
    const struct encoding *encoding = collection_encoding(decoder, partial->type);
    struct batch batch;
    batch.count = batch.length = 0;
    struct build build = {decoder,
                          input,
                          encoding,
                          value_type_of(partial->object)->collection,
                          &partial->object,
                          &batch,
                          partial->earliest_ms};
    for (; partial->items_left && !input->failed && (end_offset == UINT64_MAX || rdb_input_offset(input) < end_offset);
         partial->items_left--)
        (encoding->read_item ? encoding->read_item : read_packed)(&build);
    empty_batch(&build);
    return partial->items_left && !input->failed;
}

struct object *rdb_decode_end(struct rdb_decoder *decoder) {
    struct rdb_input *input = &decoder->input;
    struct object *object = decoder->partial.object;
    decoder->partial.object = NULL;
    loose_object_release(&decoder->partial.hold);
    if (!input->failed && !input->refused_bytes && !decoder->partial.items_left && !value_is_empty(object))
        return object;
    if (input->refused_bytes)
        input->refused_bytes += value_bytes(input->memory, object);
    keyspace_discard(decoder->keyspace, object);
    return NULL;
}

bool rdb_decode_begin(struct rdb_decoder *decoder, unsigned type, struct slice key) {
    if (!collection_encoding(decoder, type))
        return false;
    begin_collection(decoder, type, key, NO_DEADLINE);
    return true;
}

bool rdb_decode_some(struct rdb_decoder *decoder) {
    return continue_collection(decoder, rdb_input_offset(&decoder->input) + STEP_BYTES);
}

struct object *rdb_decode(struct rdb_decoder *decoder, unsigned type, struct slice key, int64_t deadline_ms) {
    if (type == RDB_STRING)
        return decode_string(decoder, key, deadline_ms);
    begin_collection(decoder, type, key, deadline_ms);
    continue_collection(decoder, UINT64_MAX);
    return rdb_decode_end(decoder);
}

void rdb_decoder_close(struct rdb_decoder *decoder) {
    if (decoder->partial.object) {
        decoder->input.failed = true;
        rdb_decode_end(decoder);
    }
    rdb_string_free(&decoder->input, &decoder->member);
    rdb_string_free(&decoder->input, &decoder->value);
    rdb_input_close(&decoder->input);
}

bool rdb_version_is_known(unsigned version) {
    return (version >= 1 && version <= RDB_VERSION_NEWEST) || version == RDB_VERSION_VALKEY;
}

bool rdb_payload_open(struct slice payload, bool verify, struct slice *body, unsigned *version) {
    if (payload.length < 2 + RDB_CHECKSUM_BYTES)
        return false;
    struct slice summed = {payload.data, payload.length - RDB_CHECKSUM_BYTES};
    *body = (struct slice){payload.data, summed.length - 2};
    *version = (unsigned)rdb_unsigned_at(payload.data + body->length, 2);
    return !verify || rdb_checksum(0, summed) == rdb_unsigned_at(payload.data + summed.length, RDB_CHECKSUM_BYTES);
}

struct object *rdb_decode_payload(struct rdb_decoder *decoder, struct slice key, int64_t deadline_ms) {
    unsigned type = rdb_read_byte(&decoder->input);
    if (rdb_can_decode(decoder, type))
        return rdb_decode(decoder, type, key, deadline_ms);
    rdb_input_fail(&decoder->input, "the type %u is not one of Ebb's", type);
    return NULL;
}
