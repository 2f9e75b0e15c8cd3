/* What an audit found. A report holds no pointers, so a copy of it can go to another thread. */
#pragma once

#include "audit/finding.h"
#include "audit/shape.h"
#include "keyspace/capacity.h"

enum {
    AUDIT_KEY_BYTES = 120,
    AUDIT_PREFIXES = 50,
    AUDIT_EVENT_PREFIXES = 12,
    AUDIT_LARGEST = 20,
    AUDIT_SAVINGS = 12,
    AUDIT_BATCHES = 32,
    AUDIT_PERIODS = 60,
    AUDIT_HOT_NAMES = 10,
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

struct key_totals {
    uint64_t keys, bytes, bytes_without_ttl;
    uint64_t keys_by_ttl[TTL_BAND_COUNT];
    struct name_forms timed_forms, untimed_forms; /* the second without the spared keys */
    uint64_t spared_keys;     /* of those without a TTL: streams, and the ones that a rule pins or exempts */
    uint64_t untimed_streams; /* of those, the ones that are spared only for being streams */
    uint64_t permanent_keys;  /* of those without a TTL: the ones from folded groups in which no key has one */
};

/* A key counts in one row only: that of the narrowest group that was worth keeping. */
struct prefix_row {
    struct audit_prefix prefix;
    struct key_totals totals;
    int64_t db; /* AUDIT_ALL_DATABASES if its keys are in several */
    struct example_key untimed[FINDING_EXAMPLES], timed;
};

/* What value-compression would save. */
struct saving_row {
    struct audit_prefix prefix;
    uint64_t bytes; /* of its strings and small collections that are not compressed yet */
    uint64_t saved_bytes;
};

struct large_key {
    uint64_t bytes, name_length;
    int64_t ttl_ms;   /* negative for none */
    int64_t elements; /* negative for a string, or if unknown */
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

enum hot_list {
    HOT_READ_KEYS,
    HOT_WRITTEN_KEYS,
    HOT_READ_PREFIXES,
    HOT_WRITTEN_PREFIXES,
    HOT_LIST_COUNT
};

/* Estimates for about the last minute, the busiest first. */
struct hot_names {
    int64_t span_ms;
    uint64_t reads, writes; /* of all keys */
    size_t counts[HOT_LIST_COUNT];
    struct hot_name {
        uint64_t uses;
        uint32_t db; /* of a key */
        struct example_key name;
    } names[HOT_LIST_COUNT][AUDIT_HOT_NAMES];
};

/* What the server says of itself. A number that is unknown is 0. */
struct server_facts {
    char name[AUDIT_WORD_SIZE], policy[AUDIT_WORD_SIZE];
    bool is_ebb;
    bool is_lone_replica; /* outside a cluster, so the tool cannot find its primary */
    uint64_t used_bytes, limit_bytes;
    uint64_t container_bytes; /* or the machine's, where there is no container */
    uint64_t keys_calls;      /* of the KEYS command */
    bool has_quotas, has_curve;
    struct capacity_curve curve; /* of the last minutes */
};

/* The server's counters at one time. */
struct traffic_sample {
    int64_t time_ms;
    uint64_t hits, misses, evicted_keys;
};

struct audit_report {
    int64_t started_unix_ms, duration_ms;
    int64_t db;                 /* the one that was audited, or AUDIT_ALL_DATABASES */
    struct audit_prefix within; /* that all audited keys start with */
    struct server_facts server;
    struct traffic_sample traffic;
    struct key_totals totals;
    bool has_events;         /* whether `evicted`, `wiped` and `hot` are known: only Ebb can tell */
    bool prefixes_are_exact; /* if not, there were too many, and a row may have lost keys to a shorter prefix */
    uint64_t pinned_bytes;   /* with those that a rule's policy or reserve keeps from eviction */

    /* The heaviest, the largest or the worst comes first; batches are in order of time. */
    size_t prefix_count, evicted_count, wiped_count, largest_count, batch_count;
    struct prefix_row prefixes[AUDIT_PREFIXES];
    struct prefix_row evicted[AUDIT_EVENT_PREFIXES], wiped[AUDIT_EVENT_PREFIXES]; /* with the TTLs that they had */
    struct large_key largest[AUDIT_LARGEST];
    size_t saving_count;
    struct saving_row savings[AUDIT_SAVINGS];
    struct expiry_batch batches[AUDIT_BATCHES];
    struct finding_list findings;
    struct hot_names hot;
    /* Keys that fall due in each period from the start of the audit. */
    uint64_t forecast[FORECAST_SCALE_COUNT][AUDIT_PERIODS];
};

static inline uint64_t totals_keys_with_ttl(const struct key_totals *totals) {
    return totals->keys - totals->keys_by_ttl[TTL_NONE];
}

/* Those without a TTL that advice may give one. */
static inline uint64_t totals_keys_lacking_ttl(const struct key_totals *totals) {
    return totals->keys_by_ttl[TTL_NONE] - totals->spared_keys;
}

static inline struct example_key example_key_of(struct slice name) {
    struct example_key key = {.length = (uint8_t)MIN(name.length, AUDIT_EXAMPLE_BYTES + 1)};
    memcpy(key.bytes, name.data, MIN(name.length, AUDIT_EXAMPLE_BYTES));
    return key;
}
