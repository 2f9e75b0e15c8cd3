#include "dashboard/history.h"

#include "base/metric.h"

enum {
    SAMPLE_COUNT = 900,
    SAMPLE_US = 1000000,
    SAMPLES_PER_REPLY = 60, /* so that no reply takes long to make */
};

/* A sample has a counter's growth since the sample before, or a gauge's highest value at the ticks between them. */
static const struct column {
    const char *metric;
    bool is_counter;
} columns[] = {
    {"used_memory", false},
    {"maxmemory", false},
    {"keyspace_hits", true},
    {"keyspace_misses", true},
    {"expired_keys", true},
    {"evicted_keys", true},
    {"expiry_lateness_total_ms", true},
    {"expiry_lag_ms", false},
    {"total_commands_processed", true},
};

struct history_sample {
    int64_t uptime_ms; /* at its end */
    uint64_t span_ms, values[COUNT_OF(columns)];
};

struct metric_history {
    struct instance *instance;
    int64_t began_us; /* of the sample that is being taken */
    struct history_sample growing;
    uint64_t readings[COUNT_OF(columns)];
    uint64_t count;
    struct history_sample samples[SAMPLE_COUNT];
};

static void read_columns(struct metric_history *history) {
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        uint64_t reading = (uint64_t)metrics_read(history->instance->metrics, columns[i].metric);
        uint64_t *value = &history->growing.values[i];
        /* CONFIG RESETSTAT takes a counter back to 0. */
        if (columns[i].is_counter)
            *value += reading >= history->readings[i] ? reading - history->readings[i] : reading;
        else
            *value = MAX(*value, reading);
        history->readings[i] = reading;
    }
}

static void begin_sample(struct metric_history *history) {
    history->began_us = history->instance->monotonic_us;
    history->growing = (struct history_sample){0};
}

struct metric_history *history_create(struct instance *instance) {
    struct metric_history *history = memory_allocate_zeroed(instance->memory, sizeof *history);
    history->instance = instance;
    return history;
}

void history_destroy(struct metric_history *history) {
    if (history)
        memory_free(history->instance->memory, history);
}

void history_tick(struct metric_history *history) {
    const struct instance *instance = history->instance;
    int64_t span_us = instance->monotonic_us - history->began_us;
    read_columns(history);
    if (!history->began_us) {
        begin_sample(history);
    } else if (span_us >= SAMPLE_US) {
        history->growing.uptime_ms = (instance->monotonic_us - instance->started_us) / 1000;
        history->growing.span_ms = (uint64_t)span_us / 1000;
        history->samples[history->count++ % SAMPLE_COUNT] = history->growing;
        begin_sample(history);
    }
}

void history_write(const struct metric_history *history, uint64_t after, struct json *json) {
    uint64_t oldest = history->count - MIN(history->count, SAMPLE_COUNT);
    uint64_t first = MIN(MAX(after, oldest), history->count), end = MIN(first + SAMPLES_PER_REPLY, history->count);
    json_open(json, "samples", '[');
    for (uint64_t number = first; number < end; number++) {
        const struct history_sample *sample = &history->samples[number % SAMPLE_COUNT];
        json_open(json, NULL, '{');
        json_count(json, "uptime_ms", (uint64_t)sample->uptime_ms);
        json_count(json, "span_ms", sample->span_ms);
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            json_count(json, columns[i].metric, sample->values[i]);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_count(json, "last", end);
    json_bool(json, "more", end < history->count);
}
