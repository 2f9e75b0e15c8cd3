/* The `rule` directive, and the metrics of all rules together. */
#include "base/metric.h"
#include "base/option.h"
#include "keyspace/rules/rules.h"
#include "keyspace/state.h"

/* No term starts with '#', so a comment may follow them. */
static bool parse_directive(void *owner, const struct slice *words, size_t count, struct text *error) {
    size_t end = 1;
    while (end < count && !slice_starts_with(words[end], SLICE("#")))
        end++;
    struct rule_terms terms;
    return rule_parse_terms(words + 1, end - 1, &terms, error) && rules_set(owner, words[0], &terms, error);
}

static void format_directive(void *owner, struct text *to) {
    for (size_t i = 0; i < rules_count(owner); i++) {
        text_printf(to, "%s", i ? "\n" : "");
        rule_format(to, rules_at(owner, i)->prefix.bytes, &rules_at(owner, i)->terms);
    }
}

static void clear_directive(void *owner) {
    rules_clear(owner);
}

static double read_count(void *owner) {
    return (double)rules_count(owner);
}

static void reset_counts(void *owner) {
    rules_reset_counts(owner);
    ((struct keyspace *)owner)->rules.acts = 0;
}

static const struct option_row option_rows[] = {
    {"rule", .type = OPTION_CUSTOM, .flags = OPTION_REPEATS | OPTION_LINES, .initial = "", .parse = parse_directive,
     .format = format_directive, .clear = clear_directive,
     .help = "A prefix and what holds for its keys: jitter 90s or 10%, default-ttl 10m, max-ttl 1h, sliding 30m, "
             "single-flight 2s, refresh-ahead 10s, pin, quota 2gb, "
             "on-expire STREAM, "
             "reserve 10%, policy lru, no-compression, or none."},
};

static const struct metric_row metric_rows[] = {
    {"stats", "rules", METRIC_GAUGE, .read = read_count, .help = "Rules in force."},
    {"stats", "rule_actions", METRIC_COUNTER, .offset = offsetof(struct keyspace, rules.acts), .reset = reset_counts,
     .help = "Times that a rule jittered, gave or capped a TTL, or pinned a key."},
};

void rules_declare(struct keyspace *keyspace, struct options *options, struct metrics *metrics) {
    options_declare(options, option_rows, COUNT_OF(option_rows), keyspace);
    metrics_declare(metrics, metric_rows, COUNT_OF(metric_rows), keyspace);
}
