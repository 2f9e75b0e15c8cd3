#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

/* Room for `more` bytes and the terminator. */
static char *reserve(struct text *text, size_t more) {
    size_t needed = text->length + more + 1;
    if (needed > text->capacity) {
        text->capacity = MAX(needed, text->capacity * 2);
        char *grown = realloc(text->data, text->capacity);
        CHECK(grown);
        text->data = grown;
    }
    return text->data + text->length;
}

void text_append(struct text *text, struct slice bytes) {
    memcpy(reserve(text, bytes.length), bytes.data, bytes.length);
    text->length += bytes.length;
    text->data[text->length] = '\0';
}

void text_vprintf(struct text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    char *end = reserve(text, strlen(format));
    size_t room = text->capacity - text->length;
    int length = vsnprintf(end, room, format, arguments);
    CHECK(length >= 0);
    if ((size_t)length >= room)
        (void)vsnprintf(reserve(text, (size_t)length), (size_t)length + 1, format, again);
    va_end(again);
    text->length += (size_t)length;
}

void text_printf(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

bool text_fail(struct text *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(error, format, arguments);
    va_end(arguments);
    return false;
}

size_t text_escape_byte(char to[TEXT_ESCAPE_SIZE], char byte) {
    static const char special[] = "\\\"\n\r\t\a\b", letters[] = "\\\"nrtab", hex[] = "0123456789abcdef";
    const char *found = memchr(special, byte, sizeof special - 1);
    unsigned char code = (unsigned char)byte;
    if (!found && code >= ' ' && code <= '~') {
        to[0] = byte;
        return 1;
    }
    to[0] = '\\';
    if (found) {
        to[1] = letters[found - special];
        return 2;
    }
    to[1] = 'x';
    to[2] = hex[code >> 4];
    to[3] = hex[code & 15];
    return 4;
}

void text_append_quoted(struct text *text, struct slice bytes) {
    text_append(text, SLICE("\""));
    for (size_t i = 0; i < bytes.length; i++)
        text->length += text_escape_byte(reserve(text, TEXT_ESCAPE_SIZE), bytes.data[i]);
    text_append(text, SLICE("\""));
}

void text_free(struct text *text) {
    free(text->data);
    *text = (struct text){0};
}
