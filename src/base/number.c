#include "base/number.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/check.h"
#include "base/decimal.h"

static const uint64_t powers_of_ten[] = {
    1U,
    10U,
    100U,
    1000U,
    10000U,
    100000U,
    1000000U,
    10000000U,
    100000000U,
    1000000000U,
    10000000000U,
    100000000000U,
    1000000000000U,
    10000000000000U,
    100000000000000U,
    1000000000000000U,
    10000000000000000U,
    100000000000000000U,
    1000000000000000000U,
    10000000000000000000U,
};

static bool parse_digits(struct slice text, uint64_t *value) {
    uint64_t sum = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = (unsigned char)text.data[i] - (unsigned)'0';
        if (digit > 9 || __builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    *value = sum;
    return text.length > 0;
}

bool number_parse_unsigned(struct slice text, uint64_t *value) {
    return !(text.length > 1 && text.data[0] == '0') && parse_digits(text, value);
}

static NEVER_INLINE bool parse_any_integer(struct slice text, int64_t *value) {
    bool negative = text.length && text.data[0] == '-';
    uint64_t magnitude;
    if (!number_parse_unsigned((struct slice){text.data + negative, text.length - negative}, &magnitude))
        return false;
    if (magnitude - negative > INT64_MAX) /* "-0" wraps, and so fails too */
        return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool number_parse_integer(struct slice text, int64_t *value) {
    const size_t safe_digits = 18; /* which cannot overflow */
    if (UNLIKELY(text.length - 1 >= safe_digits || text.data[0] <= '0'))
        return parse_any_integer(text, value);
    int64_t sum = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = (unsigned char)text.data[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        sum = sum * 10 + digit;
    }
    *value = sum;
    return true;
}

/* A short decimal without an exponent is the quotient of two exact doubles, which one division rounds correctly. */
static bool parse_short_decimal(struct slice text, double *value) {
    bool negative = text.length && text.data[0] == '-';
    size_t length = text.length - negative, point = length;
    const char *digits = text.data + negative;
    if (!length || length > DBL_DIG)
        return false;
    int64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        if (digits[i] >= '0' && digits[i] <= '9')
            sum = sum * 10 + (digits[i] - '0');
        else if (digits[i] == '.' && point == length && i > 0)
            point = i;
        else
            return false;
    }
    double magnitude = point == length ? (double)sum : (double)sum / (double)powers_of_ten[length - point - 1];
    *value = negative ? -magnitude : magnitude;
    return true;
}

/* The C library wants a terminator, and would skip leading space. */
static bool terminate(char copy[NUMBER_LONG_DOUBLE_SIZE], struct slice text) {
    if (!text.length || text.length >= NUMBER_LONG_DOUBLE_SIZE || isspace((unsigned char)text.data[0]))
        return false;
    memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';
    return true;
}

/* ERANGE is also set for a subnormal result, which is a number. */
static bool is_acceptable(long double parsed) {
    return !isnan(parsed) && !(errno == ERANGE && (isinf(parsed) || parsed == 0));
}

static bool parse_double(struct slice text, bool saturates, double *value) {
    if (parse_short_decimal(text, value))
        return true;
    char copy[NUMBER_LONG_DOUBLE_SIZE], *end;
    if (!terminate(copy, text))
        return false;
    errno = 0;
    *value = strtod(copy, &end);
    return end == copy + text.length && (saturates ? !isnan(*value) : is_acceptable(*value));
}

bool number_parse_double(struct slice text, double *value) {
    return parse_double(text, false, value);
}

bool number_parse_loose_double(struct slice text, double *value) {
    size_t spaces = 0;
    while (spaces < text.length && isspace((unsigned char)text.data[spaces]))
        spaces++;
    *value = 0;
    return text.length == 0 || parse_double((struct slice){text.data + spaces, text.length - spaces}, true, value);
}

bool number_parse_long_double(struct slice text, long double *value) {
    char copy[NUMBER_LONG_DOUBLE_SIZE], *end;
    if (!terminate(copy, text))
        return false;
    errno = 0;
    *value = strtold(copy, &end);
    return end == copy + text.length && is_acceptable(*value);
}

bool number_parse_size(struct slice text, int64_t *bytes) {
    static const struct {
        const char *name;
        uint64_t bytes;
    } units[] = {{"", 1},        {"b", 1},    {"k", 1000},       {"kb", KIB},
                 {"m", 1000000}, {"mb", MIB}, {"g", 1000000000}, {"gb", GIB}};
    size_t digits = 0;
    while (digits < text.length && isdigit((unsigned char)text.data[digits]))
        digits++;
    uint64_t count;
    if (!parse_digits((struct slice){text.data, digits}, &count))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (slice_is((struct slice){text.data + digits, text.length - digits}, units[i].name))
            return !__builtin_mul_overflow(count, units[i].bytes, bytes);
    }
    return false;
}

