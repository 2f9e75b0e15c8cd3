#include "tool/scan_audit.h"

#include <stdio.h>
#include <stdlib.h>

#include "audit/audit.h"
#include "audit/reach.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/random.h"
#include "tool/node_findings.h"
#include "tool/progress.h"
#include "tool/queries.h"
#include "tool/rule_list.h"

enum {
    GROUP_KEYS = 200,
    TRAFFIC_SAMPLES = 9
};

struct key_scan {
    struct audit *audit;
    struct text pattern;
    uint64_t seen_keys, expected_keys;
    struct progress progress;
    /* Of the node in hand. */
    struct remote *remote;
    struct rule_list rules;
    enum lookup lookup;
    uint32_t db;
};

static bool read_curve(struct remote *remote, struct capacity_curve *curve) {
    remote_send(remote, "EBB CAPACITY RECENT");
    const redisReply *reply = remote_read(remote);
    /* Ebb 0.1 has only the whole curve. */
    if (reply && reply->type == REDIS_REPLY_ERROR) {
        remote_send(remote, "EBB CAPACITY");
        reply = remote_read(remote);
    }
    const redisReply *points = reply ? reply_field(reply, "curve") : NULL;
    if (!reply || points->elements != CAPACITY_POINTS)
        return false;
    curve->is_warming = reply_field(reply, "is_warming")->integer;
    for (size_t i = 0; i < CAPACITY_POINTS; i++) {
        double ratio;
        if (!number_parse_double(remote_slice(reply_field(points->element[i], "hit_ratio")), &ratio))
            return false;
        curve->points[i] = (struct capacity_point){(size_t)reply_field(points->element[i], "maxmemory")->integer,
                                                   MAX(0, MIN(ratio, 1))};
    }
    return true;
}

struct server_facts scan_audit_read_facts(struct node *node) {
    const struct text *info = &node->info;
    uint64_t container_bytes = info_number(info, "container_memory");
    struct slice policy = info_field(info, "maxmemory_policy");
    struct server_facts facts = {
        .is_ebb = info_is_ebb(info),
        .is_lone_replica = slice_is(info_field(info, "role"), "slave") && !info_number(info, "cluster_enabled"),
        .used_bytes = info_number(info, "used_memory"),
        .limit_bytes = info_number(info, "maxmemory"),
        .container_bytes = container_bytes ? container_bytes : info_number(info, "total_system_memory"),
        .keys_calls = info_number(info, "cmdstat_keys")};
    info_name_product(info, facts.name);
    (void)snprintf(facts.policy, sizeof facts.policy, "%.*s", (int)MIN(policy.length, AUDIT_WORD_SIZE), policy.data);
    facts.has_curve = facts.is_ebb && read_curve(&node->remote, &facts.curve);
    return facts;
}

static double fullness(const struct node *node) {
    uint64_t limit_bytes = info_number(&node->info, "maxmemory");
    return !node->holds_keys ? -1
           : limit_bytes     ? (double)info_number(&node->info, "used_memory") / (double)limit_bytes
                             : 2;
}

/* Limits are for each node, so a cluster is judged by the one that is worst off. */
static struct server_facts read_worst_facts(struct nodes *nodes) {
    struct node *fullest = nodes->items;
    uint64_t keys_calls = 0;
    NODES_EACH (node, nodes) {
        fullest = fullness(node) > fullness(fullest) ? node : fullest;
        keys_calls += info_number(&node->info, "cmdstat_keys");
    }
    struct server_facts facts = scan_audit_read_facts(fullest);
    facts.keys_calls = keys_calls;
    NODES_EACH (node, nodes)
        facts.is_ebb &= info_is_ebb(&node->info);
    return facts;
}

static struct traffic_sample sample_traffic(struct nodes *nodes) {
    struct traffic_sample sample = {.time_ms = clock_monotonic_us() / 1000};
    struct text info = {0};
    NODES_EACH (node, nodes) {
        query_info(&node->remote, "stats", &info);
        sample.hits += info_number(&info, "keyspace_hits");
        sample.misses += info_number(&info, "keyspace_misses");
        sample.evicted_keys += info_number(&info, "evicted_keys");
    }
    text_free(&info);
    return sample;
}

/* Before the walk, whose own lookups Redis counts as hits. Returns how many samples it took. */
static size_t observe(struct nodes *nodes, int64_t observe_ms, struct traffic_sample samples[TRAFFIC_SAMPLES]) {
    struct progress progress = progress_start("Watching traffic", "samples");
    size_t count = 0;
    do {
        progress_update(&progress, (double)count / TRAFFIC_SAMPLES, count);
        remote_sleep(&nodes->items->remote, count ? observe_ms * 1000 / (TRAFFIC_SAMPLES - 1) : 0);
        struct traffic_sample sample = sample_traffic(nodes);
        const struct traffic_sample *last = count ? &samples[count - 1] : &sample;
        bool was_reset =
            sample.hits < last->hits || sample.misses < last->misses || sample.evicted_keys < last->evicted_keys;
        count = was_reset ? 0 : count;
        samples[count++] = sample;
    } while (observe_ms && count < TRAFFIC_SAMPLES && nodes->items->info.length && nodes_are_ok(nodes));
    progress_clear(&progress);
    return count;
}

