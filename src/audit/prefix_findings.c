/* Findings about the keys of one group, each with advice that reaches no key that is meant to stay. */
#include <stdio.h>

#include "audit/findings.h"
#include "audit/reach.h"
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
    EXCEPTIONS_MAX = 8,
    /* All pins together may hold one part in this many of the room that eviction works in. */
    PINNED_SHARE = 3,
};

struct review {
    struct audit_report *report;
    const struct audit_context *context;
    uint64_t pinnable_bytes; /* what advice may still pin */
};

/* The group that a finding is about. */
struct subject {
    struct review *review;
    struct audit_report *report;
    const struct audit_prefix *group;
    struct rule_terms terms; /* those that apply now; advice adds to them, as only one rule ever applies */
    struct wording place;    /* as in "5 keys under ..." */
    bool gives_ttl, is_spared, takes_rule, has_quota;
};

static struct subject subject_of(struct review *review, const struct audit_prefix *group) {
    const struct audit_context *context = review->context;
    const struct rule *rule = context->find_rule ? context->find_rule(context->rules, audit_prefix_slice(group)) : NULL;
    struct subject subject = {review, review->report, group, .gives_ttl = rule_gives_ttl(rule)};
    if (rule)
        subject.terms = rule->terms;
    subject.is_spared = rule && (rule->terms.pin || audit_rule_exempts(rule));
    subject.has_quota = rule && audit_rule_has_quota(rule);
    subject.takes_rule = audit_rule_may_be_extended(rule, audit_prefix_slice(group));
    (void)snprintf(subject.place.text, sizeof subject.place.text,
                   group->length ? "under \"%.*s\"" : "with no common prefix%.*s",
                   TEXT_ESCAPE_SIZE * (AUDIT_PREFIX_BYTES + AUDIT_TAG_BYTES + 1), wording_group(group).text);
    return subject;
}

static const struct prefix_row *rows_end(const struct audit_report *report) {
    return report->prefixes + report->prefix_count;
}

static const struct prefix_row *find_row(const struct prefix_row *rows, size_t count,
                                         const struct audit_prefix *group) {
    for (size_t i = 0; i < count; i++) {
        if (audit_prefix_equal(&rows[i].prefix, group))
            return &rows[i];
    }
    return NULL;
}

static void add(const struct subject *subject, struct finding *finding) {
    finding->prefix = *subject->group;
    finding_add(&subject->report->findings, finding);
}

/* Another server can only be told what Ebb would take. */
static void advise_rule(const struct subject *subject, struct finding *finding) {
    size_t step_count = finding->step_count;
    if (subject->takes_rule)
        finding_advise_rule(finding, audit_prefix_slice(subject->group), &subject->terms);
    if (!subject->report->server.is_ebb) {
        finding->step_count = step_count;
        finding->command[0] = '\0';
    }
}

/* For a term that matters less than those that the findings so far advise. */
static void advise_lesser_rule(const struct subject *subject, struct finding *finding) {
    if (finding_list_advises_rule(&subject->report->findings, audit_prefix_slice(subject->group)))
        finding_say(finding, "Another finding advises a rule for this prefix. Settle that one, and audit again.");
    else
        advise_rule(subject, finding);
}

