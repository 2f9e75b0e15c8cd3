#include "persistence/rdb/encode.h"

#include <endian.h>
#include <lzf.h>
#include <stdio.h>

#include "base/number.h"
#include "keyspace/database.h"
#include "keyspace/eviction/use.h"
#include "keyspace/expiry/timeline.h"
#include "persistence/rdb/format.h"
#include "types/dictionary/hash_expiry.h"
#include "types/pages.h"
#include "types/string/string_value.h"

enum {
    LENGTH_MAX_BYTES = 9,
    INT32_MAX_DIGITS = 11,
    COMPRESS_MIN_BYTES = 21,
    /* The compressed length comes first, so a string is compressed in one go: this bounds the pause. */
    COMPRESS_MAX_BYTES = 64 * KIB,
    FAILURES_BEFORE_SKIPPING = 8,
    SKIPS_MAX = 32,
    PIECE_BYTES = 8 * KIB,
    RAW_PIECE_BYTES = 64 * KIB,
    PIECE_ELEMENTS_MAX = 256,
    FREQUENCY_OF_NEW_KEY = 5,
};

/* Room for `size` bytes after the end. Hand the end of what was written to `settle`. */
static inline uint8_t *reserve(struct buffer *to, size_t size) {
    if (UNLIKELY(to->capacity - to->length < size)) {
        buffer_extend(to, size);
        to->length -= size;
    }
    return (uint8_t *)to->data + to->length;
}

static inline void settle(struct buffer *to, const uint8_t *end) {
    to->length = (size_t)(end - (uint8_t *)to->data);
}

static inline uint8_t *write_length(uint8_t *at, uint64_t length) {
    if (length < 1 << 6) {
        *at++ = (uint8_t)length;
    } else if (length < 1 << 14) {
        *at++ = (uint8_t)(RDB_LENGTH_14 | length >> 8);
        *at++ = (uint8_t)length;
    } else if (length <= UINT32_MAX) {
        *at++ = RDB_LENGTH_32;
        at = mempcpy(at, &(uint32_t){htobe32((uint32_t)length)}, 4);
    } else {
        *at++ = RDB_LENGTH_64;
        at = mempcpy(at, &(uint64_t){htobe64(length)}, 8);
    }
    return at;
}

static inline void put_byte(struct buffer *to, unsigned byte) {
    *reserve(to, 1) = (uint8_t)byte;
    to->length++;
}

static inline void put_word(struct buffer *to, const void *eight_bytes) {
    settle(to, mempcpy(reserve(to, 8), eight_bytes, 8));
}

static inline void put_length(struct buffer *to, uint64_t length) {
    settle(to, write_length(reserve(to, LENGTH_MAX_BYTES), length));
}

static bool put_as_integer(struct buffer *to, struct slice text) {
    int64_t value;
    if (!number_parse_integer(text, &value) || value != (int32_t)value)
        return false;
    unsigned width = value == (int8_t)value ? 0 : value == (int16_t)value ? 1 : 2;
    uint8_t *at = reserve(to, 1 + sizeof value);
    *at++ = (uint8_t)(RDB_STRING_INT8 + width);
    memcpy(at, &value, sizeof value);
    settle(to, at + (1 << width));
    return true;
}

static bool put_compressed(struct rdb_encoder *encoder, struct buffer *to, struct slice bytes) {
    if (encoder->to_skip) {
        encoder->to_skip--;
        return false;
    }
    size_t head_bytes = 1 + 2 * LENGTH_MAX_BYTES;
    uint8_t *at = reserve(to, head_bytes + bytes.length), *packed = at + head_bytes;
    size_t size = lzf_compress(bytes.data, (unsigned)bytes.length, packed, (unsigned)bytes.length - 4);
    if (!size) {
        encoder->failures = MIN(encoder->failures + 1, FAILURES_BEFORE_SKIPPING + SKIPS_MAX);
        encoder->to_skip = MAX(encoder->failures, FAILURES_BEFORE_SKIPPING) - FAILURES_BEFORE_SKIPPING;
        return false;
    }
    encoder->failures = 0;
    *at++ = RDB_STRING_LZF;
    at = write_length(write_length(at, size), bytes.length);
    memmove(at, packed, size);
    settle(to, at + size);
    return true;
}

static inline void put_string(struct rdb_encoder *encoder, struct buffer *to, struct slice bytes) {
    if (bytes.length < COMPRESS_MIN_BYTES) {
        if (bytes.length && bytes.length <= INT32_MAX_DIGITS && bytes.data[0] <= '9' && put_as_integer(to, bytes))
            return;
    } else if (encoder->compress && bytes.length <= COMPRESS_MAX_BYTES && put_compressed(encoder, to, bytes)) {
        return;
    }
    uint8_t *at = write_length(reserve(to, LENGTH_MAX_BYTES + bytes.length), bytes.length);
    settle(to, mempcpy(at, bytes.data, bytes.length));
}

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

