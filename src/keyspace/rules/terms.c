#include "keyspace/rules/terms.h"

#include <inttypes.h>

#include "base/duration.h"
#include "base/number.h"
#include "keyspace/settings.h"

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

static bool parse_size(struct slice word, void *field, struct text *error) {
    struct rule_size *size = field;
    if (is_share(word))
        return parse_share(word, &size->percent, error);
    return (number_parse_size(word, &size->bytes) && size->bytes > 0) ||
           refuse(error, "", word, " is not a size above 0, such as 64kb, 512mb, 2gb or 25%");
}

static bool format_size(const void *field, struct text *to) {
    static const char *const units[] = {"", "kb", "mb", "gb"};
    struct rule_size size = *(const struct rule_size *)field;
    if (!size.bytes)
        return format_share(size.percent, to);
    size_t unit = 0;
    for (; unit + 1 < COUNT_OF(units) && size.bytes % 1024 == 0; unit++)
        size.bytes /= 1024;
    text_printf(to, "%" PRId64 "%s", size.bytes, units[unit]);
    return true;
}

size_t rule_size_bytes(struct rule_size size, size_t limit_bytes) {
    return size.percent ? (size_t)((__uint128_t)limit_bytes * (size_t)size.percent / 100) : (size_t)size.bytes;
}

static const char *short_policy_name(int policy) {
    const char *name = eviction_policy_names[policy];
    return slice_starts_with(slice_of(name), SLICE("allkeys-")) ? strchr(name, '-') + 1 : name;
}

/* The field is the policy plus one. */
static bool parse_policy(struct slice word, void *field, struct text *error) {
    for (int policy = 0; policy < POLICY_COUNT; policy++) {
        if (slice_is(word, eviction_policy_names[policy]) || slice_is(word, short_policy_name(policy)))
            return (*(int *)field = policy + 1);
    }
    return refuse(error, "", word,
                  " is not a policy: use lru, lfu, random, adaptive, noeviction or one of maxmemory-policy's");
}

static bool format_policy(const void *field, struct text *to) {
    int number = *(const int *)field;
    if (number)
        text_printf(to, "%s", short_policy_name(number - 1));
    return number;
}

int rule_policy(const struct rule_terms *terms, int server_policy) {
    return terms->policy ? terms->policy - 1 : server_policy;
}

static const struct term_type size_or_share = {"a size", parse_size, format_size};
static const struct term_type policy_name = {"a policy", parse_policy, format_policy};
/* Braces are kept for the hash tag that a cluster adds. */
static bool parse_stream_name(struct slice word, void *field, struct text *error) {
    struct rule_stream_name *name = field;
    if (!word.length || word.length > sizeof name->bytes || memchr(word.data, '{', word.length))
        return refuse(error, "", word, " cannot name a rule's stream: that takes 1 to 127 bytes, and no '{'");
    name->length = (uint8_t)word.length;
    memcpy(name->bytes, word.data, word.length);
    return true;
}

static bool format_stream_name(const void *field, struct text *to) {
    const struct rule_stream_name *name = field;
    if (name->length)
        format_word(to, (struct slice){name->bytes, name->length});
    return name->length != 0;
}

static const struct term_type stream_name = {"the name of a stream", parse_stream_name, format_stream_name};
static const struct term_type flag = {NULL, parse_flag, format_flag};
static const struct term_type duration = {"a duration", parse_duration, format_duration};
static const struct term_type duration_or_share = {"a duration", parse_duration_or_share, format_duration_or_share};

/* In the order in which they are written. */
static const struct term known_terms[] = {
    {"jitter", &duration_or_share, offsetof(struct rule_terms, jitter_ms)},
    {"default-ttl", &duration, offsetof(struct rule_terms, default_ttl_ms)},
    {"max-ttl", &duration, offsetof(struct rule_terms, max_ttl_ms)},
    {"sliding", &duration, offsetof(struct rule_terms, sliding_ms)},
    {"single-flight", &duration, offsetof(struct rule_terms, single_flight_ms)},
    {"refresh-ahead", &duration, offsetof(struct rule_terms, refresh_ahead_ms)},
    {"pin", &flag, offsetof(struct rule_terms, pin)},
    {"quota", &size_or_share, offsetof(struct rule_terms, quota)},
    {"reserve", &size_or_share, offsetof(struct rule_terms, reserve)},
    {"policy", &policy_name, offsetof(struct rule_terms, policy)},
    {"no-compression", &flag, offsetof(struct rule_terms, no_compression)},
    {"on-expire", &stream_name, offsetof(struct rule_terms, streams[DEPARTURE_EXPIRED])},
    {"on-evict", &stream_name, offsetof(struct rule_terms, streams[DEPARTURE_EVICTED])},
    {"on-field-expire", &stream_name, offsetof(struct rule_terms, streams[DEPARTURE_FIELD_EXPIRED])},
};

