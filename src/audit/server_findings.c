/* Findings about the server as a whole: its limit, its policy and its traffic. */
#include <inttypes.h>
#include <stdio.h>

#include "audit/findings.h"
#include "audit/wording.h"
#include "base/duration.h"

enum {
    /* Redis forks to save, and counts neither fragmentation nor all of its buffers. */
    REDIS_CONTAINER_PERCENT = 75,
    EBB_CONTAINER_PERCENT = 90,
    FULL_PERCENT = 80,
    NEARLY_REFUSING_PERCENT = 95,
    LITTLE_TO_EVICT_PERCENT = 20,
    STEADY_SAMPLES_MIN = 3,
    LOOKUPS_MIN = 1000,
    HIT_RATIO_FALL_PERCENT = 10,
    SLOW_KEYS_MIN = 10000,
};

static uint64_t percent_of(uint64_t amount, unsigned percent) {
    return (uint64_t)((__uint128_t)amount * percent / 100);
}

static uint64_t safe_limit_bytes(const struct server_facts *server) {
    unsigned percent = server->is_ebb ? EBB_CONTAINER_PERCENT : REDIS_CONTAINER_PERCENT;
    return server->container_bytes ? percent_of(server->container_bytes, percent) : UINT64_MAX;
}

static void add_with_setting(struct audit_report *report, struct finding *finding, const char *name,
                             const char *value) {
    (void)snprintf(finding->directive, sizeof finding->directive, "%s %s", name, value);
    (void)snprintf(finding->command, sizeof finding->command, "CONFIG SET %s %s", name, value);
    finding_add(report, finding);
}

static void add_with_limit(struct audit_report *report, struct finding *finding, uint64_t limit_bytes) {
    char value[AUDIT_WORD_SIZE];
    (void)snprintf(value, sizeof value, "%" PRIu64 "mb", MAX(limit_bytes / MIB, 1));
    add_with_setting(report, finding, "maxmemory", value);
}

/* Advises twice the limit, as far as the container allows. */
static void add_with_more_memory(struct audit_report *report, struct finding *finding) {
    const struct server_facts *server = &report->server;
    uint64_t limit_bytes = MIN(2 * server->limit_bytes + MIB - 1, safe_limit_bytes(server));
    if (server->limit_bytes && limit_bytes / MIB * MIB > server->limit_bytes)
        add_with_limit(report, finding, limit_bytes);
    else
        finding_add(report, finding);
}

static void check_limit(struct audit_report *report) {
    const struct server_facts *server = &report->server;
    uint64_t safe_bytes = safe_limit_bytes(server);
    if (!server->limit_bytes) {
        struct finding finding = finding_make(
            SEVERITY_WARNING, "no-maxmemory",
            "There is no maxmemory. The server uses %s, and nothing stops it from growing until the kernel kills it.",
            wording_bytes(server->used_bytes).text);
        add_with_limit(report, &finding, server->container_bytes ? safe_bytes : MAX(2 * server->used_bytes, GIB));
    } else if (server->limit_bytes > safe_bytes) {
        struct finding finding = finding_make(
            server->limit_bytes >= server->container_bytes ? SEVERITY_CRITICAL : SEVERITY_WARNING,
            "limit-near-container",
            "maxmemory is %s, or %s of the %s that the container or machine has. The kernel may kill the server "
            "before it reaches its own limit.",
            wording_bytes(server->limit_bytes).text, wording_share(server->limit_bytes, server->container_bytes).text,
            wording_bytes(server->container_bytes).text);
        add_with_limit(report, &finding, safe_bytes);
    }
}

static void check_policy(struct audit_report *report) {
    const struct server_facts *server = &report->server;
    const struct key_totals *totals = &report->totals;
    uint64_t evictable_bytes = totals->bytes - totals->bytes_without_ttl;
    bool is_full = server->used_bytes > percent_of(server->limit_bytes, FULL_PERCENT);
    if (strcmp(server->policy, "noeviction") == 0 && is_full) {
        bool is_critical = server->used_bytes > percent_of(server->limit_bytes, NEARLY_REFUSING_PERCENT);
        struct finding finding = finding_make(
            is_critical ? SEVERITY_CRITICAL : SEVERITY_WARNING, "noeviction-nearly-full",
            "Memory is at %s of maxmemory under noeviction: at 100%%, writes are refused. Raise the limit, or if this "
            "is a cache, choose a maxmemory-policy that evicts, such as allkeys-lru.",
            wording_share(server->used_bytes, server->limit_bytes).text);
        add_with_more_memory(report, &finding);
    } else if (slice_starts_with(slice_of(server->policy), SLICE("volatile-")) && report->db == AUDIT_ALL_DATABASES &&
               evictable_bytes < percent_of(totals->bytes, LITTLE_TO_EVICT_PERCENT)) {
        struct finding finding = finding_make(
            is_full ? SEVERITY_CRITICAL : SEVERITY_WARNING, "little-to-evict",
            "The policy %s evicts only keys with a TTL, and they hold %s of the data (%s). Once they are gone, writes "
            "are refused. Give cached keys a TTL, or pin what must stay and let the policy take any other key.",
            wording_name(slice_of(server->policy)).text, wording_share(evictable_bytes, totals->bytes).text,
            wording_bytes(evictable_bytes).text);
        add_with_setting(report, &finding, "maxmemory-policy", "allkeys-lru");
    }
}

