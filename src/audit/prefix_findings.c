/* Findings about the keys under one prefix, each with the rule that would prevent it. */
#include <stdio.h>

#include "audit/findings.h"
#include "audit/wording.h"
#include "base/duration.h"
#include "keyspace/rules/rules.h"

enum {
    /* Where at most one key in this many has a TTL, the TTL is taken for the mistake, and not its absence. */
    STRAY_SHARE = 5,
    MIXED_KEYS_MIN = 10,
    UNTIMED_KEYS_MIN = 100,
    UNTIMED_SHARE = 10,
    LARGE_BATCH_KEYS = 10000,
    SPREAD_KEYS_PER_SECOND = 1000,
};

/* The prefix that a finding is about. */
struct subject {
    struct audit_report *report;
    const struct audit_prefix *prefix;
    struct rule_terms terms; /* those that apply now; advice adds to them, as only one rule ever applies */
    struct wording place;    /* as in "5 keys under ..." */
    bool gives_ttl, takes_advice;
};

static struct subject subject_of(struct audit_report *report, const struct audit_context *context,
                                 const struct audit_prefix *prefix) {
    const struct rule *rule =
        context->find_rule ? context->find_rule(context->rules, audit_prefix_slice(prefix)) : NULL;
    /* A rule for the empty prefix would reach the keys of every other row too. */
    struct subject subject = {report, prefix, .gives_ttl = rule_gives_ttl(rule),
                              .takes_advice = prefix->length || report->prefix_count <= 1};
    if (rule)
        subject.terms = rule->terms;
    (void)snprintf(subject.place.text, sizeof subject.place.text,
                   prefix->length ? "under \"%.*s\"" : "with no common prefix%.*s",
                   TEXT_ESCAPE_SIZE * AUDIT_PREFIX_BYTES, wording_name(audit_prefix_slice(prefix)).text);
    return subject;
}

/* Half a fix is worse than none. */
PRINTF_LIKE(3) static void print_if_it_fits(char *to, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if ((size_t)vsnprintf(to, size, format, arguments) >= size)
        to[0] = '\0';
    va_end(arguments);
}

static void add_with_rule(const struct subject *subject, struct finding *finding) {
    finding->prefix = *subject->prefix;
    if (subject->takes_advice) {
        struct text rule = {0};
        rule_format(&rule, audit_prefix_slice(subject->prefix), &subject->terms);
        print_if_it_fits(finding->directive, sizeof finding->directive, "rule %s", rule.data);
        print_if_it_fits(finding->command, sizeof finding->command, "EBB RULE SET %s", rule.data);
        text_free(&rule);
    }
    finding_add(subject->report, finding);
}

/* The prefix as a pattern in a shell's single quotes. Left out where it holds a byte that cannot be typed there. */
static void advise_tool(const struct subject *subject, struct finding *finding, const char *subcommand,
                        const char *options) {
    struct text pattern = {0};
    bool is_typable = subject->takes_advice;
    text_append(&pattern, SLICE(""));
    for (size_t i = 0; i < subject->prefix->length; i++) {
        char byte = subject->prefix->bytes[i];
        is_typable &= byte >= ' ' && byte <= '~';
        if (byte == '\'')
            text_append(&pattern, SLICE("'\\''"));
        else
            text_printf(&pattern, "%s%c", strchr("*?[]\\", byte) || (!i && byte == '-') ? "\\" : "", byte);
    }
    if (is_typable)
        print_if_it_fits(finding->shell, sizeof finding->shell, "ebb %s '%s*' %s", subcommand, pattern.data, options);
    text_free(&pattern);
}

/* Long enough for nine in ten of the keys that have a TTL; a day where none has. */
static int64_t fitting_ttl_ms(const struct key_totals *totals) {
    uint64_t timed = totals_keys_with_ttl(totals), covered = 0;
    for (enum ttl_band band = 0; timed && band < TTL_LONGER; band++) {
        covered += totals->keys_by_ttl[band];
        if (covered >= timed - timed / 10)
            return ttl_band_end_ms(band);
    }
    return timed ? INT64_C(30) * DAY_MS : DAY_MS;
}

static bool has_stray_ttls(const struct key_totals *totals) {
    return totals->keys >= MIXED_KEYS_MIN && totals_keys_with_ttl(totals) <= totals->keys / STRAY_SHARE;
}

/* A rule or a pattern for a prefix also reaches the longer ones, whose keys may be meant to stay. A sweep heeds no
   rule of theirs. */
