/* Rules as text, and the `rule` directive. */
#include <inttypes.h>

#include "base/duration.h"
#include "base/metric.h"
#include "base/number.h"
#include "base/option.h"
#include "keyspace/rules/rules.h"
#include "keyspace/state.h"

#define TERMS "jitter, default-ttl, max-ttl, pin or none"

enum {
    SHOWN_BYTES = 64
};

static bool refuse(struct text *error, const char *before, struct slice word, const char *after) {
    text_printf(error, "%s", before);
    text_append_quoted(error, (struct slice){word.data, MIN(word.length, SHOWN_BYTES)});
    return text_fail(error, "%s", after);
}

static bool parse_duration(struct slice word, int64_t *duration_ms, struct text *error) {
    return (duration_parse(word, duration_ms) && *duration_ms > 0) ||
           refuse(error, "", word, " is not a duration above 0, such as 500ms, 90s, 10m, 1h or 7d");
}

static bool parse_jitter(struct slice word, struct rule_terms *terms, struct text *error) {
    if (!word.length || word.data[word.length - 1] != '%')
        return parse_duration(word, &terms->jitter_ms, error);
    int64_t *percent = &terms->jitter_percent;
    return (number_parse_integer((struct slice){word.data, word.length - 1}, percent) && *percent > 0 &&
            *percent <= 100) ||
           refuse(error, "", word, " is not a share from 1% to 100%");
}

/* Returns how many words it took, or 0 on failure. */
static size_t parse_term(const struct slice *words, size_t count, struct rule_terms *terms, struct text *error) {
    if (slice_is(words[0], "pin")) {
        terms->pin = true;
        return 1;
    }
    bool is_jitter = slice_is(words[0], "jitter"), is_default = slice_is(words[0], "default-ttl");
    if (!is_jitter && !is_default && !slice_is(words[0], "max-ttl"))
        return refuse(error, "expected " TERMS ", not ", words[0], "");
    int64_t *duration_ms = is_jitter ? &terms->jitter_ms : is_default ? &terms->default_ttl_ms : &terms->max_ttl_ms;
    if (*duration_ms || (is_jitter && terms->jitter_percent))
        return refuse(error, "", words[0], " is given twice");
    if (count < 2)
        return refuse(error, "", words[0], " needs a duration");
    return (is_jitter ? parse_jitter(words[1], terms, error) : parse_duration(words[1], duration_ms, error)) ? 2 : 0;
}

bool rule_parse_terms(const struct slice *words, size_t count, struct rule_terms *terms, struct text *error) {
    *terms = (struct rule_terms){0};
    if (!count)
        return text_fail(error, "a rule needs a prefix and then " TERMS);
    if (slice_is(words[0], "none"))
        return count == 1 || text_fail(error, "none goes with no other term");
    for (size_t at = 0, taken; at < count; at += taken) {
        if (!(taken = parse_term(words + at, count - at, terms, error)))
            return false;
    }
    if (terms->max_ttl_ms && terms->default_ttl_ms > terms->max_ttl_ms)
        return text_fail(error, "default-ttl is longer than max-ttl");
    return true;
}

static bool needs_quotes(struct slice word) {
    for (size_t i = 0; i < word.length; i++) {
        uint8_t byte = (uint8_t)word.data[i];
        if (byte <= ' ' || byte > '~' || strchr("\"'\\#", byte))
            return true;
    }
    return !word.length;
}

static void format_term(struct text *to, const char *name, int64_t duration_ms) {
    if (!duration_ms)
        return;
    text_printf(to, " %s ", name);
    duration_format(to, duration_ms);
}

void rule_format_terms(struct text *to, const struct rule_terms *terms) {
    size_t bare_length = to->length;
    format_term(to, "jitter", terms->jitter_ms);
    if (terms->jitter_percent)
        text_printf(to, " jitter %" PRId64 "%%", terms->jitter_percent);
    format_term(to, "default-ttl", terms->default_ttl_ms);
    format_term(to, "max-ttl", terms->max_ttl_ms);
    if (terms->pin)
        text_printf(to, " pin");
    if (to->length == bare_length)
        text_printf(to, " none");
}

void rule_format(struct text *to, struct slice prefix, const struct rule_terms *terms) {
    (needs_quotes(prefix) ? text_append_quoted : text_append)(to, prefix);
    rule_format_terms(to, terms);
}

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
     .help = "A prefix and what holds for its keys: jitter 90s or 10%, default-ttl 10m, max-ttl 1h, pin, or none."},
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
