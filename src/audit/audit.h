/* An audit: it is fed the keys one by one, in fixed memory, and ends in a report. No I/O and no clock. */
#pragma once

#include "audit/prefixes.h"
#include "audit/report.h"

struct rule;

struct audited_key {
    struct slice name;
    const char *type;
    uint32_t db;
    uint64_t bytes;
    int64_t deadline_unix_ms; /* negative for none */
};

/* What the findings need beside the keys. */
struct audit_context {
    struct server_facts server;
    const struct traffic_sample *traffic; /* of the last minutes, the oldest first; at least one */
    size_t traffic_count;
    /* Both NULL where they are unknown. They are used up. */
    struct prefix_tally *evicted, *wiped;
    /* The rule that applies to a key, or NULL; may itself be NULL. */
    const struct rule *(*find_rule)(const void *rules, struct slice key);
    const void *rules;
};

struct audit;

/* An audit lives in a block of this size, which is the caller's. */
size_t audit_size(void);
/* TTLs count from `unix_ms`. `db` is only noted in the report. */
struct audit *audit_start(void *block, int64_t unix_ms, int64_t db, uint64_t seed);
void audit_add(struct audit *audit, const struct audited_key *key);
/* The audit is used up. */
void audit_finish(struct audit *audit, int64_t unix_ms, const struct audit_context *context,
                  struct audit_report *report);