static bool covers_untimed_keys(const struct subject *subject) {
    const struct audit_report *report = subject->report;
    for (const struct prefix_row *row = report->prefixes; row < report->prefixes + report->prefix_count; row++) {
        if (row->prefix.length > subject->prefix->length && row->totals.keys_by_ttl[TTL_NONE] &&
            slice_starts_with(audit_prefix_slice(&row->prefix), audit_prefix_slice(subject->prefix)))
            return true;
    }
    return false;
}

#define COVERS_OTHERS " A rule or a sweep for this prefix would also reach longer ones that hold keys without a TTL."

static void check_missing_ttls(struct subject subject, const struct key_totals *totals) {
    const struct key_totals *all = &subject.report->totals;
    uint64_t untimed = totals->keys_by_ttl[TTL_NONE];
    bool is_mixed = subject.prefix->length && totals->keys >= MIXED_KEYS_MIN && !has_stray_ttls(totals);
    bool is_heavy = untimed >= UNTIMED_KEYS_MIN &&
                    (untimed > all->keys / UNTIMED_SHARE || totals->bytes_without_ttl > all->bytes / UNTIMED_SHARE);
    if (!untimed || subject.terms.pin || !(is_mixed || is_heavy))
        return;
    const char *verdict = subject.gives_ttl ? "They are older than their rule, which gives each one on its next write."
                          : is_mixed        ? "The others have one, so it was probably forgotten."
                                     : "If they are cached, they will stay for ever; if they must stay, pin them.";
    bool covers_others = subject.prefix->length && covers_untimed_keys(&subject);
    subject.takes_advice &= !covers_others;
    struct finding finding = finding_make(
        is_mixed && !subject.gives_ttl ? SEVERITY_WARNING : SEVERITY_NOTICE, "missing-ttl",
        "No TTL on %s of %s %s (%s). %s%s", wording_count(untimed).text, wording_counted(totals->keys, "key").text,
        subject.place.text, wording_bytes(totals->bytes_without_ttl).text, verdict, covers_others ? COVERS_OTHERS : "");
    advise_tool(&subject, &finding, "sweep", "--no-ttl-only");
    subject.takes_advice &= !subject.gives_ttl;
    subject.terms.default_ttl_ms = fitting_ttl_ms(totals);
    add_with_rule(&subject, &finding);
}

static const struct key_totals *find_totals(const struct prefix_row *rows, size_t count,
                                            const struct audit_prefix *prefix) {
    for (size_t i = 0; i < count; i++) {
        if (slice_equal(audit_prefix_slice(&rows[i].prefix), audit_prefix_slice(prefix)))
            return &rows[i].totals;
    }
    return NULL;
}

/* Where few keys have a TTL, tells core data from a cache whose TTLs were wiped. `wiped` may be NULL. */
static bool looks_like_core_data(const struct key_totals *totals, const struct key_totals *wiped) {
    return has_stray_ttls(totals) && (!wiped || wiped->keys <= totals->keys / STRAY_SHARE);
}

/* Returns whether it found any. */
static bool check_stray_ttls(struct subject subject, const struct key_totals *totals) {
    const struct audit_report *report = subject.report;
    const struct key_totals *evicted = find_totals(report->evicted, report->evicted_count, subject.prefix);
    uint64_t timed = totals_keys_with_ttl(totals), lost = evicted ? totals_keys_with_ttl(evicted) : 0;
    const struct key_totals *wiped = find_totals(report->wiped, report->wiped_count, subject.prefix);
    if (!subject.prefix->length || !looks_like_core_data(totals, wiped) || !(timed || lost) || subject.terms.pin ||
        subject.gives_ttl)
        return false;
    struct finding finding = finding_make(
        SEVERITY_WARNING, "stray-ttl",
        "Only %s of %s %s have a TTL%s%s%s. If this is core data, a TTL given by mistake makes it expire, and lets a "
        "volatile-* policy evict it: pin it, and PERSIST those keys. If it is a cache, give it a default-ttl rule.",
        wording_count(timed).text, wording_counted(totals->keys, "key").text, subject.place.text, lost ? ", and " : "",
        lost ? wording_count(lost).text : "", lost ? " more that had one were evicted" : "");
    subject.terms.pin = true;
    add_with_rule(&subject, &finding);
    return true;
}

static const struct key_totals *present_totals(const struct subject *subject) {
    return find_totals(subject->report->prefixes, subject->report->prefix_count, subject->prefix);
}

/* Keys that a rule gives a TTL are a cache, and a pin on most of the data would leave little to evict. */
static void check_evicted(struct subject subject, const struct key_totals *evicted) {
    const struct key_totals *present = present_totals(&subject);
    if (subject.terms.pin || subject.gives_ttl || !subject.prefix->length ||
        (present && present->bytes > subject.report->totals.bytes / 2))
        return;
    struct finding finding =
        finding_make(SEVERITY_NOTICE, "prefix-evicted",
                     "Eviction has taken %s %s, %s with a TTL. If this is data that cannot be fetched again, pin it.",
                     wording_counted(evicted->keys, "key").text, subject.place.text,
                     wording_share(totals_keys_with_ttl(evicted), evicted->keys).text);
    subject.terms.pin = true;
    add_with_rule(&subject, &finding);
}

