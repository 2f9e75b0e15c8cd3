/* Numbers as Redis reads and writes them. A parser takes the whole slice or returns false. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum {
    NUMBER_INTEGER_SIZE = 21,
    NUMBER_DOUBLE_SIZE = 32,
    NUMBER_LONG_DOUBLE_SIZE = 5120
};

/* Only the canonical spelling: no sign but '-', no leading zero, no space. */
bool number_parse_integer(struct slice text, int64_t *value);
bool number_parse_unsigned(struct slice text, uint64_t *value);
/* Infinities are numbers; NaN, overflow and leading space are not. */
bool number_parse_double(struct slice text, double *value);
/* As strtod reads a range's bound: leading space is skipped, no text at all is 0, and
   what is beyond a double's range becomes an infinity or 0. */
bool number_parse_loose_double(struct slice text, double *value);
bool number_parse_long_double(struct slice text, long double *value);
/* Bytes, with redis.conf's units: k is 1000, kb is 1024, and so on. False when the result passes INT64_MAX. */
bool number_parse_size(struct slice text, int64_t *bytes);

/* Each writes from the start of `to`, without a terminator, and returns what it wrote. */
struct slice number_format_integer(char to[NUMBER_INTEGER_SIZE], int64_t value);
/* Text that reads back the same, digit for digit as Redis shows a score. */
struct slice number_format_double(char to[NUMBER_DOUBLE_SIZE], double value);
/* No exponent and no trailing zeros, as INCRBYFLOAT stores it. */
struct slice number_format_long_double(char to[NUMBER_LONG_DOUBLE_SIZE], long double value);
