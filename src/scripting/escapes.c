#include "scripting/escapes.h"

static bool has_at(struct slice source, size_t at, char byte) {
    return at < source.length && source.data[at] == byte;
}

/* The length of a bracket such as "[==[" or "]]" that starts here, or 0. */
static size_t bracket_length(struct slice source, size_t at, char bracket) {
    if (!has_at(source, at, bracket))
        return 0;
    size_t end = at + 1;
    while (has_at(source, end, '='))
        end++;
    return has_at(source, end, bracket) ? end + 1 - at : 0;
}

/* The end of the comment or long string that starts here, or else the next byte. */
static size_t skip_token(struct slice source, size_t at) {
    bool is_comment = has_at(source, at, '-') && has_at(source, at + 1, '-');
    size_t body = is_comment ? at + 2 : at, length = bracket_length(source, body, '[');
    if (!length && !is_comment)
        return at + 1;
    for (at = body + length; at < source.length; at++) {
        if (length ? bracket_length(source, at, ']') == length : source.data[at] == '\n' || source.data[at] == '\r')
            return at + length;
    }
    return at;
}

/* Copies the quoted string that starts here, and returns its end. */
static size_t copy_string(struct slice source, size_t at, struct buffer *to) {
    static const char known[] = "abfnrtv\\\"'\n\r0123456789";
    char quote = source.data[at];
    buffer_append(to, &source.data[at++], 1);
    while (at < source.length) {
        bool is_escape = source.data[at] == '\\' && at + 1 < source.length;
        if (is_escape && memchr(known, source.data[++at], sizeof known - 1))
            buffer_append(to, "\\", 1);
        buffer_append(to, &source.data[at], 1);
        if (source.data[at++] == quote && !is_escape)
            break;
    }
    return at;
}

void escapes_drop_unknown(struct slice source, struct buffer *to) {
    for (size_t at = 0; at < source.length;) {
        if (source.data[at] == '"' || source.data[at] == '\'') {
            at = copy_string(source, at, to);
        } else {
            size_t end = skip_token(source, at);
            buffer_append(to, source.data + at, end - at);
            at = end;
        }
    }
}
