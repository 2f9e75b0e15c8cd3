/*
 * The numbers of the RDB format.
 *
 *   image    | "REDIS" + 4 digits, or "VALKEY" + 3 | records | OPCODE_END | CRC-64 |
 *   key      | opcodes for its deadline, idle time and frequency | type | key | value |
 *   payload  | type | value | version 2 | CRC-64 |          (of DUMP)
 *   length   00xxxxxx, 01xxxxxx and a byte, 0x80 and 4 bytes, or 0x81 and 8: these alone are big-endian
 *   string   a length and its bytes, or one of enum rdb_string_form
 */
#pragma once

#include <isa-l/crc64.h>

#include "base/slice.h"

enum {
    RDB_MAGIC_BYTES = 9,
    RDB_CHECKSUM_BYTES = 8,
    RDB_VERSION_CHECKSUMS = 5,
    RDB_VERSION_PLAIN = 10,
    RDB_VERSION_FIELD_DEADLINES = 12,
    RDB_VERSION_NEWEST = 14,
    RDB_VERSION_VALKEY = 80,
};

/* The latest that Redis accepts for a field. */
#define RDB_FIELD_DEADLINE_MAX_MS ((INT64_C(1) << 48) - 1)

enum rdb_length_form {
    RDB_LENGTH_14 = 0x40,
    RDB_LENGTH_32 = 0x80,
    RDB_LENGTH_64 = 0x81
};

enum rdb_string_form {
    RDB_STRING_INT8 = 0xc0,
    RDB_STRING_INT16,
    RDB_STRING_INT32,
    RDB_STRING_LZF /* the compressed length, the plain length, the bytes */
};

enum rdb_type {
    RDB_STRING,
    RDB_LIST,
    RDB_SET,
    RDB_ZSET_TEXT,
    RDB_HASH,
    RDB_ZSET,
    RDB_MODULE_OPAQUE,
    RDB_MODULE,
    RDB_HASH_ZIPMAP = 9,
    RDB_LIST_ZIPLIST,
    RDB_SET_INTSET,
    RDB_ZSET_ZIPLIST,
    RDB_HASH_ZIPLIST,
    RDB_LIST_ZIPLISTS,
    RDB_STREAM_1,
    RDB_HASH_LISTPACK,
    RDB_ZSET_LISTPACK,
    RDB_LIST_NODES,
    RDB_STREAM_2,
    RDB_SET_LISTPACK,
    RDB_STREAM_3,
    /* From here on Redis and Valkey differ. The drafts are of Redis 7.4's release candidates. */
    RDB_HASH_TIMED_DRAFT,
    RDB_HASH_TIMED_LISTPACK_DRAFT,
    RDB_HASH_TIMED,
    RDB_HASH_TIMED_LISTPACK,
    RDB_STREAM_4,
    RDB_STREAM_5,
    RDB_ARRAY,
    RDB_VALKEY_HASH_TIMED = 22,
    /* Ebb's own: as RDB_SET and RDB_ZSET, with a length after each element: its Unix deadline, or 0 for none. */
    RDB_EBB_SET_TIMED = 200,
    RDB_EBB_ZSET_TIMED,
};

enum rdb_opcode {
    RDB_OPCODE_SLOT_SIZES = 244,
    RDB_OPCODE_FUNCTION,
    RDB_OPCODE_MODULE_DATA = 247,
    RDB_OPCODE_IDLE,
    RDB_OPCODE_FREQUENCY,
    RDB_OPCODE_FIELD,
    RDB_OPCODE_DB_SIZES,
    RDB_OPCODE_DEADLINE_MS,
    RDB_OPCODE_DEADLINE_SECONDS,
    RDB_OPCODE_SELECT,
    RDB_OPCODE_END,
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied to and from images as they lie");

/* Continues a checksum, which starts at 0. */
static inline uint64_t rdb_checksum(uint64_t sum, struct slice bytes) {
    return ~crc64_jones_refl(~sum, (const unsigned char *)bytes.data, bytes.length);
}

/* Little-endian numbers of 1 to 8 bytes. */
static inline uint64_t rdb_unsigned_at(const void *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static inline int64_t rdb_signed_at(const void *bytes, size_t size) {
    size_t spare_bits = 64 - 8 * size;
    return (int64_t)(rdb_unsigned_at(bytes, size) << spare_bits) >> spare_bits;
}
