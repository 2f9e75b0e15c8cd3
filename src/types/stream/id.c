#include "types/stream/id.h"

#include <ctype.h>

#include "base/check.h"

enum {
    TEXT_MAX_BYTES = 127
};

static char *write_number(char *to, uint64_t number) {
    if (LIKELY(number <= INT64_MAX))
        return to + number_format_integer(to, (int64_t)number).length;
    to += number_format_integer(to, (int64_t)(number / 10)).length;
    *to = (char)('0' + number % 10);
    return to + 1;
}

struct slice stream_id_format(char to[STREAM_ID_TEXT_SIZE], struct stream_id id) {
    char *at = write_number(to, id.ms);
    *at++ = '-';
    return (struct slice){to, (size_t)(write_number(at, id.sequence) - to)};
}

/* As lenient as Redis, which takes leading space, a plus sign and leading zeros here. */
static bool parse_number(struct slice text, uint64_t *number) {
    size_t at = 0;
    while (at < text.length && UNLIKELY(text.data[at] < '0') && isspace((unsigned char)text.data[at]))
        at++;
    at += at < text.length && text.data[at] == '+';
    if (at == text.length)
        return false;
    uint64_t sum = 0;
    for (; at < text.length; at++) {
        unsigned digit = (unsigned)text.data[at] - '0';
        if (digit > 9 || __builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    *number = sum;
    return true;
}

bool stream_id_parse(struct slice text, uint64_t default_sequence, struct stream_id *id) {
    struct slice rest = text, ms = slice_cut(&rest, '-');
    id->sequence = default_sequence;
    return text.length <= TEXT_MAX_BYTES && parse_number(ms, &id->ms) &&
           (ms.length == text.length || parse_number(rest, &id->sequence));
}
