#include "dashboard/prometheus.h"

#include "audit/wording.h"
#include "base/duration.h"
#include "base/metric.h"
#include "base/number.h"
#include "dashboard/exposition.h"
#include "keyspace/capacity.h"
#include "keyspace/database.h"
#include "keyspace/rules/rules.h"
#include "runtime/error_counts.h"
#include "runtime/health.h"

enum {
    DATABASES_MAX = 256
};

/* Prometheus counts time in seconds, and keeps some endings for its own types. */
static const struct unit_word {
    const char *word, *replacement;
    double divisor;
} unit_words[] = {
    {"total", "", 1},       {"count", "", 1},         {"sec", "seconds", 1},
    {"ms", "seconds", 1e3}, {"usec", "seconds", 1e6}, {"milliseconds", "seconds", 1e3},
};

/* INFO's name as Prometheus would have it. Returns what to divide the value by. */
static double convert_name(const struct metric_row *row, struct text *name) {
    double divisor = 1;
    for (struct slice rest = slice_of(row->name); rest.length;) {
        struct slice word = slice_cut(&rest, '_');
        for (const struct unit_word *each = unit_words; each < unit_words + COUNT_OF(unit_words); each++) {
            if (slice_is(word, each->word)) {
                word = slice_of(each->replacement);
                divisor = each->divisor;
            }
        }
        text_append(name, name->length && word.length ? SLICE("_") : SLICE(""));
        text_append(name, word);
    }
    text_append(name, slice_of(row->type == METRIC_COUNTER ? "_total" : row->type == METRIC_TEXT ? "_info" : ""));
    return divisor;
}

static void write_row(void *to, const struct metric_row *row, void *owner) {
    /* Prometheus works out rates from the counters. */
    if (row->type == METRIC_LINES || slice_starts_with(slice_of(row->name), SLICE("instantaneous_")))
        return;
    struct text name = {0}, words = {0};
    double divisor = convert_name(row, &name);
    struct exposition metric = exposition_start(to, name.data, row->help);
    if (row->type == METRIC_TEXT) {
        row->write(owner, &words);
        exposition_add_labelled(&metric, "value", text_slice(&words), 1);
    } else {
        exposition_add(&metric, NULL, 0, metric_value(row, owner) / divisor);
    }
    text_free(&name);
    text_free(&words);
}

static void write_databases(const struct keyspace *keyspace, bool with_ttl, struct exposition metric) {
    for (uint32_t db = 0, written = 0; db < database_count(keyspace) && written < DATABASES_MAX; db++) {
        char digits[NUMBER_INTEGER_SIZE];
        struct database_size size = database_size(keyspace, db);
        if (db && !size.keys)
            continue;
        exposition_add_labelled(&metric, "db", number_format_integer(digits, db),
                                (double)(with_ttl ? size.keys_with_deadline : size.keys));
        written++;
    }
}

static void write_commands(const struct instance *instance, size_t offset, struct exposition metric) {
    for (struct command *command = command_table_first(instance->commands); command; command = command_after(command)) {
        const uint64_t *count = (const void *)((const char *)command + offset);
        if (command->calls || command->rejected_calls)
            exposition_add_labelled(&metric, "command", slice_of(command->row.name), (double)*count);
    }
}

static void write_traffic(const struct instance *instance, struct text *to) {
    write_commands(instance, offsetof(struct command, calls),
                   exposition_start(to, "command_calls_total", "Times that each command ran."));
    write_commands(instance, offsetof(struct command, failed_calls),
                   exposition_start(to, "command_failures_total", "Times that it ran and answered an error."));
    write_commands(
        instance, offsetof(struct command, rejected_calls),
        exposition_start(to, "command_rejections_total", "Times that it was refused, as for lack of memory."));
}

/* Without a counter, all acts together. */
static void write_rule_counter(const struct keyspace *keyspace, const struct rule_counter *counter,
                               struct exposition metric) {
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        const struct rule *rule = rules_at(keyspace, i);
        uint64_t count = counter ? rule_counter_read(counter, &rule->counts) : rule_acts(rule);
        if (rule->prefix.bytes.length <= AUDIT_KEY_BYTES)
            exposition_add_labelled(&metric, "prefix", rule->prefix.bytes, (double)count);
    }
}

static void write_rules(const struct keyspace *keyspace, struct text *to) {
    write_rule_counter(keyspace, NULL,
                       exposition_start(to, "prefix_rule_actions_total", "Times that each rule acted."));
    for (const struct rule_counter *counter = rule_counters; counter->name; counter++) {
        if (counter->metric)
            write_rule_counter(keyspace, counter, exposition_start(to, counter->metric, counter->help));
    }
}

static void write_capacity(const struct keyspace *keyspace, struct text *to) {
    struct capacity_curve curve;
    if (capacity_recent_curve(keyspace, &curve) != CAPACITY_KNOWN)
        return;
    struct exposition metric =
        exposition_start(to, "capacity_hit_ratio", "The hit ratio to expect at a multiple of the present maxmemory.");
    for (int i = 0; i < CAPACITY_POINTS; i++) {
        char digits[NUMBER_DOUBLE_SIZE];
        double factor = (double)(1 << i) / (1 << CAPACITY_PRESENT_POINT);
        exposition_add_labelled(&metric, "factor", number_format_double(digits, factor), curve.points[i].hit_ratio);
    }
}