/* Reads the start of a value, or of a small collection's elements. A user who may not read it gets no estimate. */
static void sample_value(struct key_scan *scan, const struct audited_key *key) {
    struct slice name = key->name;
    if (scan->lookup == LOOKUP_INSPECT)
        remote_send(scan->remote, "EBB SAMPLE %b", name.data, name.length);
    else if (strcmp(key->type, "string") == 0)
        remote_send(scan->remote, "GETRANGE %b 0 %d", name.data, name.length, AUDIT_SAMPLE_BYTES - 1);
    else if (strcmp(key->type, "hash") == 0)
        remote_send(scan->remote, "HGETALL %b", name.data, name.length);
    else if (strcmp(key->type, "set") == 0)
        remote_send(scan->remote, "SMEMBERS %b", name.data, name.length);
    else if (strcmp(key->type, "list") == 0 || strcmp(key->type, "zset") == 0)
        remote_send(scan->remote, "%s %b 0 -1", key->type[0] == 'l' ? "LRANGE" : "ZRANGE", name.data, name.length);
    else
        return;
    const redisReply *reply = remote_read(scan->remote);
    struct text value = {0};
    if (reply && reply->type == REDIS_REPLY_STRING)
        text_append(&value, remote_slice(reply));
    for (size_t i = 0; reply && i < reply->elements && value.length < AUDIT_SAMPLE_BYTES; i++)
        text_append(&value, remote_slice(reply->element[i]));
    audit_add_value(scan->audit, text_slice(&value));
    text_free(&value);
}

static void audit_group(void *context, struct key_group group) {
    struct key_scan *scan = context;
    struct key_facts facts[GROUP_KEYS];
    if (!query_facts(scan->remote, scan->lookup, group, facts))
        return;
    for (size_t i = 0; i < group.count; i++) {
        struct slice name = remote_slice(group.keys[i]);
        const struct listed_rule *listed = rule_list_match(&scan->rules, name);
        if (facts[i].deadline_ms == DEADLINE_KEY_GONE)
            continue;
        struct audited_key key = {name,
                                  facts[i].type,
                                  scan->db,
                                  facts[i].bytes,
                                  facts[i].deadline_ms,
                                  facts[i].elements,
                                  .is_pinned = listed && listed->rule.terms.pin,
                                  .resists_eviction = listed && audit_rule_resists_eviction(&listed->rule),
                                  .is_exempt = listed && listed->is_exempt};
        audit_add(scan->audit, &key);
        if (!(listed && listed->rule.terms.no_compression) && audit_wants_value(scan->audit, &key))
            sample_value(scan, &key);
    }
    scan->seen_keys += group.count;
    progress_update(&scan->progress, scan->expected_keys ? (double)scan->seen_keys / (double)scan->expected_keys : -1,
                    scan->seen_keys);
}

static void walk_node(struct key_scan *scan, struct node *node, int64_t db) {
    scan->remote = &node->remote;
    scan->lookup = query_choose_lookup(scan->remote, &node->info);
    rule_list_fetch(&scan->rules, node, false);
    /* So that the values that are sampled do not count as used. Redis before 7.2 refuses this. */
    remote_send(scan->remote, "CLIENT NO-TOUCH ON");
    remote_read(scan->remote);
    if (db != AUDIT_ALL_DATABASES) {
        scan->db = (uint32_t)db;
        query_scan(scan->remote, text_slice(&scan->pattern), GROUP_KEYS, audit_group, scan);
        return;
    }
    uint64_t keys;
    for (struct slice rest = text_slice(&node->info); info_next_database(&rest, db, &scan->db, &keys);) {
        if (query_select(scan->remote, scan->db))
            query_scan(scan->remote, text_slice(&scan->pattern), GROUP_KEYS, audit_group, scan);
    }
}

/* A node that lacks the key answers with an error, or with 0. */
static void count_elements(struct nodes *nodes, struct large_key *key) {
    NODES_EACH (node, nodes) {
        if (key->elements <= 0 && key->name_length <= AUDIT_KEY_BYTES && node->holds_keys &&
            !info_is_ebb(&node->info) && query_select(&node->remote, key->db))
            key->elements = query_elements(&node->remote, (struct slice){key->name, key->name_length}, key->type);
    }
}

static const struct rule *find_rule(const void *rules, struct slice key) {
    const struct listed_rule *listed = rule_list_match(rules, key);
    return listed ? &listed->rule : NULL;
}

bool scan_audit_run(struct nodes *nodes, struct scan_request request, struct audit_report *report) {
    struct remote *first = &nodes->items->remote;
    /* Only INFO says which databases there are. */
    int64_t db = nodes->items->info.length ? request.db : MAX(request.db, 0);
    struct traffic_sample samples[TRAFFIC_SAMPLES];
    struct key_scan scan = {0};
    struct audit_context context = {read_worst_facts(nodes), samples, observe(nodes, request.observe_ms, samples),
                                    .find_rule = find_rule, .rules = &scan.rules};
    void *block = malloc(audit_size());
    CHECK(block);
    scan.audit = audit_start(block, query_time_ms(first), db, request.within, random_seed());
    scan.progress = progress_start("Scanning", "keys");
    reach_append_literally(&scan.pattern, request.within);
    text_append(&scan.pattern, SLICE("*"));
    NODES_EACH (node, nodes)
        scan.expected_keys += node->holds_keys && !request.within.length ? info_key_count(&node->info, db) : 0;
    NODES_EACH (node, nodes) {
        if (node->holds_keys && nodes_are_ok(nodes))
            walk_node(&scan, node, db);
    }
    progress_clear(&scan.progress);
    for (size_t i = 0; i < scan.rules.count; i++)
        context.server.has_quotas |= audit_rule_has_quota(&scan.rules.items[i].rule);
    if (nodes_are_ok(nodes)) {
        audit_finish(scan.audit, query_time_ms(first), &context, report);
        for (size_t i = 0; i < report->largest_count; i++)
            count_elements(nodes, &report->largest[i]);
        audit_check_largest(report);
        node_findings_add(nodes, &report->findings);
    }
    rule_list_free(&scan.rules);
    text_free(&scan.pattern);
    free(block);
    return nodes_are_ok(nodes);
}
