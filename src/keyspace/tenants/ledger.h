/*
 * Counts the keys and bytes of each rule as the tables change, and keeps the hashes of those keys that eviction has to
 * find by their rule. The keys that match no rule count as one more rule's. Private to keyspace/.
 */
#pragma once

#include "keyspace/eviction/eviction.h"
#include "keyspace/rules/rules.h"
#include "keyspace/tenants/hash_bag.h"

enum {
    /* What a key's place in the index counts as, here as in MEMORY USAGE. */
    TENANT_KEY_BYTES = 9
};

/* A tenant's keys in one table. Each pair is of those without a deadline, and of those with one. */
struct tenant_share {
    struct table *table;
    struct tenant_share *next;
    uint64_t keys[2];
    size_t bytes[2];
    struct hash_bag hashes[2];
};

struct tenants {
    struct table_observer observer;
    struct rule others;
    bool has_quotas;
    bool is_guarded; /* some rule has a reserve or a policy, so eviction finds all its candidates by rule */
    bool any_uses_clock;
    bool is_counting;
    struct chain over;
    bool has_debts, has_waiters;
    /* No quota that refuses writes is nearer than this. */
    int64_t slack_bytes;
    size_t least_quota_bytes;
    struct rule *writer; /* if it is within its reserve: it may evict its own keys */
    /* While guarded: what the server's policy may choose from, and what any policy may take. */
    struct stock offered;
    size_t available_bytes;
    struct tenant_share *dying;
};

void ledger_init(struct keyspace *keyspace);
/* Call when the rules, the limit or the policy have changed. */
void ledger_apply_settings(struct keyspace *keyspace);
/* The rule has gained or lost keys by a change to the rules. NULL stands for the keys without one. */
void ledger_recount(struct keyspace *keyspace, struct rule *rule);
/* Before the rule is freed. */
void ledger_forget_rule(struct keyspace *keyspace, struct rule *rule);
void ledger_note_flush(struct keyspace *keyspace, struct table *table);
/* Each is false when there is nothing to do. */
bool ledger_count_step(struct keyspace *keyspace);
bool ledger_free_step(struct keyspace *keyspace);

/* Every rule, and last the others. NULL at the end. */
struct rule *ledger_tenant_at(const struct keyspace *keyspace, size_t index);
struct rule *ledger_tenant_of(const struct keyspace *keyspace, struct slice key);
/* The keys that the tenant's own policy may take. */
struct stock ledger_evictable(const struct rule *rule);
/* To prefetch: what adding a key of this hash will read, or NULL. */
const void *ledger_place_of(const struct rule *rule, const struct table *table, uint64_t hash);
