/* Reads the compact structures that Redis stores whole, as one string, in an image. Nothing in them is trusted. */
#pragma once

#include "base/number.h"

enum packed_format {
    PACKED_NONE,
    PACKED_LISTPACK,
    PACKED_ZIPLIST,
    PACKED_INTSET,
    PACKED_ZIPMAP
};

struct packed_reader {
    enum packed_format format;
    const uint8_t *at, *end; /* without the closing byte */
    uint64_t taken, declared;
    size_t integer_bytes; /* of an intset */
    bool damaged;
};

/* `bytes` points into the structure or at `digits`. */
struct packed_item {
    struct slice bytes;
    char digits[NUMBER_INTEGER_SIZE];
};

void packed_open(struct packed_reader *reader, enum packed_format format, struct slice bytes);
/* False at the end, and on damage. */
bool packed_next(struct packed_reader *reader, struct packed_item *item);
