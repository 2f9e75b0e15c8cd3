#include "base/markup.h"

#include <inttypes.h>

void markup_html(struct text *to, struct slice words) {
    for (const char *at = words.data; at < words.data + words.length; at++) {
        if (*at && strchr("<>&\"'", *at))
            text_printf(to, "&#%d;", *at);
        else
            text_append(to, (struct slice){at, 1});
    }
}

static void write_string(struct text *to, const char *words) {
    text_append(to, SLICE("\""));
    for (const char *at = words; *at; at++) {
        if (*at == '"' || *at == '\\')
            text_append(to, SLICE("\\"));
        if ((unsigned char)*at < ' ' || *at == '<')
            text_printf(to, "\\u%04x", (unsigned)*at);
        else
            text_append(to, (struct slice){at, 1});
    }
    text_append(to, SLICE("\""));
}

static void start_value(struct json *json, const char *field) {
    if (json->after_value)
        text_append(json->to, SLICE(","));
    if (field) {
        write_string(json->to, field);
        text_append(json->to, SLICE(":"));
    }
    json->after_value = true;
}

void json_open(struct json *json, const char *field, char bracket) {
    start_value(json, field);
    text_append(json->to, (struct slice){&bracket, 1});
    json->after_value = false;
}

void json_close(struct json *json, char bracket) {
    text_append(json->to, (struct slice){&bracket, 1});
    json->after_value = true;
}

void json_string(struct json *json, const char *field, const char *words) {
    start_value(json, field);
    if (words)
        write_string(json->to, words);
    else
        text_append(json->to, SLICE("null"));
}

void json_count(struct json *json, const char *field, uint64_t count) {
    start_value(json, field);
    text_printf(json->to, "%" PRIu64, count);
}

void json_count_or_null(struct json *json, const char *field, int64_t count) {
    if (count < 0)
        json_string(json, field, NULL);
    else
        json_count(json, field, (uint64_t)count);
}

void json_bool(struct json *json, const char *field, bool value) {
    start_value(json, field);
    text_printf(json->to, "%s", value ? "true" : "false");
}
