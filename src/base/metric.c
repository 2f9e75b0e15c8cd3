#include "base/metric.h"

#include <stdlib.h>

struct declaration {
    const struct metric_row *rows;
    size_t count;
    void *owner;
};

struct metrics {
    struct declaration *declarations;
    size_t count;
};

struct metrics *metrics_create(void) {
    struct metrics *metrics = calloc(1, sizeof *metrics);
    CHECK(metrics);
    return metrics;
}

void metrics_destroy(struct metrics *metrics) {
    free(metrics->declarations);
    free(metrics);
}

void metrics_declare(struct metrics *metrics, const struct metric_row *rows, size_t count, void *owner) {
    struct declaration *grown = reallocarray(metrics->declarations, metrics->count + 1, sizeof *grown);
    CHECK(grown);
    grown[metrics->count++] = (struct declaration){rows, count, owner};
    metrics->declarations = grown;
}

void metrics_each(const struct metrics *metrics, metric_visitor *visit, void *context) {
    for (size_t i = 0; i < metrics->count; i++) {
        const struct declaration *declaration = &metrics->declarations[i];
        for (size_t row = 0; row < declaration->count; row++)
            visit(context, &declaration->rows[row], declaration->owner);
    }
}

static uint64_t *field_of(const struct metric_row *row, void *owner) {
    return (void *)((char *)owner + row->offset);
}

static void reset_metric(void *context, const struct metric_row *row, void *owner) {
    (void)context;
    if (row->reset)
        row->reset(owner);
    else if (row->type == METRIC_COUNTER && !row->read)
        *field_of(row, owner) = 0;
}

void metrics_reset(struct metrics *metrics) {
    metrics_each(metrics, reset_metric, NULL);
}

double metric_value(const struct metric_row *row, void *owner) {
    return row->read ? row->read(owner) : (double)*field_of(row, owner);
}

double metrics_read(const struct metrics *metrics, const char *name) {
    for (const struct declaration *declaration = metrics->declarations;; declaration++) {
        CHECK(declaration < metrics->declarations + metrics->count);
        for (size_t row = 0; row < declaration->count; row++) {
            if (strcmp(declaration->rows[row].name, name) == 0)
                return metric_value(&declaration->rows[row], declaration->owner);
        }
    }
}
