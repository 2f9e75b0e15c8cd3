/* The terms that a rule can have and what it counts, each declared once. Parsing, CONFIG REWRITE, EBB RULE LIST and
   /metrics read these rows. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* One of the two. The second is of maxmemory. */
struct rule_size {
    int64_t bytes, percent;
};

enum departure_reason {
    DEPARTURE_EXPIRED,
    DEPARTURE_EVICTED,
    DEPARTURE_FIELD_EXPIRED,
    DEPARTURE_REASON_COUNT
};

enum {
    RULE_STREAM_NAME_MAX_BYTES = 127
};

struct rule_stream_name {
    uint8_t length;
    char bytes[RULE_STREAM_NAME_MAX_BYTES];
};

/* Each is 0 when not given. */
struct rule_terms {
    int64_t jitter_ms, jitter_percent; /* one at most */
    int64_t default_ttl_ms;
    int64_t max_ttl_ms; /* a key without a TTL is above it too */
    struct rule_size quota, reserve;
    int policy; /* read it with rule_policy */
    int64_t sliding_ms, single_flight_ms, refresh_ahead_ms;
    bool pin, no_compression;
    struct rule_stream_name streams[DEPARTURE_REASON_COUNT];
};

/* Empty when there is none. */
static inline struct slice rule_stream(const struct rule_terms *terms, enum departure_reason reason) {
    return (struct slice){terms->streams[reason].bytes, terms->streams[reason].length};
}

struct rule_counts {
    uint64_t bytes, keys; /* what it holds now */
    uint64_t hits, misses, expired, expired_fields, evicted, refused;
    uint64_t jittered, defaulted, capped, pinned;
    uint64_t renewed, flights, waited, flight_timeouts, refreshed;
    uint64_t streamed, values_omitted, entries_dropped;
};

struct rule_counter {
    const char *name;   /* in EBB RULE LIST */
    size_t offset;      /* in struct rule_counts */
    bool is_act;        /* it adds to the rule's "acted" */
    const char *metric; /* in /metrics, or NULL. One that does not end in "_total" is a gauge */
    const char *help;
};

/* Ends with a row that has no name. */
extern const struct rule_counter rule_counters[];

static inline uint64_t rule_counter_read(const struct rule_counter *counter, const struct rule_counts *counts) {
    return *(const uint64_t *)(const void *)((const char *)counts + counter->offset);
}

/* 0 if it is not given, or is a share and there is no limit. */
size_t rule_size_bytes(struct rule_size size, size_t limit_bytes);
/* An enum eviction_policy: the rule's own, or else the server's. */
int rule_policy(const struct rule_terms *terms, int server_policy);

uint64_t rule_counts_acts(const struct rule_counts *counts);

/* The words after the prefix, as "default-ttl 10m max-ttl 1h". */
bool rule_parse_terms(const struct slice *words, size_t count, struct rule_terms *terms, struct text *error);
/* Appends them, each after a space. */
void rule_format_terms(struct text *to, const struct rule_terms *terms);
/* The prefix, quoted if it needs to be, and the terms: what follows `rule` in the configuration. */
void rule_format(struct text *to, struct slice prefix, const struct rule_terms *terms);
