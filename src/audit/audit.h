/* An audit: it is fed the keys one by one, in fixed memory, and ends in a report. No I/O and no clock. */
#pragma once

#include "audit/prefixes.h"
#include "audit/report.h"

struct rule;

enum {
    AUDIT_SAMPLE_BYTES = 2048
};

struct audited_key {
    struct slice name;
    const char *type;
    uint32_t db;
    uint64_t bytes;
    int64_t deadline_unix_ms;                    /* negative for none */
    int64_t elements;                            /* as in struct large_key */
    bool is_pinned, is_exempt, resists_eviction; /* by its rule */
};

/* What the findings need beside the keys. */
struct audit_context {
    struct server_facts server;
    const struct traffic_sample *traffic; /* of the last minutes, the oldest first; at least one */
    size_t traffic_count;
    /* All three NULL where they are unknown. The tallies are used up. */
    struct prefix_tally *evicted, *wiped;
    const struct hot_names *hot;
    /* The rule that applies to a key, or NULL; may itself be NULL. */
    const struct rule *(*find_rule)(const void *rules, struct slice key);
    const void *rules;
};

struct audit;

/* Whether advice must leave its keys' TTLs alone: its only term is `none`, or an expiry sets off work, by on-expire. */
bool audit_rule_exempts(const struct rule *rule);
bool audit_rule_has_quota(const struct rule *rule);
/* By a pin, a reserve or the policy noeviction. `rule` may be NULL. */
bool audit_rule_resists_eviction(const struct rule *rule);

/* Whether advice may copy the terms of the rule that applies, or NULL, to a rule for `prefix`. A copy of a quota would
   take those keys out of the first one. */
bool audit_rule_may_be_extended(const struct rule *rule, struct slice prefix);

/* An audit lives in a block of this size, which is the caller's. */
size_t audit_size(void);
/* TTLs count from `unix_ms`. `db` is only noted in the report. Keys that do not start with `within`, which has at most
   AUDIT_PREFIX_BYTES, are passed over, and the others are grouped by what follows it. */
struct audit *audit_start(void *block, int64_t unix_ms, int64_t db, struct slice within, uint64_t seed);
void audit_add(struct audit *audit, const struct audited_key *key);
/* For the estimate of compression: call after audit_add, unless the key is compressed or exempt from that. If this
   returns true, give the next call up to AUDIT_SAMPLE_BYTES of the value, which for a collection is its elements in a
   row. */
bool audit_wants_value(struct audit *audit, const struct audited_key *key);
void audit_add_value(struct audit *audit, struct slice value);
/* The audit is used up. The caller may add findings of its own afterwards. */
void audit_finish(struct audit *audit, int64_t unix_ms, const struct audit_context *context,
                  struct audit_report *report);
/* Adds the findings about the largest keys. Call it once their elements are counted. */
void audit_check_largest(struct audit_report *report);