static size_t count_digits(uint64_t value) {
    /* 1233 / 4096 is just under log10(2). */
    size_t estimate = (size_t)(64 - __builtin_clzll(value | 1)) * 1233 >> 12;
    return estimate + ((value | 1) >= powers_of_ten[estimate]);
}

/* Writes the last `count` digits, with leading zeros, and returns their end. */
static char *write_digits(char *to, uint64_t value, size_t count) {
    size_t left = count;
    for (; left >= 2; left -= 2, value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        to[left - 2] = (char)('0' + pair / 10);
        to[left - 1] = (char)('0' + pair % 10);
    }
    if (left)
        to[0] = (char)('0' + value % 10);
    return to + count;
}

static char *write_unsigned(char *to, uint64_t value) {
    return write_digits(to, value, count_digits(value));
}

struct slice number_format_integer(char to[NUMBER_INTEGER_SIZE], int64_t value) {
    to[0] = '-';
    char *end = write_unsigned(to + (value < 0), value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
    return (struct slice){to, (size_t)(end - to)};
}

static char *write_with_point(char *to, uint64_t digits, size_t places) {
    to = write_unsigned(to, places < COUNT_OF(powers_of_ten) ? digits / powers_of_ten[places] : 0);
    if (!places)
        return to;
    *to = '.';
    return write_digits(to + 1, digits, places);
}

/* The choice of notation is Redis's. */
static char *write_decimal(char *to, struct decimal decimal) {
    for (; decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.exponent++;
    size_t count = count_digits(decimal.digits);
    int leading = decimal.exponent + (int)count - 1;
    if (decimal.exponent >= 0 && decimal.exponent < 8)
        return write_digits(write_unsigned(to, decimal.digits), 0, (size_t)decimal.exponent);
    if (decimal.exponent < 0 && (decimal.exponent > -7 || abs(leading) < 4))
        return write_with_point(to, decimal.digits, (size_t)-decimal.exponent);
    to = write_with_point(to, decimal.digits, count - 1);
    *to++ = 'e';
    *to++ = leading < 0 ? '-' : '+';
    return write_unsigned(to, (uint64_t)abs(leading));
}

struct slice number_format_double(char to[NUMBER_DOUBLE_SIZE], double value) {
    double size = fabs(value);
    to[0] = '-';
    char *end = to + (signbit(value) && !isnan(value));
    if (size <= 0x1p62 && size == (double)(int64_t)size)
        end = write_unsigned(end, (uint64_t)size);
    else if (!isfinite(size))
        end = mempcpy(end, isnan(size) ? "nan" : "inf", 3);
    else
        end = write_decimal(end, decimal_of(size));
    return (struct slice){to, (size_t)(end - to)};
}

struct slice number_format_long_double(char to[NUMBER_LONG_DOUBLE_SIZE], long double value) {
    size_t length = (size_t)snprintf(to, NUMBER_LONG_DOUBLE_SIZE, "%.17Lf", value);
    if (isfinite(value)) {
        while (to[length - 1] == '0')
            length--;
        length -= to[length - 1] == '.';
    }
    struct slice text = {to, length};
    return slice_equal(text, SLICE("-0")) ? number_format_integer(to, 0) : text;
}
