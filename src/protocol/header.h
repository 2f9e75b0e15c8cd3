/* The line that starts a RESP value: a marker, a number and CRLF. */
#pragma once

#include "base/check.h"
#include "base/number.h"

enum {
    HEADER_MAX_BYTES = NUMBER_INTEGER_SIZE + 3
};

static inline char *header_end_line(char *at) {
    at[0] = '\r';
    at[1] = '\n';
    return at + 2;
}

/* Returns the end of what it wrote. */
static inline char *header_write(char *at, char marker, int64_t number) {
    *at++ = marker;
    if (LIKELY((uint64_t)number < 1000)) {
        unsigned small = (unsigned)number;
        if (small >= 100)
            *at++ = (char)('0' + small / 100);
        if (small >= 10)
            *at++ = (char)('0' + small / 10 % 10);
        *at++ = (char)('0' + small % 10);
    } else {
        at += number_format_integer(at, number).length;
    }
    return header_end_line(at);
}
