/* Findings about the server as a whole: its limit, its policy and its traffic. */
#include <inttypes.h>
#include <stdio.h>

#include "audit/advice.h"
#include "audit/findings.h"
#include "audit/wording.h"
#include "base/duration.h"

enum {
    FULL_PERCENT = 80,
    NEARLY_REFUSING_PERCENT = 95,
    HEADROOM_PERCENT = 150,
    LITTLE_TO_EVICT_PERCENT = 20,
    STEADY_SAMPLES_MIN = 3,
    LOOKUPS_MIN = 1000,
    HIT_RATIO_FALL_PERCENT = 10,
    SLOW_KEYS_MIN = 10000,
    HOT_KEY_USES_MIN = 300000,
    HOT_KEY_PERCENT = 25,
    LONG_STREAM_ENTRIES = 100000,
    LONG_STREAM_PERCENT = 25,
};

static uint64_t percent_of(uint64_t amount, unsigned percent) {
    return (uint64_t)((__uint128_t)amount * percent / 100);
}

static void advise_limit(struct finding *finding, uint64_t limit_bytes) {
    char value[AUDIT_WORD_SIZE];
    (void)snprintf(value, sizeof value, "%" PRIu64 "mb", MAX(limit_bytes / MIB, 1));
    finding_advise_setting(finding, "maxmemory", value);
}

static void advise_higher_limit(const struct server_facts *server, struct finding *finding, uint64_t wanted_bytes) {
    uint64_t limit_bytes = MIN(wanted_bytes + MIB - 1, advice_safe_limit_bytes(server));
    if (limit_bytes / MIB * MIB > server->limit_bytes)
        advise_limit(finding, limit_bytes);
}

/* Says what the capacity curve makes of more memory. Returns false if it shows that more would not help. */
static bool advise_by_curve(const struct server_facts *server, struct finding *finding) {
    const struct capacity_point *points = server->curve.points, *present = &points[CAPACITY_PRESENT_POINT];
    if (server->has_quotas &&
        (!server->limit_bytes || server->used_bytes < percent_of(server->limit_bytes, FULL_PERCENT))) {
        finding_say(finding, "The server is not full, so look for a prefix that is at its quota.");
        finding_advise_tool(finding, STEP_READS, AUDIT_NO_DATABASE, "call",
                            (struct slice[]){SLICE("EBB"), SLICE("RULE"), SLICE("LIST")}, 3);
        return false;
    }
    if (!server->has_curve) {
        finding_say(finding, server->is_ebb ? "There is no capacity curve to show that more memory would help."
                                            : "To learn whether more memory would help, give a trace to ebb simulate.");
        return true;
    }
    const struct capacity_point *best = &points[advice_best_point(&server->curve, advice_safe_limit_bytes(server))];
    if (server->curve.is_warming) {
        finding_say(finding, "The capacity curve is still warming up, so it cannot recommend a limit yet.");
    } else if (best > present) {
        finding_say(finding, "With %s, the hit ratio would rise from %.0f%% to about %.0f%%.",
                    wording_bytes(best->limit_bytes).text, 100 * present->hit_ratio, 100 * best->hit_ratio);
        advise_higher_limit(server, finding, best->limit_bytes);
    } else if (advice_best_point(&server->curve, UINT64_MAX) > CAPACITY_PRESENT_POINT) {
        finding_say(finding, "More memory would raise the hit ratio, but the container or machine has too little.");
    } else {
        finding_say(finding, "More memory would not raise the hit ratio: what is evicted is seldom read again.");
        return false;
    }
    finding_advise_tool(finding, STEP_READS, AUDIT_NO_DATABASE, "capacity", NULL, 0);
    return true;
}