static void check_wiped(struct subject subject, const struct key_totals *wiped) {
    if (subject.gives_ttl)
        return;
    /* Where nearly all keys never had a TTL, the TTL was the mistake, and a default-ttl would expire core data. */
    const struct key_totals *present = present_totals(&subject);
    bool is_core = present && looks_like_core_data(present, wiped);
    bool covers_others = subject.prefix->length && covers_untimed_keys(&subject);
    struct finding finding = finding_make(
        is_core ? SEVERITY_NOTICE : SEVERITY_WARNING, "ttl-wiped", "A plain SET wiped the TTL of a key %s %s. %s",
        subject.place.text, wording_counted(wiped->keys, "time").text,
        is_core         ? "Few keys there have a TTL, so giving one may have been the mistake."
        : covers_others ? "Write with KEEPTTL or EX." COVERS_OTHERS
                        : "Write with KEEPTTL or EX, or let a rule give one back.");
    subject.takes_advice &= !is_core && !covers_others;
    subject.terms.default_ttl_ms = fitting_ttl_ms(wiped);
    add_with_rule(&subject, &finding);
}

/* Whole minutes: enough for a gentle flow, unless that is more than a tenth of the time left. */
static int64_t spread_ms(uint64_t keys, int64_t ahead_ms) {
    int64_t wanted_ms = MIN((int64_t)keys / SPREAD_KEYS_PER_SECOND * SECOND_MS, ahead_ms / 10);
    return MAX(wanted_ms / MINUTE_MS, 1) * MINUTE_MS;
}

static void check_batch(struct subject subject, int64_t first_s, int64_t seconds, uint64_t keys) {
    int64_t ahead_ms = MAX(first_s * SECOND_MS - subject.report->started_unix_ms, 0);
    bool has_jitter = subject.terms.jitter_ms || subject.terms.jitter_percent;
    struct finding finding = finding_make(
        keys >= LARGE_BATCH_KEYS ? SEVERITY_WARNING : SEVERITY_NOTICE, "batch-ahead",
        "A batch of %s %s falls due within %s, in %s (%s). Whatever fills them again will get all that load at once.%s",
        wording_counted(keys, "key").text, subject.place.text, wording_counted((uint64_t)seconds, "second").text,
        wording_duration(ahead_ms).text, wording_time(first_s).text,
        has_jitter ? " Their rule's jitter came later, is too small, or does not apply, as to an absolute deadline."
                   : "");
    struct text over = {0};
    text_printf(&over, "--over ");
    duration_format(&over, spread_ms(keys, ahead_ms));
    /* Jitter does no harm to other keys. */
    subject.takes_advice = true;
    advise_tool(&subject, &finding, "spread", over.data);
    text_free(&over);
    subject.takes_advice = !has_jitter;
    subject.terms.jitter_ms = spread_ms(keys, ahead_ms);
    add_with_rule(&subject, &finding);
}

/* Consecutive seconds with the same prefix are one batch. */
static void check_batches(struct audit_report *report, const struct audit_context *context) {
    const struct expiry_batch *end = report->batches + report->batch_count;
    for (const struct expiry_batch *first = report->batches, *next = first; first < end; first = next) {
        uint64_t keys = 0;
        for (; next < end && next->unix_s - first->unix_s == next - first &&
               slice_equal(audit_prefix_slice(&next->prefix), audit_prefix_slice(&first->prefix));
             next++)
            keys += next->keys;
        check_batch(subject_of(report, context, &first->prefix), first->unix_s, next - first, keys);
    }
}

void findings_for_prefixes(struct audit_report *report, const struct audit_context *context) {
    check_batches(report, context);
    for (const struct prefix_row *row = report->wiped; row < report->wiped + report->wiped_count; row++)
        check_wiped(subject_of(report, context, &row->prefix), &row->totals);
    for (const struct prefix_row *row = report->prefixes; row < report->prefixes + report->prefix_count; row++) {
        if (!check_stray_ttls(subject_of(report, context, &row->prefix), &row->totals))
            check_missing_ttls(subject_of(report, context, &row->prefix), &row->totals);
    }
    for (const struct prefix_row *row = report->evicted; row < report->evicted + report->evicted_count; row++)
        check_evicted(subject_of(report, context, &row->prefix), &row->totals);
}
