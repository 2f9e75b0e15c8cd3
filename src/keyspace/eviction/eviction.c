#include "keyspace/eviction/eviction.h"

#include "keyspace/eviction/metadata.h"
#include "keyspace/eviction/sampling.h"
#include "keyspace/index/bounds.h"
#include "keyspace/state.h"
#include "keyspace/tenants/victims.h"

enum {
    IDLE_BITS = 40,
    ROUNDS_MAX = 4,
    REPAIRS_MAX = 256,
    SPARINGS_MAX = 64,
};

uint64_t eviction_score_by(struct keyspace *keyspace, int policy, uint32_t use, size_t bytes, int64_t deadline_ms) {
    switch (policy) {
    case POLICY_ALLKEYS_LFU:
    case POLICY_VOLATILE_LFU:
        return (uint64_t)(COUNTER_MAX - word_frequency(keyspace, use)) << IDLE_BITS |
               (uint64_t)word_idle_ms(keyspace, use);
    case POLICY_ALLKEYS_ADAPTIVE:
    case POLICY_VOLATILE_ADAPTIVE:
        return (uint64_t)(INT32_MAX - adaptive_worth(keyspace, use, bytes, deadline_ms));
    case POLICY_VOLATILE_TTL:
        return (uint64_t)NO_DEADLINE - (uint64_t)deadline_ms;
    case POLICY_ALLKEYS_RANDOM:
    case POLICY_VOLATILE_RANDOM:
        return random_next(&keyspace->random);
    default:
        return (uint64_t)word_idle_ms(keyspace, use);
    }
}

uint64_t eviction_score(struct keyspace *keyspace, uint32_t use, size_t bytes, int64_t deadline_ms) {
    return eviction_score_by(keyspace, keyspace->settings.policy, use, bytes, deadline_ms);
}

static void score_sample(struct keyspace *keyspace, const struct candidate *sample, size_t count, uint64_t *scores) {
    int policy = keyspace->settings.policy;
    if (policy == POLICY_ALLKEYS_LRU || policy == POLICY_VOLATILE_LRU) {
        for (size_t i = 0; i < count; i++)
            scores[i] = (uint64_t)word_idle_ms(keyspace, sample[i].object->use);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const struct object *object = sample[i].object;
        int64_t deadline_ms = policy == POLICY_VOLATILE_TTL ? object_deadline(object) : NO_DEADLINE;
        scores[i] = eviction_score(keyspace, object->use, 0, deadline_ms);
    }
}

