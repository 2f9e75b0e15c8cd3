#include "keyspace/settings.h"

#include <inttypes.h>

#include "base/metric.h"
#include "base/option.h"
#include "keyspace/database.h"
#include "keyspace/expiry/expiry.h"
#include "keyspace/state.h"

enum {
    HZ_MAX = 500
};

const char *const eviction_policy_names[] = {
    [POLICY_VOLATILE_LRU] = "volatile-lru",
    [POLICY_VOLATILE_LFU] = "volatile-lfu",
    [POLICY_VOLATILE_RANDOM] = "volatile-random",
    [POLICY_VOLATILE_TTL] = "volatile-ttl",
    [POLICY_VOLATILE_ADAPTIVE] = "volatile-adaptive",
    [POLICY_ALLKEYS_LRU] = "allkeys-lru",
    [POLICY_ALLKEYS_LFU] = "allkeys-lfu",
    [POLICY_ALLKEYS_RANDOM] = "allkeys-random",
    [POLICY_ALLKEYS_ADAPTIVE] = "allkeys-adaptive",
    [POLICY_NOEVICTION] = "noeviction",
    [POLICY_COUNT] = NULL,
};

bool policy_is_volatile(enum eviction_policy policy) {
    return policy < POLICY_ALLKEYS_LRU;
}

bool policy_is_adaptive(enum eviction_policy policy) {
    return policy == POLICY_ALLKEYS_ADAPTIVE || policy == POLICY_VOLATILE_ADAPTIVE;
}

bool policy_uses_frequency(enum eviction_policy policy) {
    return policy == POLICY_ALLKEYS_LFU || policy == POLICY_VOLATILE_LFU || policy_is_adaptive(policy);
}

struct keyspace_settings *keyspace_settings(struct keyspace *keyspace) {
    return &keyspace->settings;
}

const struct keyspace_stats *keyspace_stats(const struct keyspace *keyspace) {
    return &keyspace->stats;
}

void keyspace_apply_settings(struct keyspace *keyspace) {
    struct keyspace_settings *settings = &keyspace->settings;
    if (settings->databases != keyspace->database_count) {
        CHECK(chain_is_empty(&keyspace->live_tables));
        memory_free(keyspace->memory, keyspace->tables);
        keyspace->database_count = (uint32_t)settings->databases;
        keyspace->tables = memory_allocate_zeroed(keyspace->memory, keyspace->database_count * sizeof(struct table *));
    }
    settings->hz = MAX(1, MIN(settings->hz, HZ_MAX));
    CHAIN_EACH (link, &keyspace->live_tables)
        table_of_link(link)->exact_bounds = settings->policy == POLICY_VOLATILE_TTL;
    eviction_apply_settings(keyspace);
    ledger_apply_settings(keyspace);
    shadow_caches_apply_settings(keyspace);
    compression_apply_settings(keyspace);
    use_note_time(keyspace);
}

static bool apply(void *owner, struct text *error) {
    (void)error;
    keyspace_apply_settings(owner);
    return true;
}

#define SETTING(field) .offset = offsetof(struct keyspace, settings.field), .apply = apply

static const struct option_row option_rows[] = {
    {"databases", .type = OPTION_INTEGER, .flags = OPTION_AT_START, SETTING(databases), .least = 1, .most = 1 << 20,
     .initial = "16", .help = "The number of databases."},
    {"maxmemory-policy", .type = OPTION_CHOICE, SETTING(policy), .choices = eviction_policy_names,
     .initial = "noeviction", .help = "Which keys go when maxmemory is reached."},
    {"maxmemory-samples", .type = OPTION_INTEGER, SETTING(samples), .least = 1, .most = SAMPLE_KEYS, .initial = "5",
     .help = "Eviction takes about the worst one in this many of the keys that it looks at."},
    {"lfu-log-factor", .type = OPTION_INTEGER, SETTING(lfu_log_factor), .most = INT32_MAX, .initial = "10",
     .help = "The higher, the more uses each step of a key's frequency counter takes."},
    {"lfu-decay-time", .type = OPTION_INTEGER, SETTING(lfu_decay_minutes), .most = INT32_MAX, .initial = "1",
     .help = "Minutes in which a frequency counter loses one; 0 for never."},
    {"capacity-curve", .type = OPTION_BOOL, SETTING(capacity_curve), .initial = "yes",
     .help = "Whether to model the hit ratio under other limits, for EBB CAPACITY."},
    {"expire-strategy", .type = OPTION_CHOICE, SETTING(expire_strategy),
     .choices = (const char *const[]){"exact", "sampled", "lazy", NULL}, .initial = "exact",
     .help = "How due keys that nobody touches go: at their deadline, by Redis's sampling, or not at all."},
    {"hz", .type = OPTION_INTEGER, SETTING(hz), .most = INT32_MAX, .initial = "10",
     .help = "Cycles a second of the sampled expire-strategy, kept within 1 to 500."},
    {"clock-step", .type = OPTION_CHOICE, SETTING(clock_step), .choices = (const char *const[]){"follow", "hold", NULL},
     .initial = "follow", .help = "When the system clock is stepped: obey it, or keep every key's remaining TTL."},
};

