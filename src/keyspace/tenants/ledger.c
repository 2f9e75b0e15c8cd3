/*
 * An object does not say whose it is: its key is matched against the rules whenever it comes, goes or changes size.
 * When a change to the rules moves keys from one rule to another, those rules start again from zero, and a scan counts
 * their keys anew. Meanwhile a change to a key counts only if the scan has passed it.
 */
#include "keyspace/tenants/ledger.h"

#include "keyspace/state.h"

enum {
    SCANS_PER_STEP = 16,
    SHARDS_FREED_PER_STEP = 256,
    /* The adaptive clock is too coarse for a tenant with less than this share of the limit. */
    ADAPTIVE_SHARE = 16,
};

struct rule *ledger_tenant_at(const struct keyspace *keyspace, size_t index) {
    size_t count = rules_count(keyspace);
    const struct rule *rule = index < count ? rules_at(keyspace, index) : &keyspace->tenants.others;
    return index <= count ? (struct rule *)rule : NULL;
}

struct rule *ledger_tenant_of(const struct keyspace *keyspace, struct slice key) {
    struct rule *rule = rule_for_key(&keyspace->rules, key);
    return rule ? rule : (struct rule *)&keyspace->tenants.others;
}

static struct stock stock_of(const struct rule *rule, bool only_timed) {
    if (rule->tenant.policy == POLICY_NOEVICTION)
        return (struct stock){0};
    if (only_timed || policy_is_volatile(rule->tenant.policy))
        return (struct stock){rule->tenant.timed_keys, rule->tenant.timed_bytes};
    return (struct stock){rule->counts.keys, rule->counts.bytes};
}

struct stock ledger_evictable(const struct rule *rule) {
    return stock_of(rule, false);
}

static void set_offer(struct tenants *tenants, struct tenant *tenant, struct stock offer, size_t available_bytes) {
    offer.bytes -= offer.keys * TENANT_KEY_BYTES;
    tenants->offered.keys += offer.keys - tenant->offered_keys;
    tenants->offered.bytes += offer.bytes - tenant->offered_bytes;
    tenants->available_bytes += available_bytes - tenant->available_bytes;
    tenant->offered_keys = offer.keys;
    tenant->offered_bytes = offer.bytes;
    tenant->available_bytes = available_bytes;
}

static void update_offer(struct keyspace *keyspace, struct rule *rule) {
    int policy = keyspace->settings.policy;
    size_t beyond_bytes = rule->counts.bytes - MIN(rule->counts.bytes, rule->tenant.reserve_bytes);
    bool offers = beyond_bytes && policy != POLICY_NOEVICTION;
    struct stock evictable = ledger_evictable(rule);
    set_offer(&keyspace->tenants, &rule->tenant,
              offers ? stock_of(rule, policy_is_volatile(policy)) : (struct stock){0},
              MIN(beyond_bytes, evictable.bytes - evictable.keys * TENANT_KEY_BYTES));
}

static void note_excess(struct tenants *tenants, struct rule *rule) {
    if (rule->counts.bytes > rule->tenant.quota_bytes && !chain_is_linked(&rule->tenant.over_link))
        chain_append(&tenants->over, &rule->tenant.over_link);
}

static struct tenant_share *share_in(struct keyspace *keyspace, struct tenant *tenant, struct table *table) {
    for (struct tenant_share *share = tenant->shares; share; share = share->next) {
        if (LIKELY(share->table == table))
            return share;
    }
    struct tenant_share *share = memory_allocate(keyspace->memory, MEMORY_FIXED, sizeof *share);
    *share = (struct tenant_share){.table = table, .next = tenant->shares};
    return tenant->shares = share;
}

static bool is_timed(const struct footprint *footprint) {
    return footprint->deadline_ms != NO_DEADLINE;
}

static void add_counts(struct rule *rule, bool timed, uint64_t keys, size_t bytes) {
    rule->counts.keys += keys;
    rule->counts.bytes += bytes;
    rule->tenant.timed_keys += timed ? keys : 0;
    rule->tenant.timed_bytes += timed ? bytes : 0;
}

/* `sign` is 1 or -1. */
static inline void tally(struct rule *rule, struct tenant_share *share, const struct footprint *footprint, int sign) {
    size_t bytes = (size_t)sign * (footprint->bytes + TENANT_KEY_BYTES);
    share->keys[is_timed(footprint)] += (uint64_t)sign;
    share->bytes[is_timed(footprint)] += bytes;
    add_counts(rule, is_timed(footprint), (uint64_t)sign, bytes);
}

