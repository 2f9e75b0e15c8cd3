/* Metrics, declared once beside their owner. INFO and /metrics read these rows, in the order of declaration. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum metric_type {
    METRIC_COUNTER, /* only grows, until CONFIG RESETSTAT zeroes its field */
    METRIC_GAUGE,
    METRIC_TEXT,  /* `write` gives the value; INFO only */
    METRIC_LINES, /* `write` gives any number of whole "name:value\r\n" lines; INFO only */
};

/* A number comes from `read`, or without it from the owner's uint64_t at `offset`. */
struct metric_row {
    const char *section; /* INFO's, in lower case */
    const char *name;
    enum metric_type type;
    size_t offset;
    double (*read)(void *owner);
    void (*write)(void *owner, struct text *to);
    void (*reset)(void *owner); /* optional, for CONFIG RESETSTAT */
    int decimals;
    const char *help;
};

struct metrics;

struct metrics *metrics_create(void);
void metrics_destroy(struct metrics *metrics);
/* The rows must outlive the registry. */
void metrics_declare(struct metrics *metrics, const struct metric_row *rows, size_t count, void *owner);
void metrics_reset(struct metrics *metrics);

typedef void metric_visitor(void *context, const struct metric_row *row, void *owner);
void metrics_each(const struct metrics *metrics, metric_visitor *visit, void *context);
/* The value of a counter or a gauge. */
double metric_value(const struct metric_row *row, void *owner);
/* The same, by its name, which must have been declared. */
double metrics_read(const struct metrics *metrics, const char *name);