static void advise_looking_inside(const struct subject *subject, struct finding *finding) {
    if (subject->group->length > subject->report->within.length)
        finding_advise_tool(finding, STEP_READS, subject->report->db < 0 ? AUDIT_NO_DATABASE : subject->report->db,
                            "audit", (struct slice[]){SLICE("--prefix"), audit_prefix_slice(subject->group)}, 2);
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

static uint64_t unspared_keys(const struct key_totals *totals) {
    return totals->keys - totals->spared_keys;
}

static bool has_few_ttls(const struct key_totals *totals) {
    return unspared_keys(totals) >= MIXED_KEYS_MIN &&
           totals_keys_with_ttl(totals) <= unspared_keys(totals) / STRAY_SHARE;
}

/* As records and their tokens are: the names with a TTL are then no model for those without. */
static bool has_two_kinds(const struct key_totals *totals) {
    uint64_t timed = totals_keys_with_ttl(totals), untimed = totals_keys_lacking_ttl(totals);
    return timed && untimed && name_forms_differ(totals->timed_forms, timed, totals->untimed_forms, untimed);
}

/* As "session:17" beside "session:counter": a pattern can pick out the first kind. */
static bool has_numbered_kind(const struct prefix_row *row) {
    return has_two_kinds(&row->totals) && !row->prefix.tag_length &&
           name_forms_share_numbered(row->totals.timed_forms, row->totals.untimed_forms,
                                     audit_prefix_slice(&row->prefix));
}

static bool has_unrelated_kinds(const struct prefix_row *row) {
    return has_two_kinds(&row->totals) && !has_numbered_kind(row);
}

static bool has_keys_to_keep(const struct key_totals *totals) {
    return totals->permanent_keys || has_two_kinds(totals);
}

/* Whether so many of its keys have a TTL that the others should have one too. */
static bool is_mixed(const struct prefix_row *row) {
    return row->prefix.length && unspared_keys(&row->totals) >= MIXED_KEYS_MIN && !has_few_ttls(&row->totals);
}

static bool rule_reaches_other_untimed_keys(const struct subject *subject) {
    for (const struct prefix_row *row = subject->report->prefixes; row < rows_end(subject->report); row++) {
        bool is_own = audit_prefix_equal(&row->prefix, subject->group);
        if (reach_rule_covers(subject->group, row) &&
            (row->totals.untimed_streams ||
             (is_own ? has_keys_to_keep(&row->totals) : totals_keys_lacking_ttl(&row->totals))))
            return true;
    }
    return false;
}

static void advise_default_ttl(struct subject subject, struct finding *finding, int64_t ttl_ms) {
    if (rule_reaches_other_untimed_keys(&subject)) {
        finding_say(finding,
                    "A rule for this prefix would also reach other keys that have no TTL, so none is advised.");
        return;
    }
    subject.terms.default_ttl_ms = ttl_ms;
    advise_rule(&subject, finding);
}

/* The other groups with keys that the pattern would give a TTL. Returns how many there are, which may be too many. */
static size_t find_exceptions(const struct subject *subject, bool includes_mixed,
                              const struct audit_prefix *groups[EXCEPTIONS_MAX]) {
    size_t count = 0;
    for (const struct prefix_row *row = subject->report->prefixes; row < rows_end(subject->report); row++) {
        if (!totals_keys_lacking_ttl(&row->totals) || !reach_pattern_covers(subject->group, row) ||
            (!includes_mixed && is_mixed(row) && !has_keys_to_keep(&row->totals)))
            continue;
        if (count < EXCEPTIONS_MAX)
            groups[count] = &row->prefix;
        count++;
    }
    return count;
}

static bool may_change_keys(const struct subject *subject, struct finding *finding) {
    if (subject->report->server.is_lone_replica)
        finding_say(finding, "This is a replica: audit its primary for a line that changes the keys.");
    return !subject->report->server.is_lone_replica;
}

/* Returns whether a line could be made that leaves the other groups alone. */
static bool advise_expire(const struct subject *subject, struct finding *finding, const struct prefix_row *row,
                          int64_t ttl_ms) {
    bool is_narrow = has_numbered_kind(row);
    const struct audit_prefix *exceptions[EXCEPTIONS_MAX];
    size_t exception_count = is_narrow ? 1 : find_exceptions(subject, true, exceptions),
           step_count = finding->step_count;
    bool covers_siblings = exception_count > EXCEPTIONS_MAX;
    if (covers_siblings && (exception_count = find_exceptions(subject, false, exceptions)) > EXCEPTIONS_MAX)
        return false;
    struct text patterns[1 + EXCEPTIONS_MAX] = {0}, ttl = {0};
    struct slice words[2 * EXCEPTIONS_MAX + 5];
    size_t count = 0;
    for (size_t i = 0; i <= exception_count; i++) {
        if (is_narrow)
            (i ? reach_append_deeper : reach_append_numbered)(&patterns[i], audit_prefix_slice(subject->group));
        else
            reach_append_pattern(&patterns[i], i ? exceptions[i - 1] : subject->group);
        if (i)
            words[count++] = SLICE("--except");
        words[count++] = text_slice(&patterns[i]);
    }
    duration_format(&ttl, ttl_ms);
    words[count++] = SLICE("--ttl");
    words[count++] = text_slice(&ttl);
    /* The usual tenth would make a batch of them. */
    if (ttl_ms / 10 < MINUTE_MS) {
        words[count++] = SLICE("--jitter");
        words[count++] = SLICE("1m");
    }
    finding_advise_tool(finding, STEP_COUNTS, row->db, "expire", words, count);
    for (size_t i = 0; i <= exception_count; i++)
        text_free(&patterns[i]);
    text_free(&ttl);
    if (covers_siblings && finding->step_count > step_count)
        finding_say(finding, "The advised line also covers the longer prefixes that have the same trouble.");
    return finding->step_count > step_count;
}

static void check_missing_ttls(struct subject subject, const struct prefix_row *row) {
    const struct key_totals *all = &subject.report->totals, *totals = &row->totals;
    uint64_t untimed = totals_keys_lacking_ttl(totals);
    bool is_heavy = untimed >= UNTIMED_KEYS_MIN &&
                    (untimed > all->keys / UNTIMED_SHARE || totals->bytes_without_ttl > all->bytes / UNTIMED_SHARE);
    bool looks_forgotten = is_mixed(row) && !has_unrelated_kinds(row);
    if (!untimed || subject.is_spared || !(looks_forgotten || is_heavy))
        return;
    bool is_forgotten = looks_forgotten && !subject.gives_ttl;
    struct finding finding =
        finding_make(is_forgotten ? SEVERITY_WARNING : SEVERITY_NOTICE, "missing-ttl", "No TTL on %s of %s %s (%s).",
                     wording_count(untimed).text, wording_counted(totals->keys, "key").text, subject.place.text,
                     wording_bytes(totals->bytes_without_ttl).text);
    finding_say(&finding, subject.gives_ttl ? "They are older than their rule, which gives each one on its next write."
                          : is_forgotten    ? "The others have one, so it was probably forgotten."
                                            : "If they are meant to stay, do nothing. Only if they are a cache, give "
                                              "them a TTL.");
    memcpy(finding.examples, row->untimed, sizeof finding.examples);
    int64_t ttl_ms = subject.terms.default_ttl_ms ? subject.terms.default_ttl_ms
                     : subject.terms.max_ttl_ms   ? subject.terms.max_ttl_ms
                                                  : fitting_ttl_ms(totals);
    /* The row without a prefix holds whatever had no better place. */
    bool is_assorted =
        !row->prefix.length || (has_keys_to_keep(totals) && totals_keys_with_ttl(totals) && !has_numbered_kind(row));
    if (is_assorted || (may_change_keys(&subject, &finding) && !advise_expire(&subject, &finding, row, ttl_ms))) {
        finding_say(&finding, "They are of several kinds, and no one line is safe for all of them.");
        advise_looking_inside(&subject, &finding);
    } else if (is_forgotten) {
        advise_default_ttl(subject, &finding, ttl_ms);
    }
    add(&subject, &finding);
}

static bool evicts_only_timed_keys(const struct audit_report *report) {
    return slice_starts_with(slice_of(report->server.policy), SLICE("volatile-"));
}

static uint64_t evictable_bytes(const struct audit_report *report, const struct key_totals *totals) {
    return totals->bytes - (evicts_only_timed_keys(report) ? totals->bytes_without_ttl : 0);
}

static uint64_t find_pinnable_bytes(const struct audit_report *report) {
    const struct server_facts *server = &report->server;
    if (!server->limit_bytes || strcmp(server->policy, "noeviction") == 0)
        return UINT64_MAX;
    uint64_t free_bytes = server->limit_bytes - MIN(server->used_bytes, server->limit_bytes);
    uint64_t share_bytes = (evictable_bytes(report, &report->totals) + free_bytes) / PINNED_SHARE;
    return share_bytes - MIN(share_bytes, report->pinned_bytes);
}

/* What was evicted counts too: it would have stayed. */
static uint64_t bytes_to_pin(const struct subject *subject) {
    const struct audit_report *report = subject->report;
    uint64_t bytes = 0;
    for (const struct prefix_row *row = report->prefixes; row < rows_end(report); row++)
        bytes += reach_rule_covers(subject->group, row) ? evictable_bytes(report, &row->totals) : 0;
    for (const struct prefix_row *row = report->evicted; row < report->evicted + report->evicted_count; row++)
        bytes += reach_rule_covers(subject->group, row) ? row->totals.bytes : 0;
    return bytes;
}

/* False when the pin would leave too little to evict. */
static bool advise_pin(struct subject subject, struct finding *finding) {
    uint64_t bytes = bytes_to_pin(&subject);
    /* A prefix has to evict its own keys to stay within its quota. */
    if (subject.has_quota)
        return false;
    /* An audit of one database does not know how much a pin would hold in the others. */
    bool is_unlimited = subject.review->pinnable_bytes == UINT64_MAX;
    if (!is_unlimited && (bytes > subject.review->pinnable_bytes || subject.report->db != AUDIT_ALL_DATABASES))
        return false;
    subject.review->pinnable_bytes -= is_unlimited ? 0 : bytes;
    subject.terms.pin = true;
    advise_lesser_rule(&subject, finding);
    return true;
}

/* Where few keys have a TTL, tells core data from a cache whose TTLs were wiped. `wiped` may be NULL. */
static bool looks_like_core_data(const struct key_totals *totals, const struct prefix_row *wiped) {
    return has_few_ttls(totals) && (!wiped || wiped->totals.keys <= totals->keys / STRAY_SHARE);
}

/* Evictions are counted by prefix alone, so they say nothing of a group that shares its prefix with others. */
static uint64_t timed_keys_evicted(const struct subject *subject) {
    const struct audit_report *report = subject->report;
    const struct prefix_row *evicted = find_row(report->evicted, report->evicted_count, subject->group);
    for (const struct prefix_row *row = report->prefixes; row < rows_end(report); row++) {
        if (row->prefix.tag_length && reach_rule_covers(subject->group, row))
            return 0;
    }
    return evicted ? totals_keys_with_ttl(&evicted->totals) : 0;
}

/* Returns whether it found any. */
static bool check_stray_ttls(struct subject subject, const struct prefix_row *row) {
    const struct audit_report *report = subject.report;
    uint64_t timed = totals_keys_with_ttl(&row->totals), lost = timed_keys_evicted(&subject);
    if (!row->prefix.length || !(timed || lost) || has_unrelated_kinds(row) || subject.is_spared || subject.gives_ttl ||
        !looks_like_core_data(&row->totals, find_row(report->wiped, report->wiped_count, subject.group)))
        return false;
    struct finding finding =
        finding_make(SEVERITY_WARNING, "stray-ttl", "Only %s of %s %s have a TTL.", wording_count(timed).text,
                     wording_counted(row->totals.keys, "key").text, subject.place.text);
    if (lost)
        finding_say(&finding, "Eviction has taken %s more that had one.", wording_count(lost).text);
    finding_say(&finding, "If this is data that must stay, a TTL given by mistake makes it expire, and lets a volatile "
                          "policy evict it. A pin stops the eviction, but not the expiry.");
    finding.examples[0] = row->timed;
    if (row->prefix.tag_length || !advise_pin(subject, &finding))
        finding_say(&finding, "No pin is advised, as it would hold other keys too, or leave too little to evict.");
    add(&subject, &finding);
    return true;
}

static bool has_finding(const struct subject *subject, const char *id) {
    const struct finding_list *list = &subject->report->findings;
    for (const struct finding *finding = list->items; finding < list->items + list->count; finding++) {
        if (strcmp(finding->id, id) == 0 && audit_prefix_equal(&finding->prefix, subject->group))
            return true;
    }
    return false;
}

/* Keys that a rule gives a TTL are a cache, and so are those that could not all stay. */
static void check_evicted(struct subject subject, const struct prefix_row *evicted) {
    if (subject.is_spared || subject.gives_ttl || !subject.group->length || has_finding(&subject, "stray-ttl"))
        return;
    struct finding finding =
        finding_make(SEVERITY_NOTICE, "prefix-evicted",
                     "Eviction has taken %s %s, %s with a TTL. If this is data that cannot be fetched again, pin it.",
                     wording_counted(evicted->totals.keys, "key").text, subject.place.text,
                     wording_share(totals_keys_with_ttl(&evicted->totals), evicted->totals.keys).text);
    finding.examples[0] = evicted->untimed[0].length ? evicted->untimed[0] : evicted->timed;
    if (advise_pin(subject, &finding))
        add(&subject, &finding);
}

static void check_wiped(struct subject subject, const struct prefix_row *wiped) {
    const struct audit_report *report = subject.report;
    if (subject.gives_ttl || subject.is_spared)
        return;
    /* Where nearly all keys never had a TTL, the TTL was the mistake, and a default-ttl would expire core data. */
    const struct prefix_row *present = find_row(report->prefixes, report->prefix_count, subject.group);
    bool is_core = present && looks_like_core_data(&present->totals, wiped);
    struct finding finding = finding_make(is_core ? SEVERITY_NOTICE : SEVERITY_WARNING, "ttl-wiped",
                                          "A plain SET wiped the TTL of a key %s %s.", subject.place.text,
                                          wording_counted(wiped->totals.keys, "time").text);
    finding_say(&finding, is_core ? "Few keys there have a TTL, so giving one may have been the mistake."
                                  : "Write with KEEPTTL or EX.");
    finding.examples[0] = wiped->timed;
    if (!is_core && subject.group->length)
        advise_default_ttl(subject, &finding, fitting_ttl_ms(&wiped->totals));
    add(&subject, &finding);
}

/* Whole minutes: enough for a gentle flow, unless that is more than a tenth of the time left. */
static int64_t spread_ms(uint64_t keys, int64_t ahead_ms) {
    int64_t wanted_ms = MIN((int64_t)keys / SPREAD_KEYS_PER_SECOND * SECOND_MS, ahead_ms / 10);
    return MAX(wanted_ms / MINUTE_MS, 1) * MINUTE_MS;
}

static int64_t database_of_timed_keys(const struct subject *subject) {
    int64_t db = AUDIT_NO_DATABASE;
    for (const struct prefix_row *row = subject->report->prefixes; row < rows_end(subject->report); row++) {
        if (totals_keys_with_ttl(&row->totals) && reach_rule_covers(subject->group, row))
            db = db == AUDIT_NO_DATABASE || db == row->db ? row->db : AUDIT_ALL_DATABASES;
    }
    return db == AUDIT_NO_DATABASE ? subject->report->db : db;
}

static void advise_spread(struct subject subject, struct finding *finding, int64_t over_ms) {
    struct text pattern = {0}, over = {0};
    reach_append_pattern(&pattern, subject.group);
    duration_format(&over, over_ms);
    struct slice words[] = {text_slice(&pattern), SLICE("--over"), text_slice(&over), SLICE("--spare-pinned")};
    finding_advise_tool(finding, STEP_COUNTS, database_of_timed_keys(&subject), "spread", words,
                        COUNT_OF(words) - !subject.report->server.is_ebb);
    text_free(&pattern);
    text_free(&over);
    if (subject.terms.jitter_ms || subject.terms.jitter_percent) {
        finding_say(finding,
                    "Their rule's jitter came later, is too small, or does not apply to an absolute deadline.");
    } else if (subject.group->length) {
        subject.terms.jitter_ms = over_ms;
        advise_lesser_rule(&subject, finding);
    }
}

static void check_batch(struct subject subject, int64_t first_s, int64_t seconds, uint64_t keys) {
    const struct audit_report *report = subject.report;
    int64_t ahead_ms = MAX(first_s * SECOND_MS - report->started_unix_ms, 0);
    struct finding finding = finding_make(
        keys >= LARGE_BATCH_KEYS ? SEVERITY_WARNING : SEVERITY_NOTICE, "batch-ahead",
        "A batch of %s %s falls due within %s, in %s (%s). Whatever fills them again will get all that load at once.",
        wording_counted(keys, "key").text, subject.place.text, wording_counted((uint64_t)seconds, "second").text,
        wording_duration(ahead_ms).text, wording_time(first_s).text);
    const struct prefix_row *row = find_row(report->prefixes, report->prefix_count, subject.group);
    if (row && keys >= totals_keys_with_ttl(&row->totals))
        finding.examples[0] = row->timed;
    if (!subject.is_spared && may_change_keys(&subject, &finding))
        advise_spread(subject, &finding, spread_ms(keys, ahead_ms));
    add(&subject, &finding);
}

/* Consecutive seconds with the same prefix are one batch. */
static void check_batches(struct review *review) {
    const struct expiry_batch *batches = review->report->batches, *end = batches + review->report->batch_count;
    for (const struct expiry_batch *first = batches, *next = first; first < end; first = next) {
        uint64_t keys = 0;
        for (; next < end && next->unix_s - first->unix_s == next - first &&
               audit_prefix_equal(&next->prefix, &first->prefix);
             next++)
            keys += next->keys;
        const struct audit_prefix *group = first->prefix.length ? &first->prefix : &review->report->within;
        check_batch(subject_of(review, group), first->unix_s, next - first, keys);
    }
}

static bool is_audited(const struct audit_report *report, const struct prefix_row *row) {
    return slice_starts_with(audit_prefix_slice(&row->prefix), audit_prefix_slice(&report->within)) &&
           (report->db == AUDIT_ALL_DATABASES || row->db == AUDIT_ALL_DATABASES || row->db == report->db);
}

void findings_for_prefixes(struct audit_report *report, const struct audit_context *context) {
    struct review *review = &(struct review){report, context, find_pinnable_bytes(report)};
    for (const struct prefix_row *row = report->wiped; row < report->wiped + report->wiped_count; row++) {
        if (is_audited(report, row))
            check_wiped(subject_of(review, &row->prefix), row);
    }
    for (const struct prefix_row *row = report->prefixes; row < rows_end(report); row++) {
        struct subject subject = subject_of(review, &row->prefix);
        if (!check_stray_ttls(subject, row))
            check_missing_ttls(subject, row);
    }
    for (const struct prefix_row *row = report->evicted; row < report->evicted + report->evicted_count; row++) {
        if (is_audited(report, row))
            check_evicted(subject_of(review, &row->prefix), row);
    }
    check_batches(review);
}
