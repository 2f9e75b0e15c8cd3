#include "keyspace/rules/terms.h"

#include <inttypes.h>

#include "base/duration.h"
#include "base/number.h"

enum {
    SHOWN_BYTES = 64
};

/* How a term's value is read and written. `field` is the term's place in struct rule_terms. */
struct term_type {
    const char *needs; /* what follows the term's name, for an error; NULL when nothing does */
    bool (*parse)(struct slice word, void *field, struct text *error);
    /* False when the term is not given. */
    bool (*format)(const void *field, struct text *to);
};

struct term {
    const char *name;
    const struct term_type *type;
    size_t offset;
};

static bool refuse(struct text *error, const char *before, struct slice word, const char *after) {
    text_printf(error, "%s", before);
    text_append_quoted(error, (struct slice){word.data, MIN(word.length, SHOWN_BYTES)});
    return text_fail(error, "%s", after);
}

static bool needs_quotes(struct slice word) {
    for (size_t i = 0; i < word.length; i++) {
        uint8_t byte = (uint8_t)word.data[i];
        if (byte <= ' ' || byte > '~' || strchr("\"'\\#", byte))
            return true;
    }
    return !word.length;
}

static void format_word(struct text *to, struct slice word) {
    (needs_quotes(word) ? text_append_quoted : text_append)(to, word);
}

static bool parse_flag(struct slice word, void *field, struct text *error) {
    (void)word, (void)error;
    return *(bool *)field = true;
}

static bool format_flag(const void *field, struct text *to) {
    (void)to;
    return *(const bool *)field;
}

static bool parse_duration(struct slice word, void *field, struct text *error) {
    return (duration_parse(word, field) && *(int64_t *)field > 0) ||
           refuse(error, "", word, " is not a duration above 0, such as 500ms, 90s, 10m, 1h or 7d");
}

static bool format_duration(const void *field, struct text *to) {
    int64_t duration_ms = *(const int64_t *)field;
    if (duration_ms)
        duration_format(to, duration_ms);
    return duration_ms != 0;
}

static bool is_share(struct slice word) {
    return word.length && word.data[word.length - 1] == '%';
}

static bool parse_share(struct slice word, int64_t *percent, struct text *error) {
    return (number_parse_integer((struct slice){word.data, word.length - 1}, percent) && *percent > 0 &&
            *percent <= 100) ||
           refuse(error, "", word, " is not a share from 1% to 100%");
}

static bool format_share(int64_t percent, struct text *to) {
    if (percent)
        text_printf(to, "%" PRId64 "%%", percent);
    return percent != 0;
}

/* The field is two int64_t in a row: milliseconds, and percent. */
static bool parse_duration_or_share(struct slice word, void *field, struct text *error) {
    return is_share(word) ? parse_share(word, (int64_t *)field + 1, error) : parse_duration(word, field, error);
}

static bool format_duration_or_share(const void *field, struct text *to) {
    return format_duration(field, to) || format_share(((const int64_t *)field)[1], to);
}

static const struct term_type flag = {NULL, parse_flag, format_flag};
static const struct term_type duration = {"a duration", parse_duration, format_duration};
static const struct term_type duration_or_share = {"a duration", parse_duration_or_share, format_duration_or_share};

/* In the order in which they are written. */
static const struct term known_terms[] = {
    {"jitter", &duration_or_share, offsetof(struct rule_terms, jitter_ms)},
    {"default-ttl", &duration, offsetof(struct rule_terms, default_ttl_ms)},
    {"max-ttl", &duration, offsetof(struct rule_terms, max_ttl_ms)},
    {"pin", &flag, offsetof(struct rule_terms, pin)},
    {"no-compression", &flag, offsetof(struct rule_terms, no_compression)},
};

const struct rule_counter rule_counters[] = {
    {"jittered", offsetof(struct rule_counts, jittered), .is_act = true},
    {"defaulted", offsetof(struct rule_counts, defaulted), .is_act = true},
    {"capped", offsetof(struct rule_counts, capped), .is_act = true},
    {"pinned", offsetof(struct rule_counts, pinned), .is_act = true},
    {0},
};

/* What must hold between terms. */
static bool check_terms(const struct rule_terms *terms, struct text *error) {
    if (terms->max_ttl_ms && terms->default_ttl_ms > terms->max_ttl_ms)
        return text_fail(error, "default-ttl is longer than max-ttl");
    return true;
}

uint64_t rule_counts_acts(const struct rule_counts *counts) {
    uint64_t acts = 0;
    for (const struct rule_counter *counter = rule_counters; counter->name; counter++)
        acts += counter->is_act ? rule_counter_read(counter, counts) : 0;
    return acts;
}

static void list_terms(struct text *to) {
    for (size_t i = 0; i < COUNT_OF(known_terms); i++)
        text_printf(to, "%s%s", i ? ", " : "", known_terms[i].name);
    text_printf(to, " or none");
}

/* Returns how many words it took, or 0 on failure. */
static size_t parse_term(const struct slice *words, size_t count, bool *given, struct rule_terms *terms,
                         struct text *error) {
    for (size_t i = 0; i < COUNT_OF(known_terms); i++) {
        const struct term *term = &known_terms[i];
        if (!slice_is(words[0], term->name))
            continue;
        size_t taken = term->type->needs ? 2 : 1;
        if (given[i] && term->type->needs)
            return refuse(error, "", words[0], " is given twice");
        if (count < taken) {
            refuse(error, "", words[0], " needs ");
            return text_fail(error, "%s", term->type->needs);
        }
        given[i] = true;
        return term->type->parse(words[taken - 1], (char *)terms + term->offset, error) ? taken : 0;
    }
    text_printf(error, "expected ");
    list_terms(error);
    return refuse(error, ", not ", words[0], "");
}

bool rule_parse_terms(const struct slice *words, size_t count, struct rule_terms *terms, struct text *error) {
    *terms = (struct rule_terms){0};
    if (!count) {
        text_printf(error, "a rule needs a prefix and then ");
        list_terms(error);
        return false;
    }
    if (slice_is(words[0], "none"))
        return count == 1 || text_fail(error, "none goes with no other term");
    bool given[COUNT_OF(known_terms)] = {0};
    for (size_t at = 0, taken; at < count; at += taken) {
        if (!(taken = parse_term(words + at, count - at, given, terms, error)))
            return false;
    }
    return check_terms(terms, error);
}

void rule_format_terms(struct text *to, const struct rule_terms *terms) {
    size_t bare_length = to->length;
    for (const struct term *term = known_terms; term < known_terms + COUNT_OF(known_terms); term++) {
        struct text value = {0};
        if (term->type->format((const char *)terms + term->offset, &value)) {
            text_printf(to, " %s%s", term->name, term->type->needs ? " " : "");
            text_append(to, text_slice(&value));
        }
        text_free(&value);
    }
    if (to->length == bare_length)
        text_printf(to, " none");
}

void rule_format(struct text *to, struct slice prefix, const struct rule_terms *terms) {
    format_word(to, prefix);
    rule_format_terms(to, terms);
}
