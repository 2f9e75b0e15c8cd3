#include "audit/audit.h"

#include <stdio.h>

#include "audit/batches.h"
#include "audit/findings.h"
#include "audit/savings.h"
#include "base/duration.h"
#include "keyspace/rules/rules.h"
#include "keyspace/settings.h"

enum {
    PACKED_MAX_BYTES = 16 * KIB,
    POOLS_BYTES = AUDIT_SAVINGS * SAVINGS_POOL_BYTES
};

/* Followed by its tally, and by the samples of values. */
struct audit {
    int64_t started_unix_ms, db;
    struct audit_prefix within;
    struct key_totals totals;
    uint64_t pinned_bytes;
    size_t largest_count;
    struct large_key largest[AUDIT_LARGEST];
    uint64_t forecast[FORECAST_SCALE_COUNT][AUDIT_PERIODS];
    struct batch_finder batches;
    struct prefix_tally *tally;
    struct savings savings;
    struct savings_group *sampled;
    size_t sampled_name_bytes;
};

static bool has_no_terms(const struct rule *rule) {
    struct text terms = {0};
    rule_format_terms(&terms, &rule->terms);
    bool is_none = slice_equal(text_slice(&terms), SLICE(" none"));
    text_free(&terms);
    return is_none;
}

bool audit_rule_exempts(const struct rule *rule) {
    return rule_stream(&rule->terms, DEPARTURE_EXPIRED).length || has_no_terms(rule);
}

bool audit_rule_has_quota(const struct rule *rule) {
    return rule->terms.quota.bytes || rule->terms.quota.percent;
}

bool audit_rule_resists_eviction(const struct rule *rule) {
    return rule && (rule->terms.pin || rule->terms.reserve.bytes || rule->terms.reserve.percent ||
                    rule_policy(&rule->terms, POLICY_ALLKEYS_LRU) == POLICY_NOEVICTION);
}

bool audit_rule_may_be_extended(const struct rule *rule, struct slice prefix) {
    if (!rule)
        return true;
    const struct rule_terms *terms = &rule->terms;
    bool has_size = audit_rule_has_quota(rule) || terms->reserve.bytes || terms->reserve.percent;
    return !terms->pin && !audit_rule_exempts(rule) && (!has_size || slice_equal(rule->prefix.bytes, prefix));
}

size_t audit_size(void) {
    return sizeof(struct audit) + tally_size(TALLY_ROWS_MAX) + POOLS_BYTES;
}

static char *pools_of(struct audit *audit) {
    return (char *)(audit + 1) + tally_size(TALLY_ROWS_MAX);
}

struct audit *audit_start(void *block, int64_t unix_ms, int64_t db, struct slice within, uint64_t seed) {
    CHECK(within.length <= AUDIT_PREFIX_BYTES);
    struct audit *audit = memset(block, 0, sizeof *audit);
    audit->started_unix_ms = unix_ms;
    audit->db = db;
    audit->within.length = (uint8_t)within.length;
    memcpy(audit->within.bytes, within.data, within.length);
    audit->tally = tally_start(audit + 1, TALLY_ROWS_MAX, within.length, seed);
    return audit;
}

/* Redis's SCAN may give a key twice. Names that were cut short cannot be told apart. */
static bool is_listed(const struct audit *audit, const struct audited_key *key) {
    for (const struct large_key *large = audit->largest; large < audit->largest + audit->largest_count; large++) {
        if (large->db == key->db && large->name_length <= AUDIT_KEY_BYTES &&
            slice_equal((struct slice){large->name, large->name_length}, key->name))
            return true;
    }
    return false;
}

static void note_size(struct audit *audit, const struct audited_key *key, int64_t ttl_ms) {
    struct large_key *largest = audit->largest;
    if (key->bytes <= largest[AUDIT_LARGEST - 1].bytes || is_listed(audit, key))
        return;
    size_t at = audit->largest_count < AUDIT_LARGEST ? audit->largest_count++ : AUDIT_LARGEST - 1;
    for (; at > 0 && largest[at - 1].bytes < key->bytes; at--)
        largest[at] = largest[at - 1];
    largest[at] = (struct large_key){.bytes = key->bytes,
                                     .name_length = key->name.length,
                                     .ttl_ms = ttl_ms,
                                     .elements = key->elements,
                                     .db = key->db};
    memcpy(largest[at].name, key->name.data, MIN(key->name.length, AUDIT_KEY_BYTES));
    (void)snprintf(largest[at].type, sizeof largest[at].type, "%s", key->type);
}

