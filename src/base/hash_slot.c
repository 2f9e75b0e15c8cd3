#include "base/hash_slot.h"

/*
 * Eight bytes are taken at a time, through one table each. A CRC is linear, so a table's entry is the exclusive or of
 * what its index's bits give alone. BIT_n_b is that for bit b of a byte that n more bytes follow.
 */
/* clang-format off */
#define TIMES_X(crc) ((((crc) << 1) ^ ((crc) >> 15) * 0x1021) & 0xffff)
#define BITS(n, before)                                                                          \
    BIT_##n##_0 = TIMES_X(before), BIT_##n##_1 = TIMES_X(BIT_##n##_0),                           \
    BIT_##n##_2 = TIMES_X(BIT_##n##_1), BIT_##n##_3 = TIMES_X(BIT_##n##_2),                      \
    BIT_##n##_4 = TIMES_X(BIT_##n##_3), BIT_##n##_5 = TIMES_X(BIT_##n##_4),                      \
    BIT_##n##_6 = TIMES_X(BIT_##n##_5), BIT_##n##_7 = TIMES_X(BIT_##n##_6)

enum {
    BITS(0, 0x8000), BITS(1, BIT_0_7), BITS(2, BIT_1_7), BITS(3, BIT_2_7),
    BITS(4, BIT_3_7), BITS(5, BIT_4_7), BITS(6, BIT_5_7), BITS(7, BIT_6_7),
};

#define ENTRIES_2(n, crc) (crc), (crc) ^ BIT_##n##_0
#define ENTRIES_4(n, crc) ENTRIES_2(n, crc), ENTRIES_2(n, (crc) ^ BIT_##n##_1)
#define ENTRIES_8(n, crc) ENTRIES_4(n, crc), ENTRIES_4(n, (crc) ^ BIT_##n##_2)
#define ENTRIES_16(n, crc) ENTRIES_8(n, crc), ENTRIES_8(n, (crc) ^ BIT_##n##_3)
#define ENTRIES_32(n, crc) ENTRIES_16(n, crc), ENTRIES_16(n, (crc) ^ BIT_##n##_4)
#define ENTRIES_64(n, crc) ENTRIES_32(n, crc), ENTRIES_32(n, (crc) ^ BIT_##n##_5)
#define ENTRIES_128(n, crc) ENTRIES_64(n, crc), ENTRIES_64(n, (crc) ^ BIT_##n##_6)
#define TABLE(n) {ENTRIES_128(n, 0), ENTRIES_128(n, BIT_##n##_7)}

static const uint16_t tables[8][256] = {TABLE(0), TABLE(1), TABLE(2), TABLE(3), TABLE(4), TABLE(5), TABLE(6), TABLE(7)};
/* clang-format on */

static inline unsigned crc_of_word(const unsigned char *at, unsigned crc) {
    return tables[7][at[0] ^ crc >> 8] ^ tables[6][at[1] ^ (crc & 0xff)] ^ tables[5][at[2]] ^ tables[4][at[3]] ^
           tables[3][at[4]] ^ tables[2][at[5]] ^ tables[1][at[6]] ^ tables[0][at[7]];
}

static unsigned crc_of(struct slice bytes) {
    const unsigned char *at = (const unsigned char *)bytes.data, *end = at + bytes.length;
    unsigned crc = 0;
    /* The odd bytes go first, while there is no earlier sum to carry through them. */
    for (size_t following = bytes.length % 8; following-- > 0;)
        crc ^= tables[following][*at++];
    for (; at < end; at += 8)
        crc = crc_of_word(at, crc);
    return crc;
}

struct slice hash_slot_tag(struct slice key) {
    const char *open = memchr(key.data, '{', key.length);
    if (!open)
        return key;
    const char *close = memchr(open + 1, '}', (size_t)(key.data + key.length - open - 1));
    return close && close > open + 1 ? (struct slice){open + 1, (size_t)(close - open - 1)} : key;
}

unsigned hash_slot_of(struct slice key) {
    return crc_of(hash_slot_tag(key)) % HASH_SLOT_COUNT;
}

/* Bits of the tag change bits of the slot linearly, so its last letters solve 14 equations. */
struct slice hash_slot_find_tag(char to[HASH_SLOT_TAG_SIZE], unsigned slot, uint64_t salt) {
    enum {
        LETTERS = 6,
        BITS_PER_LETTER = 3 /* from 'h' to 'o' */
    };
    struct {
        unsigned change, bits;
    } basis[HASH_SLOT_BITS] = {{0}};
    for (unsigned bit = 0; bit < LETTERS * BITS_PER_LETTER; bit++) {
        unsigned change = tables[bit / BITS_PER_LETTER][1U << bit % BITS_PER_LETTER] % HASH_SLOT_COUNT,
                 bits = 1U << bit;
        for (; change && basis[__builtin_ctz(change)].change; change ^= basis[__builtin_ctz(change)].change)
            bits ^= basis[__builtin_ctz(change)].bits;
        if (change) {
            basis[__builtin_ctz(change)].change = change;
            basis[__builtin_ctz(change)].bits = bits;
        }
    }
    memset(to, 'h', HASH_SLOT_TAG_SIZE);
    for (unsigned i = 0; i < HASH_SLOT_TAG_SIZE - LETTERS; i++, salt /= 26)
        to[i] = (char)('a' + salt % 26);
    unsigned bits = 0;
    for (unsigned left = slot ^ hash_slot_of((struct slice){to, HASH_SLOT_TAG_SIZE}); left;
         left ^= basis[__builtin_ctz(left)].change)
        bits ^= basis[__builtin_ctz(left)].bits;
    for (unsigned i = 0; i < LETTERS; i++)
        to[HASH_SLOT_TAG_SIZE - 1 - i] = (char)('h' + (bits >> i * BITS_PER_LETTER & 7));
    return (struct slice){to, HASH_SLOT_TAG_SIZE};
}
