#include "persistence/rdb/encode.h"

#include <stdio.h>

#include "base/number.h"
#include "keyspace/compression/compression.h"
#include "keyspace/database.h"
#include "keyspace/eviction/use.h"
#include "keyspace/expiry/timeline.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/output.h"
#include "persistence/rdb/stream_encode.h"
#include "types/dictionary/hash_expiry.h"
#include "types/members/members.h"
#include "types/pages.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    PIECE_BYTES = 8 * KIB,
    RAW_PIECE_BYTES = 64 * KIB,
    PIECE_ELEMENTS_MAX = 256,
    RUN_ELEMENTS = 32,
    FREQUENCY_OF_NEW_KEY = 5,
};

static void put_field(struct buffer *to, const char *name, struct slice value) {
    struct rdb_encoder plain = {0};
    put_byte(to, RDB_OPCODE_FIELD);
    put_string(&plain, to, slice_of(name));
    put_string(&plain, to, value);
}

static void put_number_field(struct buffer *to, const char *name, int64_t value) {
    char digits[NUMBER_INTEGER_SIZE];
    put_field(to, name, number_format_integer(digits, value));
}

static void select_db(struct rdb_records *to, uint32_t db) {
    if (LIKELY(to->db == db))
        return;
    to->db = db;
    put_byte(&to->bytes, RDB_OPCODE_SELECT);
    put_length(&to->bytes, db);
}

static unsigned version_for(const struct rdb_encoder *encoder, bool has_field_deadlines, bool has_newer_streams) {
    if (has_newer_streams && !(has_field_deadlines && encoder->dialect == RDB_DIALECT_VALKEY))
        return RDB_VERSION_NEWEST;
    if (!has_field_deadlines)
        return RDB_VERSION_PLAIN;
    return encoder->dialect == RDB_DIALECT_VALKEY ? RDB_VERSION_VALKEY : RDB_VERSION_FIELD_DEADLINES;
}

static void put_magic(const struct rdb_encoder *encoder, struct buffer *to) {
    bool has_field_deadlines = false, has_newer_streams = false;
    for (uint32_t db = 0; db < database_count(encoder->keyspace); db++) {
        struct database_size size = database_size(encoder->keyspace, db);
        has_field_deadlines |= size.hashes_with_deadlines > 0;
        has_newer_streams |= size.newer_streams > 0;
    }
    unsigned version = version_for(encoder, has_field_deadlines, has_newer_streams);
    char magic[RDB_MAGIC_BYTES + 1];
    snprintf(magic, sizeof magic, version == RDB_VERSION_VALKEY ? "VALKEY%03u" : "REDIS%04u", version);
    buffer_append(to, magic, RDB_MAGIC_BYTES);
}

void rdb_encode_header(struct rdb_encoder *encoder, struct rdb_records *to, const struct rdb_header *header) {
    const struct keyspace *keyspace = encoder->keyspace;
    struct buffer *bytes = &to->bytes;
    encoder->dialect = header->dialect;
    encoder->omits_member_ttls = header->omits_member_ttls;
    put_magic(encoder, bytes);
    put_field(bytes, "ebb-ver", SLICE(EBB_VERSION));
    put_number_field(bytes, "redis-bits", 64);
    put_number_field(bytes, "ctime", timeline_to_unix(keyspace, timeline_now(keyspace)) / 1000);
    put_number_field(bytes, "used-mem", (int64_t)memory_used(keyspace_memory(keyspace)));
    if (header->position.id[0]) {
        put_number_field(bytes, "repl-stream-db", header->position.stream_db);
        put_field(bytes, "repl-id", slice_of(header->position.id));
        put_number_field(bytes, "repl-offset", header->position.offset);
    }
    if (encoder->skipped_keys)
        put_number_field(bytes, "ebb-skipped-keys", (int64_t)encoder->skipped_keys);
    put_number_field(bytes, "aof-base", header->is_log_base);
    for (uint32_t db = 0; db < database_count(keyspace); db++) {
        struct database_size size = database_size(keyspace, db);
        if (!size.keys)
            continue;
        select_db(to, db);
        put_byte(bytes, RDB_OPCODE_DB_SIZES);
        put_length(bytes, size.keys);
        put_length(bytes, size.keys_with_deadline);
    }
}

static bool has_field_deadlines(const struct object *object) {
    return object_type(object) == TYPE_HASH && object_has_timed_fields(object) &&
           hash_earliest_deadline(object) != NO_DEADLINE;
}

