#include "keyspace/tenants/quotas.h"

#include "keyspace/expiry/expiry.h"
#include "keyspace/state.h"
#include "keyspace/tenants/victims.h"
#include "types/value.h"

enum {
    OBJECT_HEADER_MAX_BYTES = 24,
    /* A write of this size evicts for itself afterwards, in one go. */
    SMALL_WRITE_BYTES = 32 * KIB,
    EVICTIONS_PER_STEP = 64,
    EVICTIONS_PER_SLICE = 512,
    HURRIED_STEPS = 16,
    /* A collection may grow by a page or two, and by a larger directory, for one small element. */
    PAGE_GROWTH_BYTES = 2 * MEMORY_PAGE_BYTES,
    DIRECTORY_SHARE = 64,
};

bool quotas_are_in_force(const struct keyspace *keyspace) {
    return keyspace->tenants.has_quotas || keyspace->tenants.is_guarded;
}

static bool may_evict_all(const struct rule *rule) {
    return rule->tenant.policy != POLICY_NOEVICTION && !policy_is_volatile(rule->tenant.policy);
}

static int64_t find_slack(const struct keyspace *keyspace) {
    int64_t slack_bytes = INT64_MAX;
    const struct rule *rule;
    for (size_t i = 0; (rule = ledger_tenant_at(keyspace, i)); i++) {
        size_t quota_bytes = rule->tenant.quota_bytes;
        if (quota_bytes != SIZE_MAX && !may_evict_all(rule))
            slack_bytes =
                MIN(slack_bytes, (int64_t)(quota_bytes - quota_bytes / DIRECTORY_SHARE) - (int64_t)rule->counts.bytes);
    }
    return slack_bytes;
}

bool quotas_have_slack(struct keyspace *keyspace, size_t bytes) {
    struct tenants *tenants = &keyspace->tenants;
    tenants->writer = NULL;
    if (tenants->is_guarded && tenants->available_bytes < 2 * bytes + keyspace->room.limit_bytes / 32)
        return false;
    return bytes <= SMALL_WRITE_BYTES && 4 * bytes < tenants->least_quota_bytes &&
           tenants->slack_bytes > (int64_t)(4 * bytes + SMALL_WRITE_BYTES);
}

static size_t growth_of(const struct keyspace *keyspace, const struct object *object, struct slice key, size_t bytes,
                        bool replaces) {
    size_t old_bytes = object ? value_bytes(keyspace->memory, object) : 0;
    if (!object || replaces) {
        size_t new_bytes = memory_round(MEMORY_OBJECT, OBJECT_HEADER_MAX_BYTES + key.length + bytes);
        /* A value that is replaced by one of about its size counts as no growth, so a full prefix can still do that. */
        bool is_alike = object && object_type(object) == TYPE_STRING && !object_is_compressed(object) &&
                        !object_is_external(object) && bytes <= object_value(object).length;
        return is_alike ? 0 : new_bytes - MIN(new_bytes, old_bytes) + (object ? 0 : TENANT_KEY_BYTES);
    }
    size_t plain_bytes = object_is_compressed(object) ? old_bytes + compression_plain_length(object) : old_bytes;
    bool is_paged = object_type(object) != TYPE_STRING && (object_is_external(object) || plain_bytes + bytes > KIB);
    size_t margin_bytes = is_paged ? PAGE_GROWTH_BYTES + bytes + old_bytes / DIRECTORY_SHARE : 0;
    if (is_paged && !object_is_external(object))
        margin_bytes += plain_bytes;
    size_t new_bytes = object_is_external(object) && is_paged ? old_bytes + bytes
                                                              : memory_round(MEMORY_OBJECT, plain_bytes + bytes + 1);
    return new_bytes - MIN(new_bytes, old_bytes) + margin_bytes;
}

void quotas_add_key(struct keyspace *keyspace, uint32_t db, struct slice key, size_t bytes, bool replaces) {
    struct rule *rule = rule_for_key(&keyspace->rules, key);
    if (!rule)
        return;
    if (rule->counts.bytes <= rule->tenant.reserve_bytes && ledger_evictable(rule).keys)
        keyspace->tenants.writer = rule;
    if (rule->tenant.quota_bytes == SIZE_MAX)
        return;
    const struct table *table = keyspace->tables[db];
    struct position position;
    const struct object *object = table ? table_find(table, table_hash(table, key), key, &position) : NULL;
    rule->tenant.asked_bytes += growth_of(keyspace, object, key, bytes, replaces);
}

static bool could_fit(const struct rule *rule, size_t bytes) {
    size_t kept_bytes = rule->counts.bytes - ledger_evictable(rule).bytes, quota_bytes = rule->tenant.quota_bytes;
    return !bytes || (bytes <= quota_bytes && kept_bytes <= quota_bytes - bytes);
}

static void note_refusal(const struct keyspace *keyspace, struct rule *rule) {
    rule->counts.refused++;
    rule->tenant.refused_ms = keyspace->time.now_ms;
}

static bool fits(const struct rule *rule, size_t bytes) {
    return rule->counts.bytes + bytes <= rule->tenant.quota_bytes;
}

/* Keys that are due, dropped or worth compressing may be all that stands in the way. */
static enum room_answer recover(struct keyspace *keyspace, const struct rule *rule, size_t bytes, bool may_wait) {
    for (size_t i = 0; !could_fit(rule, bytes); i++) {
        if (bytes > rule->tenant.quota_bytes || !may_wait)
            return ROOM_NEVER;
        if (i == HURRIED_STEPS)
            return ROOM_LATER;
        if (!expiry_exact_step(keyspace) && !drops_step(keyspace) && !compressor_make_room(keyspace))
            return ROOM_NEVER;
    }
    return ROOM_READY;
}

