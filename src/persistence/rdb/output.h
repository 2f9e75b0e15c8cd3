/* The lengths and strings of an RDB image or payload, appended to a buffer. */
#pragma once

#include <endian.h>

#include "keyspace/keyspace.h"
#include "memory/buffer.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/rdb.h"

enum {
    LENGTH_MAX_BYTES = 9,
    INT32_MAX_DIGITS = 11,
    COMPRESS_MIN_BYTES = 21,
    /* The compressed length comes first, so a string is compressed in one go: this bounds the pause. */
    COMPRESS_MAX_BYTES = 64 * KIB,
};

struct rdb_encoder {
    const struct keyspace *keyspace;
    enum rdb_dialect dialect;
    bool compress, omits_member_ttls;
    unsigned failures, to_skip; /* after strings that did not shrink, the next few are not tried */
    struct buffer *gaps;        /* of struct rdb_gap; while set, put_lasting_string leaves long strings out */
    uint64_t skipped_keys;      /* noted in the header, unless it is 0 */
};

/* Bytes that belong at an offset of the encoder's output, and were left where they lie. */
struct rdb_gap {
    size_t offset;
    struct slice bytes;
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

/* Both return false, having written nothing, for a string that does not suit them. */
bool put_as_integer(struct buffer *to, struct slice text);
bool put_compressed(struct rdb_encoder *encoder, struct buffer *to, struct slice bytes);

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

/* For bytes that lie in the value. A long run of them has a block of its own, which stays as long as a view does. */
static inline void put_lasting_string(struct rdb_encoder *encoder, struct buffer *to, struct slice bytes) {
    if (LIKELY(bytes.length <= COMPRESS_MAX_BYTES) || !encoder->gaps) {
        put_string(encoder, to, bytes);
        return;
    }
    put_length(to, bytes.length);
    buffer_append(encoder->gaps, &(struct rdb_gap){to->length, bytes}, sizeof(struct rdb_gap));
}
