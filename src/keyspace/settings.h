/* The keyspace's options and statistics. */
#pragma once

#include "keyspace/keyspace.h"

struct options;
struct metrics;

enum eviction_policy {
    POLICY_VOLATILE_LRU,
    POLICY_VOLATILE_LFU,
    POLICY_VOLATILE_RANDOM,
    POLICY_VOLATILE_TTL,
    POLICY_VOLATILE_ADAPTIVE,
    POLICY_ALLKEYS_LRU,
    POLICY_ALLKEYS_LFU,
    POLICY_ALLKEYS_RANDOM,
    POLICY_ALLKEYS_ADAPTIVE,
    POLICY_NOEVICTION,
    POLICY_COUNT,
};

enum expire_strategy {
    EXPIRE_EXACT,
    EXPIRE_SAMPLED,
    EXPIRE_LAZY
};
enum clock_step {
    CLOCK_STEP_FOLLOW,
    CLOCK_STEP_HOLD
};

struct keyspace_settings {
    int64_t databases;
    int policy; /* enum eviction_policy */
    int64_t samples, lfu_log_factor, lfu_decay_minutes;
    bool capacity_curve;
    int expire_strategy; /* enum expire_strategy */
    int64_t hz;
    int clock_step; /* enum clock_step */
    bool by_slot;   /* set by keyspace_index_by_slot */
};

struct keyspace_stats {
    uint64_t hits, misses;
    uint64_t expired_keys, expired_fields, expired_members, evicted_keys, dropped_keys, reclaimed_values;
    uint64_t expiry_lateness_sum_ms, expiry_lateness_max_ms;
    uint64_t clock_steps;
};

/* The names of the policies, in their order and ending with NULL. */
extern const char *const eviction_policy_names[];

/* After changing these directly or from a configuration file, call keyspace_apply_settings. */
struct keyspace_settings *keyspace_settings(struct keyspace *keyspace);
/* `databases` can change only while all are empty. */
void keyspace_apply_settings(struct keyspace *keyspace);
const struct keyspace_stats *keyspace_stats(const struct keyspace *keyspace);
void keyspace_declare(struct keyspace *keyspace, struct options *options, struct metrics *metrics);

/* Whether the policy takes only keys with a deadline. */
bool policy_is_volatile(enum eviction_policy policy);
bool policy_is_adaptive(enum eviction_policy policy);
/* Whether OBJECT FREQ answers under it, and OBJECT IDLETIME does not. */
bool policy_uses_frequency(enum eviction_policy policy);