/* Steady: in at least half of the intervals of the last minute. */
static void check_eviction(struct audit_report *report, const struct audit_context *context) {
    const struct traffic_sample *last = context->traffic + context->traffic_count - 1, *first = last;
    size_t evicting = 0;
    for (; first > context->traffic && last->time_ms - first->time_ms < MINUTE_MS; first--)
        evicting += first->evicted_keys > first[-1].evicted_keys;
    if (evicting >= STEADY_SAMPLES_MIN && 2 * evicting >= (size_t)(last - first)) {
        struct finding finding = finding_make(
            SEVERITY_WARNING, "steady-eviction",
            "Keys are evicted steadily: %s in the last %s. More is written than fits; raise the limit or shorten TTLs.",
            wording_count(last->evicted_keys - first->evicted_keys).text,
            wording_duration(last->time_ms - first->time_ms).text);
        add_with_more_memory(report, &finding);
    } else if (last->evicted_keys) {
        struct finding finding = finding_make(SEVERITY_NOTICE, "past-eviction",
                                              "Eviction has taken %s since the statistics were last reset.",
                                              wording_counted(last->evicted_keys, "key").text);
        add_with_more_memory(report, &finding);
    }
}

static uint64_t lookups(const struct traffic_sample *sample) {
    return sample->hits + sample->misses;
}

/* By how much the ratio since `split` is below the one before it; 0 where either rests on too little. */
static double fall_at(const struct audit_context *context, const struct traffic_sample *split) {
    const struct traffic_sample *last = context->traffic + context->traffic_count - 1;
    uint64_t later = lookups(last) - lookups(split), sampled = lookups(last) - lookups(context->traffic);
    if (lookups(split) < LOOKUPS_MIN || later < MAX(LOOKUPS_MIN, sampled / 10))
        return 0;
    return (double)split->hits / (double)lookups(split) - (double)(last->hits - split->hits) / (double)later;
}

static void check_hit_ratio(struct audit_report *report, const struct audit_context *context) {
    const struct traffic_sample *last = context->traffic + context->traffic_count - 1, *worst = last;
    for (const struct traffic_sample *split = context->traffic; split < last; split++)
        worst = fall_at(context, split) >= fall_at(context, worst) ? split : worst;
    if (100 * fall_at(context, worst) < HIT_RATIO_FALL_PERCENT)
        return;
    bool evicts = last->evicted_keys > context->traffic->evicted_keys;
    struct finding finding = finding_make(
        SEVERITY_WARNING, "falling-hit-ratio", "The hit ratio has fallen from %s to %s in the last %s. %s",
        wording_share(worst->hits, lookups(worst)).text,
        wording_share(last->hits - worst->hits, lookups(last) - lookups(worst)).text,
        wording_duration(last->time_ms - worst->time_ms).text,
        evicts ? "Keys were evicted meanwhile, so those in use may no longer fit."
               : "Nothing was evicted, so more memory would not help: look for keys that expired together, which a "
                 "jitter rule prevents, for TTLs that are too short, and for a client that asks for new names.");
    if (evicts)
        add_with_more_memory(report, &finding);
    else
        finding_add(report, &finding);
}

static void check_keys_calls(struct audit_report *report) {
    if (!report->server.keys_calls)
        return;
    struct finding finding = finding_make(
        report->totals.keys >= SLOW_KEYS_MIN ? SEVERITY_WARNING : SEVERITY_NOTICE, "keys-command",
        "KEYS was called %s since the statistics were last reset. It holds up every client while it walks all keys. "
        "List keys with SCAN, and clean up with ebb sweep.",
        wording_counted(report->server.keys_calls, "time").text);
    (void)snprintf(finding.shell, sizeof finding.shell, "ebb sweep PATTERN");
    finding_add(report, &finding);
}

void findings_for_server(struct audit_report *report, const struct audit_context *context) {
    /* A server that hides its memory settings has no policy to show either. */
    if (report->server.policy[0])
        check_limit(report);
    if (report->server.limit_bytes)
        check_policy(report);
    check_eviction(report, context);
    check_hit_ratio(report, context);
    check_keys_calls(report);
}
