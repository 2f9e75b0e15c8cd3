/*
 * Rules: what is to hold for the keys under a prefix, whichever command writes them. Only the rule with the longest
 * matching prefix applies. Deadlines are left alone while loading or replaying, as those were ruled once already.
 */
#pragma once

#include "base/text.h"
#include "keyspace/keyspace.h"
#include "keyspace/rules/prefix_tree.h"
#include "keyspace/rules/terms.h"
#include "keyspace/tenants/tenant.h"

struct options;
struct metrics;

struct rule {
    struct prefix prefix;
    struct rule_terms terms;
    struct rule_counts counts;
    struct tenant tenant;
};

/* Adds a rule, or replaces the terms of the one with this prefix. Keys that exist gain or lose their pin at once, and
   keep their deadline until they are next written. False past the limits of prefix_tree.h. */
bool rules_set(struct keyspace *keyspace, struct slice prefix, const struct rule_terms *terms, struct text *error);
/* False when there is no such rule. */
bool rules_remove(struct keyspace *keyspace, struct slice prefix);
void rules_clear(struct keyspace *keyspace);
void rules_reset_counts(struct keyspace *keyspace);

/* In the order of their prefixes. A rule lasts until it is removed. */
size_t rules_count(const struct keyspace *keyspace);
const struct rule *rules_at(const struct keyspace *keyspace, size_t index);
/* The one that applies to the key, or NULL. */
const struct rule *rules_match(const struct keyspace *keyspace, struct slice key);
/* The same, for one who counts what the rule does. */
struct rule *rules_find(struct keyspace *keyspace, struct slice key);
/* Whether any has single-flight or refresh-ahead. */
bool rules_have_flights(const struct keyspace *keyspace);

static inline bool rule_has_flights(const struct rule *rule) {
    return rule->terms.single_flight_ms || rule->terms.refresh_ahead_ms;
}

/* `rule` may be NULL. */
static inline bool rule_gives_ttl(const struct rule *rule) {
    return rule && (rule->terms.default_ttl_ms || rule->terms.max_ttl_ms || rule->terms.sliding_ms);
}

static inline uint64_t rule_acts(const struct rule *rule) {
    return rule_counts_acts(&rule->counts);
}

/* For a TTL that a user gave as relative: the deadline, put off by the key's jitter. */
int64_t rules_jitter(struct keyspace *keyspace, struct entry *entry, int64_t deadline_ms);

/* Call after each command, with no entry held. Gives the keys that it wrote their default-ttl, max-ttl and sliding TTL,
   and announces each as CHANGE_RULED and as "expire". A sliding TTL that is only put off gets no "expire", which would
   fail a WATCH. Returns how many were put off in that way. */
size_t rules_enforce(struct keyspace *keyspace);
bool rules_await_enforcement(const struct keyspace *keyspace);

/* Declares the `rule` directive and the metrics. */
void rules_declare(struct keyspace *keyspace, struct options *options, struct metrics *metrics);
