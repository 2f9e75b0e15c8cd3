/* Unsigned integers in 7-bit groups, lowest first; the top bit of a byte says that another follows. Trusted input only.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/check.h"

static inline size_t varint_size(uint64_t value) {
    size_t size = 1;
    for (; value >= 0x80; value >>= 7)
        size++;
    return size;
}

/* Both return the byte after the number. */
static inline uint8_t *varint_write(uint8_t *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    return to;
}

static inline const uint8_t *varint_read(const uint8_t *from, uint64_t *value) {
    uint64_t byte = *from++, sum = byte & 0x7f;
    for (unsigned shift = 7; UNLIKELY(byte & 0x80); shift += 7) {
        byte = *from++;
        sum |= (byte & 0x7f) << shift;
    }
    *value = sum;
    return from;
}
