/*
 * Finds stampedes, so that the audit can advise single-flight: several clients miss one key, which is then written with
 * a TTL. A key that stays absent is no stampede, and single-flight would only make its readers wait.
 *
 * Only the first misses after each tick are heard, so the cost does not grow with the traffic. A busy server then
 * overlooks some stampedes, but one that matters comes again.
 */
#include "audit/audit.h"
#include "audit/wording.h"
#include "base/duration.h"
#include "base/hashing.h"
#include "base/metric.h"
#include "commands/ebb/audit_commands.h"
#include "keyspace/feed.h"
#include "keyspace/rules/rules.h"
#include "runtime/execution.h"
#include "runtime/module.h"

enum {
    MISSES_PER_TICK = 512,
    MISSED_KEYS = 32,
    KEY_MAX_BYTES = 192,
    CLIENTS_MIN = 5,
    REBUILD_MAX_MS = 10 * SECOND_MS,
    PREFIXES_MAX = 8,
    SHOWN_MS = HOUR_MS
};

struct missed_key {
    uint64_t client_ids[CLIENTS_MIN];
    int64_t first_ms;
    uint32_t db;
    uint8_t client_count; /* 0 for a free place */
    uint8_t length;
    char bytes[KEY_MAX_BYTES];
};

struct stampeded_prefix {
    struct audit_prefix prefix;
    struct example_key example;
    uint64_t count; /* 0 for a free place */
    int64_t last_ms, longest_rebuild_ms;
};

struct stampedes {
    struct module module;
    struct feed_listener listener;
    uint64_t seed, total;
    unsigned heard_misses; /* since the last tick */
    struct missed_key missed[MISSED_KEYS];
    struct stampeded_prefix prefixes[PREFIXES_MAX];
};

static int64_t now_ms(const struct stampedes *stampedes) {
    return stampedes->module.instance->monotonic_us / 1000;
}

static struct slice name_of(const struct missed_key *missed) {
    return (struct slice){missed->bytes, missed->length};
}

static void add_client(struct missed_key *missed, uint64_t id) {
    for (size_t i = 0; i < missed->client_count; i++) {
        if (missed->client_ids[i] == id)
            return;
    }
    if (missed->client_count < CLIENTS_MIN)
        missed->client_ids[missed->client_count++] = id;
}

static void note_miss(struct feed_listener *listener, const struct change *change) {
    struct stampedes *stampedes = CONTAINER_OF(listener, struct stampedes, listener);
    const struct instance *instance = stampedes->module.instance;
    if (++stampedes->heard_misses == MISSES_PER_TICK)
        feed_listen(instance->keyspace, listener, 0);
    if (!instance->execution || !(instance->execution->call->flags & COMMAND_JOINS_FLIGHTS) ||
        change->key.length > KEY_MAX_BYTES)
        return;
    struct missed_key *missed = &stampedes->missed[hashing_of(change->key, stampedes->seed) % MISSED_KEYS];
    if (!missed->client_count || missed->db != change->db || !slice_equal(name_of(missed), change->key)) {
        if (missed->client_count > 1)
            return;
        missed->client_count = 0;
        missed->first_ms = now_ms(stampedes);
        missed->db = change->db;
        missed->length = (uint8_t)change->key.length;
        memcpy(missed->bytes, change->key.data, change->key.length);
    }
    add_client(missed, instance->execution->caller->id);
}

/* Its own row, or else the one that has been quiet longest. */
static struct stampeded_prefix *row_for(struct stampedes *stampedes, struct slice prefix) {
    struct stampeded_prefix *oldest = stampedes->prefixes;
    for (struct stampeded_prefix *row = stampedes->prefixes; row < stampedes->prefixes + PREFIXES_MAX; row++) {
        if (row->count && slice_equal(audit_prefix_slice(&row->prefix), prefix))
            return row;
        oldest = row->last_ms < oldest->last_ms ? row : oldest;
    }
    *oldest = (struct stampeded_prefix){.prefix.length = (uint8_t)prefix.length};
    memcpy(oldest->prefix.bytes, prefix.data, prefix.length);
    return oldest;
}

