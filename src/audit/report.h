/* What an audit found. A report holds no pointers, so a copy of it can go to another thread. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum {
    AUDIT_PREFIX_BYTES = 47,
    AUDIT_KEY_BYTES = 120,
    AUDIT_WORD_SIZE = 40,
    AUDIT_PREFIXES = 50,
    AUDIT_EVENT_PREFIXES = 12,
    AUDIT_LARGEST = 20,
    AUDIT_BATCHES = 32,
    AUDIT_FINDINGS = 32,
    AUDIT_PERIODS = 60,
    AUDIT_ALL_DATABASES = -1,
};

enum ttl_band {
    TTL_UNDER_MINUTE,
    TTL_UNDER_TEN_MINUTES,
    TTL_UNDER_HOUR,
    TTL_UNDER_DAY,
    TTL_UNDER_WEEK,
    TTL_LONGER,
    TTL_NONE,
    TTL_BAND_COUNT
};

/* The empty one stands for the keys that come under no other. */
struct audit_prefix {
    uint8_t length;
    char bytes[AUDIT_PREFIX_BYTES];
};

struct key_totals {
    uint64_t keys, bytes, bytes_without_ttl;
    uint64_t keys_by_ttl[TTL_BAND_COUNT];
};

/* A key counts in one row only: that of the longest prefix that was worth keeping. */
struct prefix_row {
    struct audit_prefix prefix;
    struct key_totals totals;
};

struct large_key {
    uint64_t bytes, name_length;
    int64_t ttl_ms; /* negative for none */
    uint32_t db;
    char type[AUDIT_WORD_SIZE];
    char name[AUDIT_KEY_BYTES]; /* its start, if it is longer */
};

/* A second in which far more keys fall due than in those around it. */
struct expiry_batch {
    int64_t unix_s;
    uint64_t keys;
    struct audit_prefix prefix; /* of most of them */
};

enum forecast_scale {
    FORECAST_SECONDS,
    FORECAST_MINUTES,
    FORECAST_HOURS,
    FORECAST_SCALE_COUNT
};

enum severity {
    SEVERITY_OK,
    SEVERITY_NOTICE,
    SEVERITY_WARNING,
    SEVERITY_CRITICAL,
    SEVERITY_COUNT
};

/* Its texts are printable ASCII. A fix that does not apply is empty. */
struct finding {
    enum severity severity;
    char id[AUDIT_WORD_SIZE];
    struct audit_prefix prefix;
    char message[640];
    char directive[288]; /* the fix, as a line of the configuration */
    char command[304];   /* the same, for a running server */
    char shell[288];     /* a run of `ebb` for the keys that are there already; it only counts */
};

/* What the server says of itself. A number that is unknown is 0. */
struct server_facts {
    char name[AUDIT_WORD_SIZE], policy[AUDIT_WORD_SIZE];
    bool is_ebb;
    uint64_t used_bytes, limit_bytes;
    uint64_t container_bytes; /* or the machine's, where there is no container */
    uint64_t keys_calls;      /* of the KEYS command */
};

/* The server's counters at one time. */
struct traffic_sample {
    int64_t time_ms;
    uint64_t hits, misses, evicted_keys;
};

struct audit_report {
    int64_t started_unix_ms, duration_ms;
    int64_t db; /* the one that was audited, or AUDIT_ALL_DATABASES */
    struct server_facts server;
    struct traffic_sample traffic;
    struct key_totals totals;
    bool has_events;         /* whether `evicted` and `wiped` are known: only Ebb can tell */
    bool prefixes_are_exact; /* if not, there were too many, and a row may have lost keys to a shorter prefix */
    enum severity severity;  /* of the worst finding */

    /* The heaviest, the largest or the worst comes first; batches are in order of time. */
    size_t prefix_count, evicted_count, wiped_count, largest_count, batch_count, finding_count;
    struct prefix_row prefixes[AUDIT_PREFIXES];
    struct prefix_row evicted[AUDIT_EVENT_PREFIXES], wiped[AUDIT_EVENT_PREFIXES]; /* with the TTLs that they had */
    struct large_key largest[AUDIT_LARGEST];
    struct expiry_batch batches[AUDIT_BATCHES];
    struct finding findings[AUDIT_FINDINGS];
    /* Keys that fall due in each period from the start of the audit. */
    uint64_t forecast[FORECAST_SCALE_COUNT][AUDIT_PERIODS];
};

static inline struct slice audit_prefix_slice(const struct audit_prefix *prefix) {
    return (struct slice){prefix->bytes, prefix->length};
}

static inline uint64_t totals_keys_with_ttl(const struct key_totals *totals) {
    return totals->keys - totals->keys_by_ttl[TTL_NONE];
}