static unsigned version_for(const struct rdb_encoder *encoder, bool has_field_deadlines) {
    if (!has_field_deadlines)
        return RDB_VERSION_PLAIN;
    return encoder->dialect == RDB_DIALECT_VALKEY ? RDB_VERSION_VALKEY : RDB_VERSION_FIELD_DEADLINES;
}

static void put_magic(const struct rdb_encoder *encoder, struct buffer *to) {
    bool has_field_deadlines = false;
    for (uint32_t db = 0; db < database_count(encoder->keyspace); db++)
        has_field_deadlines |= database_size(encoder->keyspace, db).hashes_with_deadlines > 0;
    unsigned version = version_for(encoder, has_field_deadlines);
    char magic[RDB_MAGIC_BYTES + 1];
    snprintf(magic, sizeof magic, version == RDB_VERSION_VALKEY ? "VALKEY%03u" : "REDIS%04u", version);
    buffer_append(to, magic, RDB_MAGIC_BYTES);
}

void rdb_encode_header(struct rdb_encoder *encoder, struct rdb_records *to, const struct rdb_header *header) {
    const struct keyspace *keyspace = encoder->keyspace;
    struct buffer *bytes = &to->bytes;
    encoder->dialect = header->dialect;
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
    return object_has_timed_fields(object) && hash_earliest_deadline(object) != NO_DEADLINE;
}

static enum rdb_type type_of(const struct rdb_encoder *encoder, const struct object *object) {
    static const enum rdb_type plain[TYPE_COUNT] = {[TYPE_STRING] = RDB_STRING,
                                                    [TYPE_LIST] = RDB_LIST,
                                                    [TYPE_SET] = RDB_SET,
                                                    [TYPE_ZSET] = RDB_ZSET,
                                                    [TYPE_HASH] = RDB_HASH};
    if (LIKELY(!has_field_deadlines(object)))
        return plain[object_type(object)];
    return encoder->dialect == RDB_DIALECT_VALKEY ? RDB_VALKEY_HASH_TIMED : RDB_HASH_TIMED;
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
};

static int64_t redis_field_deadline(const struct rdb_encoder *encoder, int64_t deadline_ms) {
    int64_t unix_ms = unix_deadline(encoder, deadline_ms);
    return MIN(unix_ms, RDB_FIELD_DEADLINE_MAX_MS);
}

static void put_member(void *context, const struct element *element) {
    struct encoding_walk *walk = context;
    put_string(walk->encoder, walk->to, element->member);
    if (walk->type == RDB_ZSET)
        put_word(walk->to, &element->score);
}

static void put_hash_field(void *context, const struct element *element) {
    struct encoding_walk *walk = context;
    bool is_timed = element->deadline_ms != NO_DEADLINE;
    if (walk->type == RDB_HASH_TIMED) {
        int64_t unix_ms = redis_field_deadline(walk->encoder, element->deadline_ms);
        put_length(walk->to, is_timed ? (uint64_t)MAX(unix_ms - walk->earliest_ms, 0) + 1 : 0);
    }
    put_string(walk->encoder, walk->to, element->member);
    put_string(walk->encoder, walk->to, element->value);
    if (walk->type == RDB_VALKEY_HASH_TIMED)
        put_word(walk->to, &(int64_t){is_timed ? unix_deadline(walk->encoder, element->deadline_ms) : -1});
}

static size_t elements_per_piece(const struct object *object) {
    if (!object_is_external(object))
        return PIECE_ELEMENTS_MAX;
    const struct pages *pages = object_external(object);
    size_t element_bytes = pages_bytes(pages) / MAX(pages->count, 1) + 1;
    return MIN(PIECE_BYTES / element_bytes + 1, PIECE_ELEMENTS_MAX);
}

static uint64_t put_string_piece(struct rdb_encoder *encoder, struct buffer *to, struct slice value, uint64_t offset) {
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

uint64_t rdb_encode_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object,
                          uint64_t cursor) {
    if (object_type(object) == TYPE_STRING)
        return put_string_piece(encoder, to, string_value(object), cursor);
    const struct collection_type *collection = collection_type_of(object);
    struct encoding_walk walk = {encoder, to, type_of(encoder, object), 0};
    if (walk.type == RDB_HASH_TIMED)
        walk.earliest_ms = redis_field_deadline(encoder, hash_earliest_deadline(object));
    if (!cursor) {
        if (walk.type == RDB_HASH_TIMED)
            put_word(to, &walk.earliest_ms);
        put_length(to, collection->count(object));
    }
    element_visitor *put = object_type(object) == TYPE_HASH ? put_hash_field : put_member;
    return collection->walk(object, cursor, elements_per_piece(object), put, &walk);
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

void rdb_encode_payload(struct rdb_encoder *encoder, struct buffer *to, const struct object *object) {
    put_byte(to, type_of(encoder, object));
    rdb_encode_value(encoder, to, object);
    buffer_append(to, &(uint16_t){(uint16_t)version_for(encoder, has_field_deadlines(object))}, 2);
    put_word(to, &(uint64_t){rdb_checksum(0, buffer_slice(to))});
}
