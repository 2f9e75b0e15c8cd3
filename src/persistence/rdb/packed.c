/*
 *   listpack  | size 4 | count 2 | (encoding, data, that much's length backwards)... | 0xff |
 *   ziplist   | size 4 | tail 4 | count 2 | (previous length 1 or 5, encoding, data)... | 0xff |
 *   zipmap    | pairs 1 | (length, field, length, spare 1, value, spare bytes)... | 0xff |
 *   intset    | width 4 | count 4 | integers |
 */
#include "persistence/rdb/packed.h"

#include <endian.h>

#include "base/varint.h"
#include "persistence/rdb/format.h"

#define UNDECLARED UINT64_MAX

enum {
    CLOSING_BYTE = 0xff,
    LONG_LENGTH = 0xfe
};

static const uint8_t *take(struct packed_reader *reader, size_t size) {
    if (UNLIKELY(size > (size_t)(reader->end - reader->at))) {
        reader->damaged = true;
        return NULL;
    }
    reader->at += size;
    return reader->at - size;
}

static inline uint64_t take_unsigned(struct packed_reader *reader, size_t size) {
    const uint8_t *bytes = take(reader, size);
    return bytes ? rdb_unsigned_at(bytes, size) : 0;
}

static void take_string(struct packed_reader *reader, size_t length, struct packed_item *item) {
    item->bytes = (struct slice){(const char *)take(reader, length), length};
}

static void give_integer(int64_t value, struct packed_item *item) {
    item->bytes = number_format_integer(item->digits, value);
}

static void take_integer(struct packed_reader *reader, size_t size, struct packed_item *item) {
    const uint8_t *bytes = take(reader, size);
    give_integer(bytes ? rdb_signed_at(bytes, size) : 0, item);
}

static void open_intset(struct packed_reader *reader) {
    size_t width = reader->integer_bytes = take_unsigned(reader, 4);
    reader->declared = take_unsigned(reader, 4);
    reader->damaged |= width != 2 && width != 4 && width != 8;
}

void packed_open(struct packed_reader *reader, enum packed_format format, struct slice bytes) {
    const uint8_t *start = (const uint8_t *)bytes.data;
    *reader = (struct packed_reader){.format = format, .at = start, .end = start + bytes.length};
    if (format == PACKED_INTSET) {
        open_intset(reader);
    } else if (!bytes.length || *--reader->end != CLOSING_BYTE) {
        reader->damaged = true;
    } else if (format == PACKED_ZIPMAP) {
        uint64_t pairs = take_unsigned(reader, 1);
        reader->declared = pairs < LONG_LENGTH ? 2 * pairs : UNDECLARED;
    } else {
        if (take_unsigned(reader, 4) != bytes.length)
            reader->damaged = true;
        take(reader, format == PACKED_ZIPLIST ? 4 : 0);
        uint64_t count = take_unsigned(reader, 2);
        reader->declared = count < UINT16_MAX ? count : UNDECLARED;
    }
}

/* Redis gives an entry of exactly 2^14 - 1, 2^21 - 1 or 2^28 - 1 bytes a longer back length than it needs, and Valkey
   does not. The longer form starts with a zero. */
static void skip_back_length(struct packed_reader *reader, size_t entry_bytes) {
    bool is_padded = entry_bytes > 127 && reader->at < reader->end && *reader->at == 0;
    take(reader, varint_size(entry_bytes) + is_padded);
}

static void next_of_listpack(struct packed_reader *reader, struct packed_item *item) {
    const uint8_t *start = reader->at;
    unsigned first = *reader->at++;
    if (first < 0x80) {
        give_integer(first, item);
    } else if (first < 0xc0) {
        take_string(reader, first & 0x3f, item);
    } else if (first < 0xe0) {
        int64_t value = (int64_t)((first & 0x1f) << 8 | take_unsigned(reader, 1));
        give_integer(value < 1 << 12 ? value : value - (1 << 13), item);
    } else if (first < 0xf0) {
        take_string(reader, (first & 0x0f) << 8 | take_unsigned(reader, 1), item);
    } else if (first == 0xf0) {
        take_string(reader, take_unsigned(reader, 4), item);
    } else if (first <= 0xf4) {
        take_integer(reader, first == 0xf4 ? 8 : first - 0xf1 + 2, item);
    } else {
        reader->damaged = true;
    }
    skip_back_length(reader, (size_t)(reader->at - start));
}

static size_t ziplist_integer_bytes(unsigned encoding) {
    switch (encoding) {
    case 0xfe:
        return 1;
    case 0xc0:
        return 2;
    case 0xf0:
        return 3;
    case 0xd0:
        return 4;
    case 0xe0:
        return 8;
    default:
        return 0;
    }
}

static void next_of_ziplist(struct packed_reader *reader, struct packed_item *item) {
    unsigned previous = *reader->at++;
    reader->damaged |= previous == CLOSING_BYTE;
    take(reader, previous == LONG_LENGTH ? 4 : 0);
    unsigned first = (unsigned)take_unsigned(reader, 1);
    if (first < 0x40)
        take_string(reader, first, item);
    else if (first < 0x80)
        take_string(reader, (first & 0x3f) << 8 | take_unsigned(reader, 1), item);
    else if (first < 0xc0)
        take_string(reader, be32toh((uint32_t)take_unsigned(reader, 4)), item);
    else if (first >= 0xf1 && first <= 0xfd)
        give_integer(first - 0xf1, item);
    else if (ziplist_integer_bytes(first))
        take_integer(reader, ziplist_integer_bytes(first), item);
    else
        reader->damaged = true;
}

static void next_of_zipmap(struct packed_reader *reader, struct packed_item *item) {
    size_t length = *reader->at++;
    reader->damaged |= length == CLOSING_BYTE;
    if (length == LONG_LENGTH) {
        length = take_unsigned(reader, 4);
        reader->damaged |= length < LONG_LENGTH;
    }
    bool is_value = reader->taken % 2;
    size_t spare_bytes = is_value ? take_unsigned(reader, 1) : 0;
    take_string(reader, length, item);
    take(reader, spare_bytes);
}

bool packed_next(struct packed_reader *reader, struct packed_item *item) {
    if (reader->damaged || reader->at == reader->end) {
        reader->damaged |= reader->declared != UNDECLARED && reader->declared != reader->taken;
        return false;
    }
    if (reader->format == PACKED_LISTPACK)
        next_of_listpack(reader, item);
    else if (reader->format == PACKED_ZIPLIST)
        next_of_ziplist(reader, item);
    else if (reader->format == PACKED_ZIPMAP)
        next_of_zipmap(reader, item);
    else
        take_integer(reader, reader->integer_bytes, item);
    reader->taken++;
    return !reader->damaged;
}
