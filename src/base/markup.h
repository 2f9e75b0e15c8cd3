/* Writing HTML and JSON in which a user's text stays text. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* For an element's content or a quoted attribute. */
void markup_html(struct text *to, struct slice words);

/* Puts in the commas. Start from {.to = text}. In each call, `field` is NULL unless the value is in an object. */
struct json {
    struct text *to;
    bool after_value;
};

void json_open(struct json *json, const char *field, char bracket);
void json_close(struct json *json, char bracket);
/* `words` is UTF-8, or NULL for null. The result is also safe inside an HTML script element. */
void json_string(struct json *json, const char *field, const char *words);
void json_count(struct json *json, const char *field, uint64_t count);
/* A negative one is null. */
void json_count_or_null(struct json *json, const char *field, int64_t count);
void json_bool(struct json *json, const char *field, bool value);