/* How one type is saved. */
struct saver {
    enum rdb_type plain_type;
    /* For a type with several forms: which one this value takes. */
    enum rdb_type (*choose_type)(const struct rdb_encoder *encoder, const struct object *object);
    uint64_t (*put_piece)(struct rdb_encoder *encoder, struct buffer *to, const struct object *object, uint64_t cursor);
};

static const struct saver savers[TYPE_COUNT];

static enum rdb_type type_of(const struct rdb_encoder *encoder, const struct object *object) {
    const struct saver *saver = &savers[object_type(object)];
    return saver->choose_type ? saver->choose_type(encoder, object) : saver->plain_type;
}

static enum rdb_type choose_hash_type(const struct rdb_encoder *encoder, const struct object *object) {
    if (LIKELY(!has_field_deadlines(object)))
        return RDB_HASH;
    return encoder->dialect == RDB_DIALECT_VALKEY ? RDB_VALKEY_HASH_TIMED : RDB_HASH_TIMED;
}

static enum rdb_type choose_set_type(const struct rdb_encoder *encoder, const struct object *object) {
    bool is_timed = object_has_timed_members(object) && !encoder->omits_member_ttls;
    if (object_type(object) == TYPE_SET)
        return is_timed ? RDB_EBB_SET_TIMED : RDB_SET;
    return is_timed ? RDB_EBB_ZSET_TIMED : RDB_ZSET;
}

/* Never 0 or -1, which readers take for no deadline. */
static int64_t unix_deadline(const struct rdb_encoder *encoder, int64_t deadline_ms) {
    int64_t unix_ms = timeline_to_unix(encoder->keyspace, deadline_ms);
    return MAX(unix_ms, 1);
}

void rdb_encode_key(struct rdb_encoder *encoder, struct rdb_records *to, uint32_t db, const struct object *object) {
    struct buffer *bytes = &to->bytes;
    select_db(to, db);
    if (object_has_deadline(object)) {
        put_byte(bytes, RDB_OPCODE_DEADLINE_MS);
        put_word(bytes, &(int64_t){unix_deadline(encoder, object_deadline(object))});
    }
    int64_t idle_seconds = use_idle_ms(encoder->keyspace, object) / 1000;
    if (idle_seconds) {
        put_byte(bytes, RDB_OPCODE_IDLE);
        put_length(bytes, (uint64_t)idle_seconds);
    }
    unsigned frequency = use_frequency(encoder->keyspace, object);
    if (frequency != FREQUENCY_OF_NEW_KEY) {
        put_byte(bytes, RDB_OPCODE_FREQUENCY);
        put_byte(bytes, frequency);
    }
    put_byte(bytes, type_of(encoder, object));
    put_string(encoder, bytes, object_key(object));
}

struct encoding_walk {
    struct rdb_encoder *encoder;
    struct buffer *to;
    enum rdb_type type;
    int64_t earliest_ms; /* for RDB_HASH_TIMED, whose deadlines count from 1 at this one */
    const struct object *object;
};

static int64_t redis_field_deadline(const struct rdb_encoder *encoder, int64_t deadline_ms) {
    int64_t unix_ms = unix_deadline(encoder, deadline_ms);
    return MIN(unix_ms, RDB_FIELD_DEADLINE_MAX_MS);
}

static void put_member(void *context, const struct element *element) {
    struct encoding_walk *walk = context;
    put_lasting_string(walk->encoder, walk->to, element->member);
    if (walk->type == RDB_ZSET || walk->type == RDB_EBB_ZSET_TIMED)
        put_word(walk->to, &element->score);
    if (UNLIKELY(walk->type >= RDB_EBB_SET_TIMED)) {
        int64_t deadline_ms = members_deadline(walk->object, element->member);
        put_length(walk->to, deadline_ms == NO_DEADLINE ? 0 : (uint64_t)unix_deadline(walk->encoder, deadline_ms));
    }
}

static void put_hash_field(void *context, const struct element *element) {
    struct encoding_walk *walk = context;
    bool is_timed = element->deadline_ms != NO_DEADLINE;
    if (walk->type == RDB_HASH_TIMED) {
        int64_t unix_ms = redis_field_deadline(walk->encoder, element->deadline_ms);
        put_length(walk->to, is_timed ? (uint64_t)MAX(unix_ms - walk->earliest_ms, 0) + 1 : 0);
    }
    put_lasting_string(walk->encoder, walk->to, element->member);
    put_lasting_string(walk->encoder, walk->to, element->value);
    if (walk->type == RDB_VALKEY_HASH_TIMED)
        put_word(walk->to, &(int64_t){is_timed ? unix_deadline(walk->encoder, element->deadline_ms) : -1});
}