static void count_period(uint64_t periods[AUDIT_PERIODS], int64_t period) {
    if (period < AUDIT_PERIODS)
        periods[period]++;
}

void audit_add(struct audit *audit, const struct audited_key *key) {
    if (!slice_starts_with(key->name, audit_prefix_slice(&audit->within)))
        return;
    struct key_shape shape = shape_of_key(key->name, audit->within.length);
    int64_t ttl_ms = key->deadline_unix_ms < 0 ? -1 : MAX(key->deadline_unix_ms - audit->started_unix_ms, 0);
    struct tallied_key tallied = {key->name,
                                  key->db,
                                  key->bytes,
                                  ttl_ms,
                                  key->is_pinned || key->is_exempt,
                                  .is_stream = strcmp(key->type, "stream") == 0,
                                  .forms = name_forms_of(key->name)};
    totals_add_key(&audit->totals, &tallied);
    tally_add(audit->tally, shape, &tallied);
    audit->pinned_bytes += key->resists_eviction ? key->bytes : 0;
    note_size(audit, key, ttl_ms);
    if (ttl_ms < 0)
        return;
    count_period(audit->forecast[FORECAST_SECONDS], ttl_ms / SECOND_MS);
    count_period(audit->forecast[FORECAST_MINUTES], ttl_ms / MINUTE_MS);
    count_period(audit->forecast[FORECAST_HOURS], ttl_ms / HOUR_MS);
    batches_add(&audit->batches, key->deadline_unix_ms / SECOND_MS, shape.prefix);
}

bool audit_wants_value(struct audit *audit, const struct audited_key *key) {
    bool could_shrink =
        strcmp(key->type, "string") == 0 || (key->bytes <= PACKED_MAX_BYTES && strcmp(key->type, "stream") != 0);
    if (!could_shrink || !slice_starts_with(key->name, audit_prefix_slice(&audit->within)))
        return false;
    audit->sampled = savings_note_key(&audit->savings, key->name, audit->within.length, key->bytes);
    audit->sampled_name_bytes = key->name.length;
    return audit->sampled;
}

void audit_add_value(struct audit *audit, struct slice value) {
    savings_add_sample(&audit->savings, pools_of(audit), audit->sampled, audit->sampled_name_bytes, value);
}

void audit_finish(struct audit *audit, int64_t unix_ms, const struct audit_context *context,
                  struct audit_report *report) {
    CHECK(context->traffic_count > 0);
    memset(report, 0, sizeof *report);
    report->started_unix_ms = audit->started_unix_ms;
    report->duration_ms = MAX(unix_ms - audit->started_unix_ms, 0);
    report->db = audit->db;
    report->within = audit->within;
    report->pinned_bytes = audit->pinned_bytes;
    report->server = context->server;
    report->traffic = context->traffic[context->traffic_count - 1];
    report->totals = audit->totals;
    report->saving_count = savings_list(&audit->savings, pools_of(audit), report->savings);
    report->largest_count = audit->largest_count;
    memcpy(report->largest, audit->largest, sizeof report->largest);
    memcpy(report->forecast, audit->forecast, sizeof report->forecast);
    report->batch_count = batches_list(&audit->batches, audit->tally, report->batches);
    report->prefixes_are_exact = tally_is_exact(audit->tally);
    report->prefix_count = tally_summarise(audit->tally, report->prefixes, AUDIT_PREFIXES);
    report->has_events = context->evicted != NULL;
    if (report->has_events) {
        report->hot = *context->hot;
        report->evicted_count = tally_summarise(context->evicted, report->evicted, AUDIT_EVENT_PREFIXES);
        report->wiped_count = tally_summarise(context->wiped, report->wiped, AUDIT_EVENT_PREFIXES);
    }
    findings_for_server(report, context);
    findings_for_prefixes(report, context);
}