/* The indexes of the `wanted` highest scores, from the highest down. */
static void rank_highest(const uint64_t *scores, size_t count, size_t wanted, uint8_t *ranked) {
    for (size_t i = 0, kept = 0; i < count; i++) {
        if (kept == wanted && scores[i] <= scores[ranked[kept - 1]])
            continue;
        size_t at = kept < wanted ? kept++ : kept - 1;
        for (; at > 0 && scores[ranked[at - 1]] < scores[i]; at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = (uint8_t)i;
    }
}

/* A key that has been idle nearly as long as the best victims is as good as they are, and its cache miss is paid for.
   "Nearly" is bounded by their own spread too, since after a quiet hour all keys have been idle about as long. */
static size_t add_runners_up(const struct keyspace *keyspace, const uint64_t *scores, size_t count, uint8_t *ranked,
                             size_t kept) {
    uint64_t cut = scores[ranked[kept - 1]], idle_ms = cut & ((UINT64_C(1) << IDLE_BITS) - 1);
    uint64_t margin = MIN(scores[ranked[0]] - cut, idle_ms / (uint64_t)MAX(keyspace->settings.samples - 1, 1));
    size_t total = kept;
    for (size_t i = 0; i < count; i++) {
        ranked[total] = (uint8_t)i;
        total += cut - 1 - scores[i] < margin;
    }
    return MIN(total, 2 * kept);
}

/* Keeps the best of a large sample, one for each `maxmemory-samples`: closer to the exact order than as many small
   samples, and its cache misses overlap. */
static bool choose_best_of_sample(struct keyspace *keyspace) {
    struct eviction *eviction = &keyspace->eviction;
    struct candidate sample[SAMPLE_KEYS_MAX];
    size_t count = 0;
    for (size_t round = 0; round < ROUNDS_MAX && count < SAMPLE_KEYS * 3 / 4; round++)
        count += sampling_take(keyspace, &eviction->hand, SAMPLE_BUCKETS, sample + count);
    if (!count)
        return false;
    uint64_t scores[SAMPLE_KEYS_MAX];
    uint8_t ranked[SAMPLE_KEYS_MAX + 1];
    size_t kept = MIN(MAX(count / (size_t)keyspace->settings.samples, 1), COUNT_OF(eviction->victims) / 2);
    score_sample(keyspace, sample, count, scores);
    rank_highest(scores, count, kept, ranked);
    if (keyspace->settings.policy != POLICY_VOLATILE_TTL)
        kept = add_runners_up(keyspace, scores, count, ranked, kept);
    while (kept > 0)
        eviction_add_victim(eviction, &sample[ranked[--kept]]);
    return true;
}

static struct table *next_sampled(struct keyspace *keyspace, struct position *position) {
    struct eviction *eviction = &keyspace->eviction;
    while (eviction->victim_count ||
           (keyspace->adaptive.active ? adaptive_choose_victims(keyspace) : choose_best_of_sample(keyspace))) {
        const struct candidate *victim = &eviction->victims[--eviction->victim_count];
        if (sampling_confirm(keyspace, victim, position))
            return victim->table;
    }
    return NULL;
}

/* Finds the key whose deadline is the segment's bound. Otherwise repairs one bound, and says whether that helped. */
static bool find_bounding_key(struct table *table, struct segment *segment, struct position *position, bool *repaired) {
    int64_t bound_ms = segment->bound_ms;
    for (unsigned bucket = 0; bucket < segment->bucket_count; bucket++) {
        if (segment_bounds(segment)[bucket] != bound_ms)
            continue;
        EACH_SLOT (slot, bounds_timed_slots(segment, bucket)) {
            *position = (struct position){segment, bucket, slot};
            if (object_deadline(table_object_at(table, *position)) == bound_ms)
                return true;
        }
        bounds_repair_bucket(table, segment, bucket);
    }
    bounds_repair_segment(table, segment);
    *repaired = segment->bound_ms != bound_ms;
    return false;
}

/* Exact, unless the first deadline is a field's or a pinned key's, or bounds are still loose from another policy: then
 * it samples. */
static struct table *next_to_expire(struct keyspace *keyspace, struct position *position) {
    bool repaired = true;
    for (size_t i = 0; i < REPAIRS_MAX && repaired; i++) {
        struct table *earliest = NULL;
        CHAIN_EACH (link, &keyspace->live_tables) {
            struct table *table = table_of_link(link);
            if (table->deadline_count &&
                (!earliest || heap_least_time(&table->heap) < heap_least_time(&earliest->heap)))
                earliest = table;
        }
        if (!earliest)
            return NULL;
        if (!find_bounding_key(earliest, bounds_segment(earliest, 1), position, &repaired))
            continue;
        if (table_object_at(earliest, *position)->flags & OBJECT_PINNED)
            break;
        return earliest;
    }
    return next_sampled(keyspace, position);
}

void eviction_remove(struct keyspace *keyspace, struct table *table, struct position position) {
    const struct object *object = table_object_at(table, position);
    if (keyspace_is_dropped(keyspace, table, object)) {
        keyspace_reclaim_dropped(keyspace, table, position);
        return;
    }
    if (keyspace->adaptive.active)
        adaptive_note_eviction(keyspace, object);
    struct rule *rule = UNLIKELY(keyspace->rules.in_force) ? rule_for_key(&keyspace->rules, object_key(object)) : NULL;
    if (rule)
        rule->counts.evicted++;
    keyspace->stats.evicted_keys++;
    keyspace_drop(keyspace, table, position, CHANGE_EVICTED, "evicted");
}

/* The server's policy decides whose key goes. A rule with a policy of its own then decides which. */
static bool evict_among_tenants(struct keyspace *keyspace) {
    struct position position;
    struct table *table = next_sampled(keyspace, &position);
    if (!table)
        return victims_evict_by_rules(keyspace);
    struct rule *rule = ledger_tenant_of(keyspace, object_key(table_object_at(table, position)));
    if (!rule->terms.policy || rule->tenant.policy == keyspace->settings.policy || !victims_evict_own(keyspace, rule))
        eviction_remove(keyspace, table, position);
    return true;
}

bool eviction_evict(struct keyspace *keyspace) {
    int policy = keyspace->settings.policy;
    if (keyspace->time.holders)
        return false;
    if (UNLIKELY(keyspace->tenants.has_quotas) && victims_evict_excess(keyspace))
        return true;
    if (UNLIKELY(keyspace->tenants.is_guarded))
        return evict_among_tenants(keyspace);
    if (policy == POLICY_NOEVICTION)
        return false;
    for (size_t i = 0; i < SPARINGS_MAX; i++) {
        struct position position;
        struct table *table =
            policy == POLICY_VOLATILE_TTL ? next_to_expire(keyspace, &position) : next_sampled(keyspace, &position);
        if (!table)
            return false;
        if (rules_spare(keyspace, table, position))
            continue;
        eviction_remove(keyspace, table, position);
        break;
    }
    return true;
}

struct stock eviction_stock(const struct keyspace *keyspace) {
    if (UNLIKELY(keyspace->tenants.is_guarded))
        return keyspace->tenants.offered;
    struct stock stock = {0};
    CHAIN_EACH (link, &keyspace->live_tables) {
        const struct pool *pool = &table_of_link(link)->pools[keyspace->eviction.pool];
        stock.keys += pool->keys;
        stock.bytes += pool->bytes;
    }
    return stock;
}

size_t eviction_available_bytes(const struct keyspace *keyspace) {
    const struct tenants *tenants = &keyspace->tenants;
    if (UNLIKELY(tenants->is_guarded) && !keyspace->time.holders)
        return tenants->available_bytes + (tenants->writer ? ledger_evictable(tenants->writer).bytes : 0);
    if (keyspace->settings.policy == POLICY_NOEVICTION || keyspace->time.holders)
        return 0;
    return eviction_stock(keyspace).bytes;
}

size_t eviction_others_bytes(const struct keyspace *keyspace) {
    struct stock stock = eviction_stock(keyspace);
    size_t bytes = room_committed_bytes(keyspace) + keyspace->room.headroom_bytes;
    return bytes - MIN(bytes, stock.bytes + stock.keys * KEY_INDEX_BYTES);
}

void eviction_apply_settings(struct keyspace *keyspace) {
    keyspace->eviction.pool = policy_is_volatile(keyspace->settings.policy) ? POOL_VOLATILE : POOL_ALL;
    eviction_forget(&keyspace->eviction);
    adaptive_set_active(keyspace, policy_is_adaptive(keyspace->settings.policy));
}