static void check_limit(struct audit_report *report) {
    const struct server_facts *server = &report->server;
    uint64_t safe_bytes = advice_safe_limit_bytes(server);
    if (!server->limit_bytes) {
        struct finding finding = finding_make(
            SEVERITY_WARNING, "no-maxmemory",
            "There is no maxmemory. The server uses %s, and nothing stops it from growing until the kernel kills it.",
            wording_bytes(server->used_bytes).text);
        uint64_t limit_bytes = server->container_bytes ? safe_bytes : MAX(2 * server->used_bytes, GIB);
        if (limit_bytes > server->used_bytes + MIB)
            advise_limit(&finding, limit_bytes);
        finding_add(&report->findings, &finding);
    } else if (server->limit_bytes > safe_bytes) {
        struct finding finding = finding_make(
            server->limit_bytes >= server->container_bytes ? SEVERITY_CRITICAL : SEVERITY_WARNING,
            "limit-near-container",
            "maxmemory is %s, or %s of the %s that the container or machine has. The kernel may kill the server "
            "before it reaches its own limit.",
            wording_bytes(server->limit_bytes).text, wording_share(server->limit_bytes, server->container_bytes).text,
            wording_bytes(server->container_bytes).text);
        if (safe_bytes > server->used_bytes + MIB)
            advise_limit(&finding, safe_bytes);
        else
            finding_say(&finding, "A safe limit would not hold the present data: give the container more memory.");
        finding_add(&report->findings, &finding);
    }
}

/* The curve says nothing here, since no key can be evicted. */
static void check_noeviction(struct audit_report *report) {
    const struct server_facts *server = &report->server;
    bool is_critical = server->used_bytes > percent_of(server->limit_bytes, NEARLY_REFUSING_PERCENT);
    struct finding finding =
        finding_make(is_critical ? SEVERITY_CRITICAL : SEVERITY_WARNING, "noeviction-nearly-full",
                     "Memory is at %s of maxmemory under noeviction: at 100%%, writes are refused.",
                     wording_share(server->used_bytes, server->limit_bytes).text);
    finding_say(&finding, "If this is a cache, choose a maxmemory-policy that evicts, such as allkeys-adaptive or "
                          "allkeys-lru.");
    if (is_critical)
        advise_higher_limit(server, &finding, percent_of(server->used_bytes, HEADROOM_PERCENT));
    finding_add(&report->findings, &finding);
}

static void check_policy(struct audit_report *report) {
    const struct server_facts *server = &report->server;
    const struct key_totals *totals = &report->totals;
    uint64_t evictable_bytes = totals->bytes - totals->bytes_without_ttl;
    bool is_full = server->used_bytes > percent_of(server->limit_bytes, FULL_PERCENT);
    if (strcmp(server->policy, "noeviction") == 0 && is_full) {
        check_noeviction(report);
    } else if (slice_starts_with(slice_of(server->policy), SLICE("volatile-")) && report->db == AUDIT_ALL_DATABASES &&
               evictable_bytes < percent_of(totals->bytes, LITTLE_TO_EVICT_PERCENT)) {
        struct finding finding = finding_make(
            is_full ? SEVERITY_CRITICAL : SEVERITY_WARNING, "little-to-evict",
            "The policy %s evicts only keys with a TTL, and they hold %s of the data (%s). Once they are gone, writes "
            "are refused.",
            wording_name(slice_of(server->policy)).text, wording_share(evictable_bytes, totals->bytes).text,
            wording_bytes(evictable_bytes).text);
        finding_say(&finding, "Give cached keys a TTL. Only if every key may be lost, choose an allkeys policy.");
        finding_add(&report->findings, &finding);
    }
}

