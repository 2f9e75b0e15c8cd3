/* The set of rules. */
#include "keyspace/rules/rules.h"

#include "keyspace/state.h"
#include "keyspace/tenants/quotas.h"

static struct prefix **sorted_prefixes(const struct keyspace *keyspace) {
    return (struct prefix **)(void *)keyspace->rules.sorted.data;
}

static struct rule *rule_at(const struct keyspace *keyspace, size_t index) {
    return CONTAINER_OF(sorted_prefixes(keyspace)[index], struct rule, prefix);
}

size_t rules_count(const struct keyspace *keyspace) {
    return keyspace->rules.sorted.length / sizeof(struct prefix *);
}

const struct rule *rules_at(const struct keyspace *keyspace, size_t index) {
    CHECK(index < rules_count(keyspace));
    return rule_at(keyspace, index);
}

const struct rule *rules_match(const struct keyspace *keyspace, struct slice key) {
    return rule_for_key(&keyspace->rules, key);
}

/* Whether a rule has this prefix; `index` is where it is, or belongs. */
static bool locate(const struct keyspace *keyspace, struct slice prefix, size_t *index) {
    for (*index = 0; *index < rules_count(keyspace); ++*index) {
        int order = slice_compare(sorted_prefixes(keyspace)[*index]->bytes, prefix);
        if (order >= 0)
            return order == 0;
    }
    return false;
}

static bool pins(const struct keyspace *keyspace, struct slice key) {
    const struct rule *rule = rules_match(keyspace, key);
    return rule && rule->terms.pin;
}

static void rebuild(struct keyspace *keyspace) {
    struct rules *rules = &keyspace->rules;
    size_t count = rules_count(keyspace);
    prefix_tree_build(&rules->tree, keyspace->memory, sorted_prefixes(keyspace), count);
    bool has_other_streams = departures_rebuild(&rules->departures, keyspace);
    if (has_other_streams)
        enforcement_start_sweep(keyspace, true);
    rules->version++;
    rules->any_sliding = rules->any_flights = false;
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        rules->any_sliding |= rule_at(keyspace, i)->terms.sliding_ms != 0;
        rules->any_flights |= rule_has_flights(rule_at(keyspace, i));
    }
    rules->any_jitter = false;
    for (size_t i = 0; i < count; i++)
        rules->any_jitter |= rule_at(keyspace, i)->terms.jitter_ms || rule_at(keyspace, i)->terms.jitter_percent;
    rules->in_force = count || rules->sweeping;
    ledger_apply_settings(keyspace);
    for (size_t i = 0; has_other_streams && i <= count; i++)
        ledger_recount(keyspace, ledger_tenant_at(keyspace, i));
}

/* The keys whose rule has changed are all ruled as the prefix itself is. */
static void settle(struct keyspace *keyspace, struct slice prefix, bool was_pinned) {
    rebuild(keyspace);
    if (pins(keyspace, prefix) != was_pinned)
        enforcement_start_sweep(keyspace, was_pinned);
}

static void insert(struct keyspace *keyspace, size_t index, struct slice prefix) {
    struct rule *rule = memory_allocate_zeroed(keyspace->memory, sizeof *rule + prefix.length);
    rule->prefix.bytes = (struct slice){memcpy(rule + 1, prefix.data, prefix.length), prefix.length};
    size_t later = rules_count(keyspace) - index;
    buffer_extend(&keyspace->rules.sorted, sizeof(struct prefix *));
    struct prefix **place = sorted_prefixes(keyspace) + index;
    memmove(place + 1, place, later * sizeof(struct prefix *));
    *place = &rule->prefix;
}

bool rules_set(struct keyspace *keyspace, struct slice prefix, const struct rule_terms *terms, struct text *error) {
    if (prefix.length > PREFIX_TREE_MAX_BYTES)
        return text_fail(error, "a rule's prefix can have at most %d bytes", PREFIX_TREE_MAX_BYTES);
    if (!quotas_check_reserves(keyspace, keyspace->room.limit_bytes, prefix, terms, error))
        return false;
    struct rule *before = rule_for_key(&keyspace->rules, prefix);
    bool was_pinned = pins(keyspace, prefix), was_exempt = before && before->terms.no_compression;
    size_t index;
    if (!locate(keyspace, prefix, &index)) {
        if (rules_count(keyspace) == PREFIX_TREE_MAX_COUNT)
            return text_fail(error, "there can be at most %d rules", PREFIX_TREE_MAX_COUNT);
        insert(keyspace, index, prefix);
        ledger_recount(keyspace, before);
    }
    rule_at(keyspace, index)->terms = *terms;
    compression_note_rules(keyspace, terms->no_compression && !was_exempt);
    settle(keyspace, prefix, was_pinned);
    return true;
}

bool rules_remove(struct keyspace *keyspace, struct slice prefix) {
    size_t index;
    if (!locate(keyspace, prefix, &index))
        return false;
    struct rule *rule = rule_at(keyspace, index);
    keyspace->rules.sorted.length -= sizeof(struct prefix *);
    struct prefix **place = sorted_prefixes(keyspace) + index;
    memmove(place, place + 1, (rules_count(keyspace) - index) * sizeof(struct prefix *));
    ledger_forget_rule(keyspace, rule);
    settle(keyspace, prefix, rule->terms.pin);
    struct rule *after = rule_for_key(&keyspace->rules, prefix);
    ledger_recount(keyspace, after);
    compression_note_rules(keyspace, after && after->terms.no_compression && !rule->terms.no_compression);
    memory_free(keyspace->memory, rule);
    return true;
}

void rules_clear(struct keyspace *keyspace) {
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        if (rule_at(keyspace, i)->terms.pin)
            enforcement_start_sweep(keyspace, true);
        ledger_forget_rule(keyspace, rule_at(keyspace, i));
        memory_free(keyspace->memory, rule_at(keyspace, i));
    }
    buffer_free(&keyspace->rules.sorted);
    rebuild(keyspace);
    compression_note_rules(keyspace, false);
}

void rules_reset_counts(struct keyspace *keyspace) {
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        struct rule_counts *counts = &rule_at(keyspace, i)->counts;
        *counts = (struct rule_counts){.bytes = counts->bytes, .keys = counts->keys};
    }
}

struct rule *rules_find(struct keyspace *keyspace, struct slice key) {
    return rule_for_key(&keyspace->rules, key);
}

bool rules_have_flights(const struct keyspace *keyspace) {
    return keyspace->rules.any_flights;
}
