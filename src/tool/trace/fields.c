#include "tool/trace/fields.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/number.h"
#include "tool/trace/request.h"

enum {
    FIELD_SIZE = 64
};

static const double most_ms = 1e15;

struct slice field_trim(struct slice field) {
    while (field.length && isspace((unsigned char)field.data[0]))
        field = (struct slice){field.data + 1, field.length - 1};
    while (field.length && isspace((unsigned char)field.data[field.length - 1]))
        field.length--;
    return field;
}

bool field_fail(struct text *cause, const char *name, struct slice field, const char *complaint) {
    text_printf(cause, "the %s ", name);
    text_append_quoted(cause, (struct slice){field.data, MIN(field.length, FIELD_SIZE)});
    return text_fail(cause, " %s", complaint);
}

static bool copy_terminated(char to[FIELD_SIZE], struct slice field) {
    if (field.length >= FIELD_SIZE)
        return false;
    memcpy(to, field.data, field.length);
    to[field.length] = '\0';
    return true;
}

/* Such as 1,234: a thousand times more in one country than in the next. */
static bool may_group_thousands(struct slice field, char mark) {
    struct slice whole = slice_cut(&field, mark);
    int64_t number;
    return whole.length <= 3 && number_parse_integer(whole, &number) && number > 0 && field.length == 3 &&
           isdigit((unsigned char)field.data[0]) && isdigit((unsigned char)field.data[1]) &&
           isdigit((unsigned char)field.data[2]);
}

/* With a decimal point or a decimal comma. */
static bool parse_decimal(struct slice field, double *value) {
    char text[FIELD_SIZE];
    if (!copy_terminated(text, field))
        return false;
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    return !text[strspn(text, "0123456789+-.eE")] && number_parse_double(slice_of(text), value) && isfinite(*value);
}

static bool fail_as_ambiguous(struct text *cause, const char *name, struct slice field) {
    return field_fail(cause, name, field, "may have thousands or decimals; write it without a thousands separator");
}

bool field_parse_size(struct slice field, int64_t *bytes, struct text *cause) {
    *bytes = TRACE_UNKNOWN;
    if (!field.length)
        return true;
    if (may_group_thousands(field, ',') || may_group_thousands(field, '.'))
        return fail_as_ambiguous(cause, "size", field);
    double value;
    if (number_parse_size(field, bytes))
        value = (double)*bytes;
    else if (!parse_decimal(field, &value) || value != floor(value))
        return field_fail(cause, "size", field, "is not a whole number of bytes");
    if (value < 0 || value > TRACE_SIZE_MAX_BYTES)
        return field_fail(cause, "size", field, "is not from 0 to 512 MiB");
    *bytes = (int64_t)value;
    return true;
}

bool field_parse_ttl(struct slice field, double unit_ms, int64_t *ttl_ms, struct text *cause) {
    *ttl_ms = TRACE_UNKNOWN;
    if (!field.length)
        return true;
    if (may_group_thousands(field, ',') || may_group_thousands(field, '.'))
        return fail_as_ambiguous(cause, "TTL", field);
    double value;
    if (!parse_decimal(field, &value) || (value < 0 && value != -1))
        return field_fail(cause, "TTL", field, "is not a number above 0, or 0 or -1 for none");
    *ttl_ms = (int64_t)ceil(MIN(MAX(value, 0) * (unit_ms ? unit_ms : 1000), most_ms));
    return true;
}

static bool is_real_day(const struct tm *date) {
    struct tm normal = *date;
    return date->tm_year >= 1970 - 1900 && timegm(&normal) >= 0 && normal.tm_mday == date->tm_mday;
}

/* Only forms that mean the same in every country, which 01/02/2025 does not. Returns the rest, or NULL. */
static char *read_day(const char *text, struct tm *date) {
    static const char *const forms[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d",  "%d.%m.%Y",     "%d %b %Y",    "%d-%b-%Y",
                                        "%d/%b/%Y", "%b %d %Y", "%b %d, %Y", "%a, %d %b %Y", "%Y年%m月%d日"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        *date = (struct tm){0};
        char *rest = strptime(text, forms[i], date);
        if (rest && is_real_day(date))
            return rest;
    }
    return NULL;
}

static char *read_half_of_day(char *rest, struct tm *date) {
    char *word = rest + (*rest == ' ');
    bool is_afternoon = strncasecmp(word, "pm", 2) == 0;
    if ((!is_afternoon && strncasecmp(word, "am", 2) != 0) || date->tm_hour < 1 || date->tm_hour > 12)
        return rest;
    date->tm_hour = date->tm_hour % 12 + 12 * is_afternoon;
    return word + 2;
}

static bool parse_date(struct slice field, double *time_ms) {
    char text[FIELD_SIZE];
    struct tm date = {0};
    if (!copy_terminated(text, field))
        return false;
    char *rest = read_day(text, &date);
    if (!rest || !*rest || !strchr("Tt ,", *rest) || !(rest = strptime(rest + 1, " %H:%M", &date)) ||
        (*rest == ':' && !(rest = strptime(rest, ":%S", &date))))
        return false;
    double fraction = 0;
    if (*rest == '.' || *rest == ',') {
        *rest = '.';
        size_t length = 1 + strspn(rest + 1, "0123456789");
        if (!number_parse_double((struct slice){rest, length}, &fraction))
            return false;
        rest += length;
    }
    rest = read_half_of_day(rest, &date);
    struct tm zone = {0};
    if (*rest && strcmp(rest, " UTC") != 0 && strcmp(rest, " GMT") != 0 &&
        (!(rest = strptime(rest, " %z", &zone)) || *rest))
        return false;
    *time_ms = ((double)timegm(&date) - (double)zone.tm_gmtoff + fraction) * 1000;
    return true;
}

/* A Unix time's unit shows in its size: 10^11 seconds are three thousand years. */
static double unit_by_magnitude_ms(double value) {
    if (value < 1e11)
        return 1000;
    if (value < 1e14)
        return 1;
    return value < 1e17 ? 1e-3 : 1e-6;
}

bool field_parse_time(struct slice field, double unit_ms, bool has_decimal_commas, int64_t *time_ms,
                      struct text *cause) {
    *time_ms = TRACE_UNKNOWN;
    if (!field.length)
        return true;
    if (!has_decimal_commas && may_group_thousands(field, ','))
        return fail_as_ambiguous(cause, "time", field);
    double value;
    if (parse_decimal(field, &value))
        value *= unit_ms ? unit_ms : unit_by_magnitude_ms(value);
    else if (!parse_date(field, &value))
        return field_fail(cause, "time", field, "is neither a number nor a date such as 2025-01-31 23:59:59");
    if (value < 0 || value > most_ms)
        return field_fail(cause, "time", field, "is out of range");
    /* The margin undoes the error of a decimal fraction in binary. */
    *time_ms = (int64_t)(value + 5e-4);
    return true;
}
