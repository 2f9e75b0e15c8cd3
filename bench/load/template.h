/* Requests that are encoded once. Every field has a fixed width, so a new request is a copy and a few stores. */
#pragma once

#include "base/random.h"
#include "base/text.h"

struct field {
    enum {
        FIELD_NEXT,
        FIELD_ANY,
        FIELD_SAME,
        FIELD_NUMBER
    } kind;
    size_t offset, width;
    uint64_t least, most;
};

/* Names are numbered from 0 to `range` - 1, and a number has the same name in every run. */
struct names {
    uint64_t range, next, stride, last;
    struct random random;
};

struct template {
    struct text bytes;
    struct field *fields;
    size_t field_count;
    size_t commands;
};

/* From words as `ebb-load --help` describes them. A bad field ends the program. */
struct template template_parse(char **words, size_t count, bool memcached);
/* Writes `bytes.length` bytes. */
void template_fill(const struct template *template, struct names *names, char *to);
void template_free(struct template *template);
