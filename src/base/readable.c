#include "base/readable.h"

#include <ctype.h>
#include <stdint.h>

struct code_range {
    uint32_t first, last;
};

/* Controls, surrogates, and what breaks a line or changes its direction. */
static const struct code_range hidden[] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},   {0x200e, 0x200f},
                                           {0x2028, 0x202e}, {0x2066, 0x2069}, {0xd800, 0xdfff}, {0xfeff, 0xfeff}};
/* East Asian scripts and emoji. */
static const struct code_range wide[] = {{0x1100, 0x115f}, {0x2e80, 0xa4cf}, {0xac00, 0xd7a3},   {0xf900, 0xfaff},
                                         {0xfe30, 0xfe6f}, {0xff00, 0xff60}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};

static bool is_among(uint32_t code, const struct code_range *ranges, size_t count) {
    for (size_t i = 0; i < count && ranges[i].first <= code; i++) {
        if (code <= ranges[i].last)
            return true;
    }
    return false;
}

static bool is_continuation(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* Returns the sequence's length, or 0 if it is invalid. */
static size_t decode(struct slice bytes, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = (uint8_t)bytes.data[0];
    size_t length = first < 0x80 ? 1 : first < 0xc0 ? 0 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : first < 0xf8 ? 4 : 0;
    *code = length == 1 ? first : first & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (i == bytes.length || !is_continuation(bytes.data[i]))
            return 0;
        *code = *code << 6 | ((uint8_t)bytes.data[i] & 0x3f);
    }
    return *code >= least[length] && *code <= 0x10ffff ? length : 0;
}

static struct slice from(struct slice bytes, size_t at) {
    return (struct slice){bytes.data + at, bytes.length - at};
}

size_t readable_length(struct slice bytes) {
    uint32_t code;
    size_t length = decode(bytes, &code);
    return is_among(code, hidden, COUNT_OF(hidden)) ? 0 : length;
}

bool readable_is_whole(struct slice bytes) {
    for (size_t at = 0, length; at < bytes.length; at += length) {
        if (!(length = readable_length(from(bytes, at))))
            return false;
    }
    return true;
}

static void append_escaped(struct text *to, char byte) {
    char escape[TEXT_ESCAPE_SIZE];
    text_append(to, (struct slice){escape, text_escape_byte(escape, byte)});
}

void readable_append(struct text *to, struct slice bytes) {
    text_append(to, SLICE(""));
    for (size_t at = 0, length; at < bytes.length; at += MAX(length, 1)) {
        if ((length = readable_length(from(bytes, at))) > 1)
            text_append(to, (struct slice){bytes.data + at, length});
        else
            append_escaped(to, bytes.data[at]);
    }
}

struct slice readable_cut(struct slice bytes, size_t most_bytes) {
    size_t length = MIN(bytes.length, most_bytes), start = length;
    while (start && length - start < 3 && is_continuation(bytes.data[start - 1]))
        start--;
    uint32_t code;
    bool ends_in_half = start && (uint8_t)bytes.data[start - 1] >= 0xc0 &&
                        !decode((struct slice){bytes.data + start - 1, length - start + 1}, &code);
    return (struct slice){bytes.data, bytes.length > most_bytes && ends_in_half ? start - 1 : length};
}

size_t readable_width(struct slice text) {
    size_t width = 0;
    for (size_t at = 0, length; at < text.length; at += MAX(length, 1)) {
        uint32_t code;
        length = decode(from(text, at), &code);
        width += 1 + (length && is_among(code, wide, COUNT_OF(wide)));
    }
    return width;
}

void readable_append_as_ascii(struct text *to, struct slice text) {
    text_append(to, SLICE(""));
    for (const char *at = text.data; at < text.data + text.length; at++) {
        if ((uint8_t)*at < 0x80)
            text_append(to, (struct slice){at, 1});
        else
            append_escaped(to, *at);
    }
}

void readable_append_for_shell(struct text *to, struct slice word) {
    bool is_plain = word.length != 0;
    for (size_t i = 0; i < word.length; i++)
        is_plain &= isalnum((uint8_t)word.data[i]) || (word.data[i] && strchr("%+,-./:@_", word.data[i]));
    text_append(to, is_plain ? SLICE("") : SLICE("'"));
    for (const char *at = word.data; at < word.data + word.length; at++)
        text_append(to, *at == '\'' ? SLICE("'\\''") : (struct slice){at, 1});
    text_append(to, is_plain ? SLICE("") : SLICE("'"));
}