static void count(struct keyspace *keyspace, struct rule *rule, struct table *table, uint64_t hash,
                  const struct footprint *before, const struct footprint *after) {
    struct tenant_share *share = share_in(keyspace, &rule->tenant, table);
    bool changes_bag = rule->tenant.is_indexed && (!before || !after || is_timed(before) != is_timed(after));
    size_t old_bytes = rule->counts.bytes;
    if (before) {
        tally(rule, share, before, -1);
        if (changes_bag)
            hash_bag_remove(&share->hashes[is_timed(before)], keyspace->memory, hash);
    }
    if (after) {
        tally(rule, share, after, 1);
        if (changes_bag)
            hash_bag_add(&share->hashes[is_timed(after)], keyspace->memory, hash);
    }
    if (rule->counts.bytes > old_bytes) {
        keyspace->tenants.slack_bytes -= (int64_t)(rule->counts.bytes - old_bytes);
        note_excess(&keyspace->tenants, rule);
    }
    if (keyspace->tenants.is_guarded)
        update_offer(keyspace, rule);
}

static void note_if_stream(const struct keyspace *keyspace, const struct rule *rule, const struct object *object) {
    if (rule == &keyspace->rules.departures.stream_rule)
        departures_note_stream(&keyspace->rules.departures, object_key(object));
}

static void observe(struct table_observer *observer, struct table *table, const struct object *object, uint64_t hash,
                    const struct footprint *before, const struct footprint *after) {
    struct keyspace *keyspace = CONTAINER_OF(observer, struct keyspace, tenants.observer);
    if (before && after && before->bytes == after->bytes && is_timed(before) == is_timed(after))
        return;
    struct rule *rule = ledger_tenant_of(keyspace, object_key(object));
    struct tenant *tenant = &rule->tenant;
    if (!tenant->is_tracked) {
        note_if_stream(keyspace, rule, object);
        return;
    }
    if (before && after && (tenant->is_indexed || tenant->is_counting))
        hash = table_hash(table, object_key(object));
    if (UNLIKELY(tenant->is_counting) && table->awaits_count && table_order(table, hash) >= table->count_cursor)
        return;
    size_t old_bytes = rule->counts.bytes;
    count(keyspace, rule, table, hash, before, after);
    if (rule->counts.bytes > old_bytes && rule->counts.bytes + tenant->awaited_bytes > tenant->quota_bytes) {
        tenant->debt_bytes += rule->counts.bytes - old_bytes;
        tenant->newest_hash = hash;
        keyspace->tenants.has_debts = true;
        if (!chain_is_linked(&tenant->over_link))
            chain_append(&keyspace->tenants.over, &tenant->over_link);
    }
}

/* Of one table, or of all if that is NULL. */
static void drop_shares(struct keyspace *keyspace, struct rule *rule, const struct table *table) {
    for (struct tenant_share **link = &rule->tenant.shares; *link;) {
        struct tenant_share *share = *link;
        if (table && share->table != table) {
            link = &share->next;
            continue;
        }
        for (int timed = 0; timed < 2; timed++)
            add_counts(rule, timed, -share->keys[timed], -share->bytes[timed]);
        *link = share->next;
        share->next = keyspace->tenants.dying;
        keyspace->tenants.dying = share;
    }
    rule->tenant.victim_count = 0;
    update_offer(keyspace, rule);
}

bool ledger_free_step(struct keyspace *keyspace) {
    struct tenant_share *share = keyspace->tenants.dying;
    if (LIKELY(!share))
        return false;
    if (hash_bag_free_some(&share->hashes[0], keyspace->memory, SHARDS_FREED_PER_STEP) &&
        hash_bag_free_some(&share->hashes[1], keyspace->memory, SHARDS_FREED_PER_STEP)) {
        keyspace->tenants.dying = share->next;
        memory_free(keyspace->memory, share);
    }
    return true;
}

void ledger_note_flush(struct keyspace *keyspace, struct table *table) {
    struct rule *rule;
    for (size_t i = 0; table->observer && (rule = ledger_tenant_at(keyspace, i)); i++)
        drop_shares(keyspace, rule, table);
    table->observer = NULL;
}

void ledger_forget_rule(struct keyspace *keyspace, struct rule *rule) {
    drop_shares(keyspace, rule, NULL);
    chain_remove(&rule->tenant.over_link);
    keyspace->tenants.writer = NULL;
}

void ledger_recount(struct keyspace *keyspace, struct rule *rule) {
    rule = rule ? rule : &keyspace->tenants.others;
    if (!rule->tenant.is_tracked || chain_is_empty(&keyspace->live_tables))
        return;
    rule->tenant.is_counting = keyspace->tenants.is_counting = true;
    for (size_t i = 0; (rule = ledger_tenant_at(keyspace, i)); i++) {
        if (rule->tenant.is_counting)
            drop_shares(keyspace, rule, NULL);
    }
    CHAIN_EACH (link, &keyspace->live_tables) {
        table_of_link(link)->awaits_count = true;
        table_of_link(link)->count_cursor = 0;
    }
}

struct counting_scan {
    struct keyspace *keyspace;
    struct table *table;
};