static void count_stampede(struct stampedes *stampedes, const struct missed_key *missed) {
    struct slice key = name_of(missed), prefix = prefix_of_key(key);
    struct stampeded_prefix *row =
        row_for(stampedes, prefix.length ? prefix : (struct slice){key.data, MIN(key.length, AUDIT_PREFIX_BYTES)});
    stampedes->total++;
    row->count++;
    row->example = example_key_of(key);
    row->last_ms = now_ms(stampedes);
    row->longest_rebuild_ms = MAX(row->longest_rebuild_ms, row->last_ms - missed->first_ms);
}

static void tick(struct service *service) {
    struct stampedes *stampedes = module_of(service);
    struct instance *instance = stampedes->module.instance;
    if (instance->execution)
        return;
    for (struct missed_key *missed = stampedes->missed; missed < stampedes->missed + MISSED_KEYS; missed++) {
        struct entry entry;
        if (instance->is_replica || now_ms(stampedes) - missed->first_ms > REBUILD_MAX_MS)
            missed->client_count = 0;
        if (!missed->client_count ||
            !keyspace_find(instance->keyspace, missed->db, name_of(missed), FIND_AS_STORED, &entry))
            continue;
        if (missed->client_count == CLIENTS_MIN && object_has_deadline(entry.object))
            count_stampede(stampedes, missed);
        missed->client_count = 0;
    }
    stampedes->heard_misses = 0;
    feed_listen(instance->keyspace, &stampedes->listener, CHANGE_MISSED);
}

static void report(const struct stampeded_prefix *row, const struct rule *rule, struct finding_list *findings) {
    struct finding finding =
        finding_make(SEVERITY_NOTICE, "stampede",
                     "Many clients missed one key under \"%s\" at once, %s. Each of them probably rebuilt it.",
                     wording_group(&row->prefix).text, wording_counted(row->count, "time").text);
    finding_say(&finding, "With single-flight, one rebuilds it while the others wait. Use that only where a miss is "
                          "followed by a write.");
    /* Only the longest prefix's rule applies. */
    bool is_longer = rule && rule->prefix.bytes.length > row->prefix.length;
    struct slice prefix = is_longer ? rule->prefix.bytes : audit_prefix_slice(&row->prefix);
    finding.prefix = row->prefix;
    finding.examples[0] = row->example;
    struct rule_terms terms = rule ? rule->terms : (struct rule_terms){0};
    terms.single_flight_ms = (2 * row->longest_rebuild_ms / SECOND_MS + 1) * SECOND_MS;
    if (prefix.length && audit_rule_may_be_extended(rule, prefix) && !finding_list_advises_rule(findings, prefix))
        finding_advise_rule(&finding, prefix, &terms);
    finding_add(findings, &finding);
}

static void add_findings(struct service *service, struct finding_list *findings) {
    const struct stampedes *stampedes = module_of(service);
    const struct keyspace *keyspace = stampedes->module.instance->keyspace;
    for (const struct stampeded_prefix *row = stampedes->prefixes; row < stampedes->prefixes + PREFIXES_MAX; row++) {
        if (!row->count || now_ms(stampedes) - row->last_ms > SHOWN_MS)
            continue;
        struct slice example = {row->example.bytes, MIN(row->example.length, AUDIT_EXAMPLE_BYTES)};
        const struct rule *rule = rules_match(keyspace, example);
        if (!rule || !rule_has_flights(rule))
            report(row, rule, findings);
    }
}

static void reset(void *owner) {
    struct stampedes *stampedes = owner;
    stampedes->total = 0;
    memset(stampedes->prefixes, 0, sizeof stampedes->prefixes);
}

static void destroy(struct service *service) {
    struct stampedes *stampedes = module_of(service);
    feed_listen(stampedes->module.instance->keyspace, &stampedes->listener, 0);
    module_free(service);
}

static const struct metric_row metric_rows[] = {
    {"stats", "stampedes_seen", METRIC_COUNTER, .offset = offsetof(struct stampedes, total), .reset = reset,
     .help = "Times that several clients were seen to miss one key just before it was written."},
};

void stampedes_install(struct instance *instance) {
    struct stampedes *stampedes = module_create(
        instance, sizeof *stampedes, (struct service){.tick = tick, .add_findings = add_findings, .destroy = destroy});
    stampedes->seed = random_seed();
    stampedes->listener.notify = note_miss;
    feed_listen(instance->keyspace, &stampedes->listener, CHANGE_MISSED);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), stampedes);
}