const struct rule_counter rule_counters[] = {
    {"jittered", offsetof(struct rule_counts, jittered), .is_act = true},
    {"defaulted", offsetof(struct rule_counts, defaulted), .is_act = true},
    {"capped", offsetof(struct rule_counts, capped), .is_act = true},
    {"pinned", offsetof(struct rule_counts, pinned), .is_act = true},
    {"renewed", offsetof(struct rule_counts, renewed), true, "prefix_rule_renewed_total",
     "Sliding TTLs that were given or put off."},
    {"flights", offsetof(struct rule_counts, flights), false, "prefix_rule_flights_total",
     "Misses that single-flight let through, to rebuild a key."},
    {"waited", offsetof(struct rule_counts, waited), false, "prefix_rule_flight_waits_total",
     "Reads that waited for another client's rebuild."},
    {"flight-timeouts", offsetof(struct rule_counts, flight_timeouts), false, "prefix_rule_flight_timeouts_total",
     "Rebuilds that did not come in time, while others waited."},
    {"refreshed", offsetof(struct rule_counts, refreshed), false, "prefix_rule_refreshes_total",
     "Readers that refresh-ahead told to rebuild a key early."},
    {"bytes", offsetof(struct rule_counts, bytes), .metric = "prefix_rule_bytes",
     .help = "Bytes that each rule's keys take."},
    {"keys", offsetof(struct rule_counts, keys), .metric = "prefix_rule_keys", .help = "Keys under each rule."},
    {"hits", offsetof(struct rule_counts, hits), .metric = "prefix_rule_hits_total",
     .help = "Reads that found their key, by rule."},
    {"misses", offsetof(struct rule_counts, misses), .metric = "prefix_rule_misses_total",
     .help = "Reads that did not, by rule."},
    {"expired", offsetof(struct rule_counts, expired), .metric = "prefix_rule_expired_keys_total",
     .help = "Keys that expired, by rule."},
    {"expired-subkeys", offsetof(struct rule_counts, expired_fields), .metric = "prefix_rule_expired_subkeys_total",
     .help = "Hash fields and members that expired, by rule."},
    {"evicted", offsetof(struct rule_counts, evicted), .metric = "prefix_rule_evicted_keys_total",
     .help = "Keys that were evicted, by rule."},
    {"refused", offsetof(struct rule_counts, refused), .metric = "prefix_rule_refused_writes_total",
     .help = "Writes that got an OOM error for their rule's quota."},
    {"streamed", offsetof(struct rule_counts, streamed), .is_act = true, .metric = "prefix_rule_stream_entries_total",
     .help = "Entries that each rule has made for its expiry streams."},
    {"omitted", offsetof(struct rule_counts, values_omitted), .metric = "prefix_rule_stream_values_omitted_total",
     .help = "Those of them that lack the value, as it was too large."},
    {"dropped", offsetof(struct rule_counts, entries_dropped), .metric = "prefix_rule_stream_entries_dropped_total",
     .help = "Unacknowledged entries that were dropped to make room for each rule's new ones."},
    {0},
};

/* What must hold between terms. */
static bool check_terms(const struct rule_terms *terms, struct text *error) {
    if (terms->max_ttl_ms && terms->default_ttl_ms > terms->max_ttl_ms)
        return text_fail(error, "default-ttl is longer than max-ttl");
    if (terms->max_ttl_ms && terms->sliding_ms > terms->max_ttl_ms)
        return text_fail(error, "sliding is longer than max-ttl");
    if ((terms->quota.bytes && terms->reserve.bytes > terms->quota.bytes) ||
        (terms->quota.percent && terms->reserve.percent > terms->quota.percent))
        return text_fail(error, "reserve is larger than quota");
    if (terms->pin && rule_policy(terms, POLICY_NOEVICTION) != POLICY_NOEVICTION)
        return text_fail(error, "pinned keys are never evicted, so pin goes with no policy");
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