void keyspace_default_settings(struct keyspace *keyspace) {
    options_set_defaults(option_rows, COUNT_OF(option_rows), keyspace);
    compression_default_settings(keyspace);
    keyspace_apply_settings(keyspace);
}

static double read_lag(void *owner) {
    return (double)expiry_lag_ms(owner);
}

static double read_mean_lateness(void *owner) {
    const struct keyspace_stats *stats = keyspace_stats(owner);
    return stats->expired_keys ? (double)stats->expiry_lateness_sum_ms / (double)stats->expired_keys : 0;
}

static void reset_longest_lateness(void *owner) {
    ((struct keyspace *)owner)->stats.expiry_lateness_max_ms = 0;
}

static void reset_reads(void *owner) {
    struct keyspace *keyspace = owner;
    keyspace->stats.hits = keyspace->stats.misses = 0;
    shadow_caches_restart_counts(keyspace);
}

static double read_pending_bytes(void *owner) {
    const struct keyspace *keyspace = owner;
    return (double)(keyspace->reclaim.pending_bytes + keyspace->usage->spare_bytes);
}

static void write_policy(void *owner, struct text *to) {
    text_printf(to, "%s", eviction_policy_names[keyspace_settings(owner)->policy]);
}

static void write_databases(void *owner, struct text *to) {
    for (uint32_t db = 0; db < database_count(owner); db++) {
        struct database_size size = database_size(owner, db);
        if (!size.keys)
            continue;
        text_printf(to, "db%" PRIu32 ":keys=%" PRIu64 ",expires=%" PRIu64 ",avg_ttl=%" PRId64, db, size.keys,
                    size.keys_with_deadline, size.mean_ttl_ms);
        if (size.hashes_with_deadlines)
            text_printf(to, ",subexpiry=%" PRIu64 ",keys_with_volatile_items=%" PRIu64, size.hashes_with_deadlines,
                        size.hashes_with_deadlines);
        text_printf(to, "\r\n");
    }
}

#define STAT(field) .offset = offsetof(struct keyspace, stats.field)

static const struct metric_row metric_rows[] = {
    {"memory", "maxmemory_policy", METRIC_TEXT, .write = write_policy, .help = "The eviction policy."},
    {"memory", "lazyfree_pending_objects", METRIC_GAUGE, .offset = offsetof(struct keyspace, reclaim.pending_values),
     .help = "Values that are gone and are still being freed."},
    {"memory", "lazyfree_pending_bytes", METRIC_GAUGE, .read = read_pending_bytes,
     .help = "Bytes that are unused and on their way back to the kernel."},
    {"memory", "lazyfreed_objects", METRIC_COUNTER, STAT(reclaimed_values), .help = "Values freed in the background."},
    {"stats", "expired_keys", METRIC_COUNTER, STAT(expired_keys), .help = "Keys removed because they were due."},
    {"stats", "expired_subkeys", METRIC_COUNTER, STAT(expired_fields),
     .help = "Hash fields and members removed as due."},
    {"stats", "expired_fields", METRIC_COUNTER, STAT(expired_fields), .help = "Valkey's name for expired_subkeys."},
    {"stats", "expired_members", METRIC_COUNTER, STAT(expired_members),
     .help = "Members of sets and sorted sets removed as due."},
    {"stats", "expiry_lag_ms", METRIC_GAUGE, .read = read_lag, .help = "How far behind exact expiry is now."},
    {"stats", "expiry_lateness_total_ms", METRIC_COUNTER, STAT(expiry_lateness_sum_ms),
     .help = "Time from deadline to removal, summed over all expired keys."},
    {"stats", "expiry_lateness_mean_ms", METRIC_GAUGE, .read = read_mean_lateness, .decimals = 2,
     .help = "Mean time from a key's deadline to its removal."},
    {"stats", "expiry_lateness_max_ms", METRIC_GAUGE, STAT(expiry_lateness_max_ms), .reset = reset_longest_lateness,
     .help = "Longest time from a key's deadline to its removal."},
    {"stats", "evicted_keys", METRIC_COUNTER, STAT(evicted_keys), .help = "Keys evicted to stay under maxmemory."},
    {"stats", "dropped_keys", METRIC_COUNTER, STAT(dropped_keys), .help = "Keys reclaimed after EBB DROP."},
    {"stats", "pending_drops", METRIC_GAUGE, .offset = offsetof(struct keyspace, drops.count),
     .help = "Calls of EBB DROP whose keys are still being reclaimed."},
    {"stats", "keyspace_hits", METRIC_COUNTER, STAT(hits), .reset = reset_reads, .help = "Reads that found their key."},
    {"stats", "keyspace_misses", METRIC_COUNTER, STAT(misses), .help = "Reads that did not."},
    {"stats", "clock_steps", METRIC_COUNTER, STAT(clock_steps), .help = "Steps of the system clock."},
    {"keyspace", "databases", METRIC_LINES, .write = write_databases, .help = "Keys and TTLs of each database."},
};

void keyspace_declare(struct keyspace *keyspace, struct options *options, struct metrics *metrics) {
    options_declare(options, option_rows, COUNT_OF(option_rows), keyspace);
    metrics_declare(metrics, metric_rows, COUNT_OF(metric_rows), keyspace);
    compression_declare(keyspace, options, metrics);
    rules_declare(keyspace, options, metrics);
}
