#include "dashboard/status.h"

#include <math.h>

#include "audit/render.h"
#include "audit/wording.h"
#include "base/metric.h"
#include "keyspace/capacity.h"
#include "keyspace/database.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "keyspace/settings.h"
#include "runtime/health.h"

enum {
    RULES_SHOWN = 100
};

static void write_keys(const struct keyspace *keyspace, struct json *json) {
    uint64_t keys = 0;
    for (uint32_t db = 0; db < database_count(keyspace); db++)
        keys += database_size(keyspace, db).keys;
    json_count(json, "keys", keys);
}

static void write_capacity(const struct keyspace *keyspace, struct json *json) {
    static const char *const states[] = {[CAPACITY_KNOWN] = "known",
                                         [CAPACITY_SWITCHED_OFF] = "off",
                                         [CAPACITY_NO_LIMIT] = "no-limit",
                                         [CAPACITY_NO_READS] = "no-reads"};
    struct capacity_curve curve;
    enum capacity_status status = capacity_recent_curve(keyspace, &curve);
    json_string(json, "capacity_state", states[status]);
    json_bool(json, "capacity_is_warming", status == CAPACITY_KNOWN && curve.is_warming);
    json_open(json, "capacity", '[');
    for (size_t i = 0; status == CAPACITY_KNOWN && i < CAPACITY_POINTS; i++) {
        json_open(json, NULL, '{');
        json_count(json, "limit_bytes", curve.points[i].limit_bytes);
        json_count(json, "hits_per_million", (uint64_t)round(curve.points[i].hit_ratio * 1e6));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_rules(const struct keyspace *keyspace, struct json *json) {
    json_count(json, "rule_count", rules_count(keyspace));
    json_open(json, "rules", '[');
    for (size_t i = 0; i < MIN(rules_count(keyspace), RULES_SHOWN); i++) {
        const struct rule *rule = rules_at(keyspace, i);
        struct text terms = {0};
        rule_format_terms(&terms, &rule->terms);
        json_open(json, NULL, '{');
        wording_to_json(json, "prefix", wording_name(rule->prefix.bytes).text);
        json_string(json, "terms", terms.data + 1);
        json_count(json, "acted", rule_acts(rule));
        json_count(json, "quota_bytes", rule_size_bytes(rule->terms.quota, room_limit(keyspace)));
        json_count(json, "reserve_bytes", rule_size_bytes(rule->terms.reserve, room_limit(keyspace)));
        json_bool(json, "is_counting", rule->tenant.is_counting);
        json_open(json, "counts", '{');
        for (const struct rule_counter *counter = rule_counters; counter->name; counter++)
            json_count(json, counter->name, rule_counter_read(counter, &rule->counts));
        json_close(json, '}');
        json_close(json, '}');
        text_free(&terms);
    }
    json_close(json, ']');
}

/* For the cards of the features that are in use, under INFO's names. */
static void write_figures(const struct instance *instance, struct json *json) {
    static const char *const names[] = {"expiry_stream_backlog",
                                        "expiry_stream_bytes",
                                        "expiry_stream_max_bytes",
                                        "expiry_stream_entries_added",
                                        "expiry_stream_entries_dropped",
                                        "flights_open",
                                        "expired_subkeys",
                                        "compressed_values",
                                        "compressed_plain_bytes",
                                        "compressed_stored_bytes"};
    json_open(json, "figures", '{');
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_count(json, names[i], (uint64_t)metrics_read(instance->metrics, names[i]));
    json_close(json, '}');
}

static void write_health(struct instance *instance, const struct advice_target *target, struct json *json) {
    struct finding_list *findings = memory_allocate(instance->memory, MEMORY_BUFFER, sizeof *findings);
    finding_list_start(findings);
    health_add_findings(instance, findings);
    audit_render_findings(findings, target, json);
    memory_free(instance->memory, findings);
    json_string(json, "why_not_ready", health_why_not_ready(instance));
    json_open(json, "tables", '[');
    CHAIN_EACH (link, &instance->services) {
        if (service_of(link)->write_tables)
            service_of(link)->write_tables(service_of(link), json);
    }
    json_close(json, ']');
}

void status_write(struct instance *instance, const struct hot_keys *hot_keys, const struct advice_target *target,
                  struct json *json) {
    struct hot_names hot;
    hot_keys_list(hot_keys, &hot);
    audit_render_hot_names(&hot, json);
    write_health(instance, target, json);
    json_string(json, "address", target->address);
    json_string(json, "version", EBB_VERSION);
    json_bool(json, "is_replica", instance->is_replica);
    json_bool(json, "is_loading", metrics_read(instance->metrics, "loading") != 0);
    json_count(json, "uptime_ms", (uint64_t)(instance->monotonic_us - instance->started_us) / 1000);
    json_count_or_null(json, "unix_ms", instance->wall_us / 1000);
    json_count(json, "port", (uint64_t)metrics_read(instance->metrics, "tcp_port"));
    json_count(json, "clients", instance->client_count);
    json_string(json, "policy", eviction_policy_names[keyspace_settings(instance->keyspace)->policy]);
    write_figures(instance, json);
    write_keys(instance->keyspace, json);
    write_capacity(instance->keyspace, json);
    write_rules(instance->keyspace, json);
}