/* As "user:*:token". */
static struct slice label_of(const struct audit_prefix *group, char label[AUDIT_PREFIX_BYTES + AUDIT_TAG_BYTES + 1]) {
    memcpy(label, group->bytes, group->length);
    label[group->length] = '*';
    memcpy(label + group->length + 1, group->tag, group->tag_length);
    return (struct slice){label, group->length + (group->tag_length ? 1U + group->tag_length : 0)};
}

static void write_prefixes(const struct prefix_row *rows, size_t count, size_t offset, struct exposition metric) {
    char label[sizeof(struct audit_prefix)];
    for (const struct prefix_row *row = rows; row < rows + count; row++) {
        const uint64_t *total = (const void *)((const char *)&row->totals + offset);
        exposition_add_labelled(&metric, "prefix", label_of(&row->prefix, label), (double)*total);
    }
}

static bool are_alike(const struct finding *a, const struct finding *b) {
    return a->severity == b->severity && strcmp(a->id, b->id) == 0 && audit_prefix_equal(&a->prefix, &b->prefix);
}

static void write_findings(const struct finding_list *list, struct exposition metric) {
    const struct finding *end = list->items + list->count;
    char label[sizeof(struct audit_prefix)];
    for (const struct finding *finding = list->items; finding < end; finding++) {
        size_t earlier = 0, alike = 0;
        for (const struct finding *other = list->items; other < end; other++) {
            alike += are_alike(finding, other);
            earlier += other < finding && are_alike(finding, other);
        }
        const struct label labels[] = {{"id", slice_of(finding->id)},
                                       {"level", slice_of(wording_severity(finding->severity))},
                                       {"prefix", label_of(&finding->prefix, label)}};
        if (!earlier)
            exposition_add(&metric, labels, COUNT_OF(labels), (double)alike);
    }
}

static void write_live_findings(struct instance *instance, struct text *to) {
    struct finding_list *findings = memory_allocate(instance->memory, MEMORY_BUFFER, sizeof *findings);
    finding_list_start(findings);
    health_add_findings(instance, findings);
    write_findings(findings, exposition_start(to, "live_findings", "What is wrong with the server now."));
    memory_free(instance->memory, findings);
}

static void write_unknown_commands(const struct instance *instance, struct exposition metric) {
    const struct unknown_command *command;
    for (size_t i = 0; (command = error_counts_unknown_at(instance->error_counts, i)); i++)
        exposition_add_labelled(&metric, "command", slice_of(command->name), (double)command->calls);
}

static void write_audit(const struct audit_report *report, struct text *to) {
    const size_t keys = offsetof(struct key_totals, keys);
    struct exposition metric = exposition_start(to, "audit_timestamp_seconds", "When the last audit started.");
    exposition_add(&metric, NULL, 0, (double)report->started_unix_ms / SECOND_MS);
    metric = exposition_start(to, "audit_duration_seconds", "How long it took.");
    exposition_add(&metric, NULL, 0, (double)report->duration_ms / SECOND_MS);
    write_findings(&report->findings, exposition_start(to, "audit_findings", "What it found."));
    write_prefixes(report->prefixes, report->prefix_count, keys,
                   exposition_start(to, "audit_prefix_keys", "Keys under each of the heaviest prefixes."));
    write_prefixes(report->prefixes, report->prefix_count, offsetof(struct key_totals, keys_by_ttl[TTL_NONE]),
                   exposition_start(to, "audit_prefix_keys_without_ttl", "Those of them that have no TTL."));
    write_prefixes(report->prefixes, report->prefix_count, offsetof(struct key_totals, bytes),
                   exposition_start(to, "audit_prefix_bytes", "Bytes under each of the heaviest prefixes."));
    write_prefixes(report->evicted, report->evicted_count, keys,
                   exposition_start(to, "audit_prefix_evicted_keys", "Keys that had been evicted, by prefix."));
    write_prefixes(report->wiped, report->wiped_count, keys,
                   exposition_start(to, "audit_prefix_wiped_ttls", "TTLs that a plain SET had wiped, by prefix."));
}

void prometheus_write(struct instance *instance, const struct audit_report *report, struct text *to) {
    struct exposition version = exposition_start(to, "version_info", "Ebb's version.");
    exposition_add_labelled(&version, "value", SLICE(EBB_VERSION), 1);
    metrics_each(instance->metrics, write_row, to);
    write_databases(instance->keyspace, false, exposition_start(to, "keys", "Keys in each database."));
    write_databases(instance->keyspace, true, exposition_start(to, "keys_with_ttl", "Those of them that have a TTL."));
    write_traffic(instance, to);
    write_rules(instance->keyspace, to);
    write_capacity(instance->keyspace, to);
    write_unknown_commands(instance, exposition_start(to, "unknown_command_calls_total",
                                                      "Times that a command was sent that does not exist."));
    write_live_findings(instance, to);
    if (report)
        write_audit(report, to);
}