/* Steady: in at least half of the intervals of the last minute. */
static void check_eviction(struct audit_report *report, const struct audit_context *context) {
    const struct traffic_sample *last = context->traffic + context->traffic_count - 1, *first = last;
    size_t evicting = 0;
    for (; first > context->traffic && last->time_ms - first->time_ms < MINUTE_MS; first--)
        evicting += first->evicted_keys > first[-1].evicted_keys;
    if (evicting >= STEADY_SAMPLES_MIN && 2 * evicting >= (size_t)(last - first)) {
        struct finding finding =
            finding_make(SEVERITY_WARNING, "steady-eviction", "Keys are evicted steadily: %s in the last %s.",
                         wording_count(last->evicted_keys - first->evicted_keys).text,
                         wording_duration(last->time_ms - first->time_ms).text);
        if (!advise_by_curve(&report->server, &finding))
            finding.severity = SEVERITY_NOTICE;
        finding_add(&report->findings, &finding);
    } else if (last->evicted_keys) {
        struct finding finding = finding_make(SEVERITY_NOTICE, "past-eviction",
                                              "Eviction has taken %s since the statistics were last reset.",
                                              wording_counted(last->evicted_keys, "key").text);
        advise_by_curve(&report->server, &finding);
        finding_add(&report->findings, &finding);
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
    struct finding finding =
        finding_make(SEVERITY_WARNING, "falling-hit-ratio", "The hit ratio has fallen from %s to %s in the last %s.",
                     wording_share(worst->hits, lookups(worst)).text,
                     wording_share(last->hits - worst->hits, lookups(last) - lookups(worst)).text,
                     wording_duration(last->time_ms - worst->time_ms).text);
    if (last->evicted_keys > context->traffic->evicted_keys)
        advise_by_curve(&report->server, &finding);
    else
        finding_say(&finding, "Nothing was evicted, so more memory would not help: look for keys that expired "
                              "together, for TTLs that are too short, and for a client that asks for new names.");
    finding_add(&report->findings, &finding);
}

static void check_keys_calls(struct audit_report *report) {
    if (!report->server.keys_calls)
        return;
    struct finding finding = finding_make(
        report->totals.keys >= SLOW_KEYS_MIN ? SEVERITY_WARNING : SEVERITY_NOTICE, "keys-command",
        "KEYS was called %s since the statistics were last reset. List keys with SCAN, and delete by pattern with "
        "ebb sweep.",
        wording_counted(report->server.keys_calls, "time").text);
    finding_advise_tool(&finding, STEP_READS, AUDIT_NO_DATABASE, "call",
                        (struct slice[]){SLICE("SLOWLOG"), SLICE("GET")}, 2);
    finding_add(&report->findings, &finding);
}

static void check_hot_key(struct audit_report *report, enum hot_list list, uint64_t all_uses) {
    const struct hot_name *hottest = report->hot.names[list];
    if (hottest->uses < MAX(HOT_KEY_USES_MIN, percent_of(all_uses, HOT_KEY_PERCENT)))
        return;
    struct finding finding =
        finding_make(SEVERITY_NOTICE, "hot-key",
                     list == HOT_READ_KEYS ? "One key took %s of the reads in the last minute, about %s."
                                           : "One key took %s of the writes in the last minute, about %s.",
                     wording_share(hottest->uses, all_uses).text, wording_count(hottest->uses).text);
    finding_say(&finding, "More servers would not share that load: cache the key in the application, or split it.");
    finding.examples[0] = hottest->name;
    finding_advise_tool(&finding, STEP_READS, AUDIT_NO_DATABASE, "call",
                        (struct slice[]){SLICE("EBB"), SLICE("HOTKEYS")}, 2);
    finding_add(&report->findings, &finding);
}

/* No advice trims one, since only its owner knows which entries are done with. */
void audit_check_largest(struct audit_report *report) {
    for (const struct large_key *key = report->largest; key < report->largest + report->largest_count; key++) {
        if (strcmp(key->type, "stream") != 0 || key->ttl_ms >= 0 || key->elements < LONG_STREAM_ENTRIES ||
            key->bytes < percent_of(report->totals.bytes, LONG_STREAM_PERCENT) || key->name_length > AUDIT_KEY_BYTES)
            continue;
        struct slice name = {key->name, key->name_length};
        struct finding finding =
            finding_make(SEVERITY_NOTICE, "long-stream", "A stream has %s entries, which are %s of the data (%s).",
                         wording_count((uint64_t)key->elements).text,
                         wording_share(key->bytes, report->totals.bytes).text, wording_bytes(key->bytes).text);
        finding_say(&finding, "Entries stay after they are acknowledged. Check that its readers keep up, and trim it "
                              "with XTRIM or with the MAXLEN of XADD.");
        finding.examples[0] = example_key_of(name);
        finding_advise_tool(&finding, STEP_READS, key->db, "call",
                            (struct slice[]){SLICE("XINFO"), SLICE("GROUPS"), name}, 3);
        finding_add(&report->findings, &finding);
    }
}

void findings_for_server(struct audit_report *report, const struct audit_context *context) {
    if (report->within.length)
        return;
    /* A server that hides its memory settings has no policy to show either. */
    if (report->server.policy[0])
        check_limit(report);
    if (report->server.limit_bytes)
        check_policy(report);
    check_eviction(report, context);
    check_hit_ratio(report, context);
    check_keys_calls(report);
    check_hot_key(report, HOT_READ_KEYS, report->hot.reads);
    check_hot_key(report, HOT_WRITTEN_KEYS, report->hot.writes);
}
