/* Prometheus's text format, version 0.0.4. */
#pragma once

#include "base/text.h"

/* A metric whose samples are being written. */
struct exposition {
    struct text *to;
    const char *name; /* without "ebb_" */
};

struct label {
    const char *name;
    struct slice value; /* any bytes, shown as redis-cli would; UTF-8 is also given as written, in NAME_text */
};

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* It is a counter if its name ends in "_total", and otherwise a gauge. */
struct exposition exposition_start(struct text *to, const char *name, const char *help);
void exposition_add(const struct exposition *metric, const struct label *labels, size_t count, double value);

static inline void exposition_add_labelled(const struct exposition *metric, const char *label, struct slice name,
                                           double value) {
    exposition_add(metric, &(struct label){label, name}, 1, value);
}
