/* A growing, terminated string on the C heap, for messages and reports. Start from {0}. Data goes in memory/buffer.h.
 */
#pragma once

#include <stdarg.h>

#include "base/check.h"
#include "base/slice.h"

enum {
    TEXT_ESCAPE_SIZE = 4
};

struct text {
    char *data;
    size_t length, capacity;
};

void text_append(struct text *text, struct slice bytes);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vprintf(struct text *text, const char *format, va_list arguments);
/* In double quotes, with every byte but printable ASCII escaped, as MONITOR shows it and words_split reads it. */
void text_append_quoted(struct text *text, struct slice bytes);
/* One byte of the above. Returns how many it wrote. */
size_t text_escape_byte(char to[TEXT_ESCAPE_SIZE], char byte);
/* Appends the message and returns false, for `return text_fail(error, ...)`. */
bool text_fail(struct text *error, const char *format, ...) PRINTF_LIKE(2);
/* Leaves it empty and usable. */
void text_free(struct text *text);

static inline struct slice text_slice(const struct text *text) {
    return (struct slice){text->data ? text->data : "", text->length};
}