static enum room_answer evict_ahead(struct keyspace *keyspace, struct rule *rule, size_t bytes) {
    rule->tenant.awaited_bytes = 0;
    for (size_t i = 0; !fits(rule, bytes); i++) {
        if (i == EVICTIONS_PER_SLICE) {
            rule->tenant.awaited_bytes = bytes;
            return ROOM_LATER;
        }
        if (!victims_evict_own(keyspace, rule))
            break;
    }
    return ROOM_READY;
}

enum room_answer quotas_answer(struct keyspace *keyspace, struct slice key, bool may_wait,
                               const struct rule **refusing) {
    keyspace_end_entries(keyspace);
    struct rule *rule = rule_for_key(&keyspace->rules, key);
    if (!rule || !rule->tenant.asked_bytes)
        return ROOM_READY;
    size_t bytes = rule->tenant.asked_bytes;
    rule->tenant.asked_bytes = 0;
    enum room_answer answer = recover(keyspace, rule, bytes, may_wait);
    if (answer == ROOM_READY && may_wait && bytes > SMALL_WRITE_BYTES)
        answer = evict_ahead(keyspace, rule, bytes);
    keyspace->tenants.has_waiters |= answer == ROOM_LATER;
    if (answer == ROOM_NEVER) {
        note_refusal(keyspace, rule);
        *refusing = rule;
    }
    return answer;
}

bool quotas_take_waiters(struct keyspace *keyspace) {
    bool has_waiters = keyspace->tenants.has_waiters;
    keyspace->tenants.has_waiters = false;
    return has_waiters;
}

void quotas_cancel(struct keyspace *keyspace, struct slice key) {
    struct rule *rule = rule_for_key(&keyspace->rules, key);
    if (rule)
        rule->tenant.asked_bytes = 0;
}

const struct rule *quotas_check(struct keyspace *keyspace, struct slice key, size_t bytes) {
    struct rule *rule = keyspace->tenants.has_quotas ? rule_for_key(&keyspace->rules, key) : NULL;
    if (!rule || could_fit(rule, bytes))
        return NULL;
    note_refusal(keyspace, rule);
    return rule;
}

bool quotas_await_settling(const struct keyspace *keyspace) {
    return keyspace->tenants.has_debts || keyspace->tenants.writer;
}

/* A prefix that was over its quota before pays only for what the command added, and leaves the rest to upkeep. */
static void pay_debt(struct keyspace *keyspace, struct rule *rule) {
    struct tenant *tenant = &rule->tenant;
    size_t before_bytes = rule->counts.bytes - MIN(rule->counts.bytes, tenant->debt_bytes);
    size_t target_bytes = MAX(before_bytes, tenant->quota_bytes - MIN(tenant->quota_bytes, tenant->awaited_bytes));
    while (rule->counts.bytes > target_bytes && victims_evict_own(keyspace, rule)) {
    }
    tenant->debt_bytes = 0;
    if (rule->counts.bytes <= tenant->quota_bytes)
        chain_remove(&tenant->over_link);
}

void quotas_settle(struct keyspace *keyspace) {
    keyspace_end_entries(keyspace);
    CHAIN_EACH (link, &keyspace->tenants.over)
        pay_debt(keyspace, CONTAINER_OF(link, struct rule, tenant.over_link));
    keyspace->tenants.has_debts = false;
    keyspace->tenants.writer = NULL;
}

bool quotas_step(struct keyspace *keyspace) {
    struct tenants *tenants = &keyspace->tenants;
    bool worked = ledger_free_step(keyspace);
    worked |= ledger_count_step(keyspace);
    if (LIKELY(!quotas_are_in_force(keyspace)))
        return worked;
    tenants->writer = NULL;
    if (tenants->slack_bytes < (int64_t)MIN(tenants->least_quota_bytes / 4, MIB))
        tenants->slack_bytes = find_slack(keyspace);
    /* A load ends by compressing what is over its quota. */
    if (keyspace->compression.is_loading && keyspace->compression.settings.enabled)
        return worked;
    for (size_t i = 0; i < EVICTIONS_PER_STEP && !snapshot_is_congested(keyspace) && victims_evict_excess(keyspace);
         i++)
        worked = true;
    return worked;
}

void quotas_tick(struct keyspace *keyspace) {
    struct rule *rule;
    for (size_t i = 0; keyspace->tenants.has_quotas && (rule = ledger_tenant_at(keyspace, i)); i++)
        rule->tenant.awaited_bytes = 0;
}

void quotas_hurry(struct keyspace *keyspace) {
    for (size_t i = 0; i < HURRIED_STEPS && ledger_count_step(keyspace); i++) {
    }
}

bool quotas_check_reserves(const struct keyspace *keyspace, size_t limit_bytes, struct slice prefix,
                           const struct rule_terms *terms, struct text *error) {
    __uint128_t bytes = terms ? rule_size_bytes(terms->reserve, limit_bytes) : 0;
    int64_t percent = terms ? terms->reserve.percent : 0;
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        const struct rule *rule = rules_at(keyspace, i);
        if (terms && slice_equal(rule->prefix.bytes, prefix))
            continue;
        bytes += rule_size_bytes(rule->terms.reserve, limit_bytes);
        percent += rule->terms.reserve.percent;
    }
    if (percent > 100)
        return text_fail(error, "the rules' reserves add up to more than 100%% of maxmemory");
    return !limit_bytes || bytes <= limit_bytes ||
           text_fail(error, "the rules' reserves add up to %.0f bytes, which is more than maxmemory, %zu",
                     (double)bytes, limit_bytes);
}