static void visit_to_count(void *context, struct object *object) {
    const struct counting_scan *scan = context;
    struct rule *rule = ledger_tenant_of(scan->keyspace, object_key(object));
    note_if_stream(scan->keyspace, rule, object);
    if (!rule->tenant.is_counting)
        return;
    struct footprint footprint = table_footprint(scan->table, object);
    count(scan->keyspace, rule, scan->table, table_hash(scan->table, object_key(object)), NULL, &footprint);
}

bool ledger_count_step(struct keyspace *keyspace) {
    if (LIKELY(!keyspace->tenants.is_counting))
        return false;
    CHAIN_EACH (link, &keyspace->live_tables) {
        struct table *table = table_of_link(link);
        if (!table->awaits_count)
            continue;
        for (size_t i = 0; i < SCANS_PER_STEP && table->awaits_count; i++) {
            table->count_cursor =
                table_scan(table, table->count_cursor, visit_to_count, &(struct counting_scan){keyspace, table});
            table->awaits_count = table->count_cursor != 0;
        }
        return true;
    }
    struct rule *rule;
    for (size_t i = 0; (rule = ledger_tenant_at(keyspace, i)); i++)
        rule->tenant.is_counting = false;
    keyspace->tenants.is_counting = false;
    return true;
}

static void resolve_terms(const struct keyspace *keyspace, struct rule *rule) {
    struct tenant *tenant = &rule->tenant;
    size_t limit_bytes = keyspace->room.limit_bytes, quota_bytes = rule_size_bytes(rule->terms.quota, limit_bytes);
    tenant->quota_bytes = quota_bytes ? quota_bytes : SIZE_MAX;
    tenant->reserve_bytes = rule_size_bytes(rule->terms.reserve, limit_bytes);
    tenant->policy = rule->terms.pin ? POLICY_NOEVICTION : rule_policy(&rule->terms, keyspace->settings.policy);
    bool is_small = quota_bytes && (!limit_bytes || quota_bytes < limit_bytes / ADAPTIVE_SHARE);
    if (policy_is_adaptive(tenant->policy) && (is_small || !policy_is_adaptive(keyspace->settings.policy)))
        tenant->policy = policy_is_volatile(tenant->policy) ? POLICY_VOLATILE_LRU : POLICY_ALLKEYS_LRU;
    tenant->uses_clock = policy_is_adaptive(keyspace->settings.policy) && !policy_is_adaptive(tenant->policy) &&
                         tenant->policy != POLICY_NOEVICTION;
    tenant->victim_count = 0;
}

static void choose_tracking(struct keyspace *keyspace, struct rule *rule) {
    struct tenant *tenant = &rule->tenant;
    bool is_guarded = keyspace->tenants.is_guarded;
    bool is_tracked = is_guarded || rule != &keyspace->tenants.others;
    bool is_indexed = (is_guarded || tenant->quota_bytes != SIZE_MAX) && tenant->policy != POLICY_NOEVICTION;
    if (is_tracked == tenant->is_tracked && is_indexed == tenant->is_indexed)
        return;
    tenant->is_tracked = is_tracked;
    tenant->is_indexed = is_indexed;
    tenant->is_counting = false;
    drop_shares(keyspace, rule, NULL);
    ledger_recount(keyspace, rule);
}

void ledger_apply_settings(struct keyspace *keyspace) {
    struct tenants *tenants = &keyspace->tenants;
    struct rule *rule;
    tenants->is_guarded = tenants->any_uses_clock = false;
    tenants->least_quota_bytes = SIZE_MAX;
    tenants->slack_bytes = 0;
    for (size_t i = 0; (rule = ledger_tenant_at(keyspace, i)); i++) {
        resolve_terms(keyspace, rule);
        tenants->is_guarded |= rule->tenant.reserve_bytes || rule->terms.policy;
        tenants->any_uses_clock |= rule->tenant.uses_clock;
        tenants->least_quota_bytes = MIN(tenants->least_quota_bytes, rule->tenant.quota_bytes);
    }
    tenants->has_quotas = tenants->least_quota_bytes != SIZE_MAX;
    for (size_t i = 0; (rule = ledger_tenant_at(keyspace, i)); i++) {
        choose_tracking(keyspace, rule);
        update_offer(keyspace, rule);
        note_excess(tenants, rule);
    }
    CHAIN_EACH (link, &keyspace->live_tables)
        table_of_link(link)->observer = rules_count(keyspace) ? &tenants->observer : NULL;
    eviction_forget(&keyspace->eviction);
}

const void *ledger_place_of(const struct rule *rule, const struct table *table, uint64_t hash) {
    const struct tenant_share *share = rule->tenant.shares;
    return share && share->table == table ? hash_bag_place_of(&share->hashes[share->keys[1] > share->keys[0]], hash)
                                          : NULL;
}

void ledger_init(struct keyspace *keyspace) {
    keyspace->tenants.observer.observe = observe;
    chain_init(&keyspace->tenants.over);
}