static size_t elements_per_piece(const struct object *object) {
    if (!object_is_external(object))
        return PIECE_ELEMENTS_MAX;
    const struct pages *pages = object_external(object);
    size_t element_bytes = pages_content_bytes(pages) / MAX(pages->count, 1) + 1;
    return MIN(PIECE_BYTES / element_bytes + 1, PIECE_ELEMENTS_MAX);
}

static uint64_t put_string_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object,
                                 uint64_t offset) {
    struct slice value = string_value(object);
    if (LIKELY(value.length <= COMPRESS_MAX_BYTES)) {
        put_string(encoder, to, value);
        return 0;
    }
    if (!offset)
        put_length(to, value.length);
    size_t size = MIN(value.length - offset, RAW_PIECE_BYTES);
    buffer_append(to, value.data + offset, size);
    return (offset + size) % value.length;
}

static uint64_t put_collection_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object,
                                     uint64_t cursor) {
    const struct collection_type *collection = collection_type_of(object);
    struct encoding_walk walk = {encoder, to, type_of(encoder, object), 0, object};
    if (walk.type == RDB_HASH_TIMED)
        walk.earliest_ms = redis_field_deadline(encoder, hash_earliest_deadline(object));
    if (!cursor) {
        if (walk.type == RDB_HASH_TIMED)
            put_word(to, &walk.earliest_ms);
        put_length(to, collection->count(object));
    }
    element_visitor *put = collection->has_values ? put_hash_field : put_member;
    size_t count = elements_per_piece(object), end = to->length + PIECE_BYTES;
    if (object_type(object) != TYPE_LIST && object_type(object) != TYPE_ZSET)
        return collection->walk(object, cursor, count, put, &walk);
    /* Where elements have an order, long ones may come in a run, however short the mean is. */
    do
        cursor = collection->walk(object, cursor, MIN(count, RUN_ELEMENTS), put, &walk);
    while (cursor && to->length < end);
    return cursor;
}

static const struct saver savers[TYPE_COUNT] = {
    [TYPE_STRING] = {RDB_STRING, NULL, put_string_piece},
    [TYPE_LIST] = {RDB_LIST, NULL, put_collection_piece},
    [TYPE_SET] = {RDB_SET, choose_set_type, put_collection_piece},
    [TYPE_ZSET] = {RDB_ZSET, choose_set_type, put_collection_piece},
    [TYPE_HASH] = {RDB_HASH, choose_hash_type, put_collection_piece},
    [TYPE_STREAM] = {RDB_STREAM_2, rdb_stream_type, rdb_stream_put_piece},
};

static uint64_t put_compressed_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object,
                                     uint64_t cursor) {
    if (!object_is_external(object)) {
        struct object *plain = compression_unpack(encoder->keyspace, object);
        rdb_encode_value(encoder, to, plain);
        value_release(keyspace_memory(encoder->keyspace), plain);
        return 0;
    }
    if (!cursor)
        put_length(to, compression_plain_length(object));
    struct slice piece;
    cursor = compression_read_piece(encoder->keyspace, object, cursor, &piece);
    buffer_append(to, piece.data, piece.length);
    return cursor;
}

uint64_t rdb_encode_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object,
                          uint64_t cursor) {
    if (UNLIKELY(object_is_compressed(object)))
        return put_compressed_piece(encoder, to, object, cursor);
    return savers[object_type(object)].put_piece(encoder, to, object, cursor);
}

void rdb_encode_value(struct rdb_encoder *encoder, struct buffer *to, const struct object *object) {
    uint64_t cursor = 0;
    do
        cursor = rdb_encode_piece(encoder, to, object, cursor);
    while (cursor);
}

void rdb_encode_end(struct buffer *to, uint64_t checksum) {
    put_byte(to, RDB_OPCODE_END);
    put_word(to, &(uint64_t){rdb_checksum(checksum, buffer_slice(to))});
}

unsigned rdb_payload_type(const struct rdb_encoder *encoder, const struct object *object) {
    return type_of(encoder, object);
}

uint16_t rdb_payload_version(const struct rdb_encoder *encoder, const struct object *object) {
    return (uint16_t)version_for(encoder, has_field_deadlines(object), object_is_newer_stream(object));
}

void rdb_encode_payload(struct rdb_encoder *encoder, struct buffer *to, const struct object *object) {
    put_byte(to, type_of(encoder, object));
    rdb_encode_value(encoder, to, object);
    buffer_append(to, &(uint16_t){rdb_payload_version(encoder, object)}, 2);
    put_word(to, &(uint64_t){rdb_checksum(0, buffer_slice(to))});
}
