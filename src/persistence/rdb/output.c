#include "persistence/rdb/output.h"

#include <lzf.h>

#include "base/number.h"

enum {
    FAILURES_BEFORE_SKIPPING = 8,
    SKIPS_MAX = 32,
};

bool put_as_integer(struct buffer *to, struct slice text) {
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

bool put_compressed(struct rdb_encoder *encoder, struct buffer *to, struct slice bytes) {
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
