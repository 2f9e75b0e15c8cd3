#include "keyspace/tenants/victims.h"

#include "keyspace/index/walk.h"
#include "keyspace/state.h"
#include "types/value.h"

enum {
    KEYS_PER_DRAW = 8,
    OWN_DRAWS = 5,
};

#define HAND_STEP UINT64_C(0x9e3779b97f4a7c15)

struct drawn_keys {
    size_t count;
    struct table *tables[SAMPLE_BUCKETS * KEYS_PER_DRAW];
    uint64_t hashes[SAMPLE_BUCKETS * KEYS_PER_DRAW];
};

/* From the bag that has the key of this rank. */
static void draw(const struct rule *rule, bool only_timed, uint64_t rank, uint64_t random, struct drawn_keys *drawn) {
    for (const struct tenant_share *share = rule->tenant.shares; share; share = share->next) {
        for (int timed = only_timed; timed < 2; timed++) {
            if (rank >= share->keys[timed]) {
                rank -= share->keys[timed];
                continue;
            }
            size_t count = hash_bag_sample(&share->hashes[timed], random, drawn->hashes + drawn->count, KEYS_PER_DRAW);
            for (; count; count--)
                drawn->tables[drawn->count++] = share->table;
            return;
        }
    }
}

/* In rounds, so that the cache misses of each overlap. */
static void prefetch_drawn(const struct drawn_keys *drawn) {
    struct position homes[COUNT_OF(drawn->hashes)];
    for (size_t i = 0; i < drawn->count; i++) {
        homes[i] = table_home(drawn->tables[i], hash_place(drawn->hashes[i]));
        cache_line_load(position_bucket(homes[i]));
        cache_line_load(homes[i].segment);
    }
    for (size_t i = 0; i < drawn->count; i++) {
        const struct bucket *bucket = position_bucket(homes[i]);
        table_prefetch_objects(drawn->tables[i], bucket, bucket_match(bucket, hash_tag(drawn->hashes[i])));
    }
}

/* A pin that a rule no longer gives stays until the sweep takes it away. */
static struct object *find_unpinned(const struct table *table, uint64_t hash, struct position *position) {
    struct object *object = table_find_hash(table, hash, position);
    return object && !(object->flags & OBJECT_PINNED) ? object : NULL;
}

static bool offers_only_timed(const struct keyspace *keyspace, const struct rule *rule) {
    return keyspace->eviction.pool == POOL_VOLATILE || policy_is_volatile(rule->tenant.policy);
}

size_t victims_sample(struct keyspace *keyspace, uint64_t *hand, size_t draws, struct candidate *sample) {
    uint64_t total_keys = keyspace->tenants.offered.keys, offset = random_below(&keyspace->random, total_keys);
    struct drawn_keys drawn;
    drawn.count = 0;
    /* Ranks are evenly spaced, so that one walk through the rules serves them all. */
    uint64_t passed_keys = 0;
    for (size_t i = 0, index = 0; i < draws; i++) {
        uint64_t rank = (offset + i * total_keys) / draws;
        const struct rule *rule = ledger_tenant_at(keyspace, index);
        for (; rank >= passed_keys + rule->tenant.offered_keys; rule = ledger_tenant_at(keyspace, ++index))
            passed_keys += rule->tenant.offered_keys;
        draw(rule, offers_only_timed(keyspace, rule), rank - passed_keys, *hand += HAND_STEP, &drawn);
    }
    prefetch_drawn(&drawn);
    size_t count = 0;
    for (size_t i = 0; i < drawn.count; i++) {
        struct position position;
        if (find_unpinned(drawn.tables[i], drawn.hashes[i], &position))
            eviction_set_candidate(&sample[count++], drawn.tables[i], position);
    }
    return count;
}

bool victims_is_offered(const struct keyspace *keyspace, const struct object *object) {
    const struct rule *rule = ledger_tenant_of(keyspace, object_key(object));
    return rule->tenant.offered_keys && (object_has_deadline(object) || !offers_only_timed(keyspace, rule));
}

struct ranking {
    size_t wanted;
    uint64_t scores[TENANT_VICTIMS_MAX];
};

/* Keeps the victims in rising order of their scores. */
static void rank(struct tenant *tenant, struct ranking *ranking, struct tenant_victim victim, uint64_t score) {
    size_t at = tenant->victim_count;
    if (at < ranking->wanted) {
        for (tenant->victim_count++; at > 0 && ranking->scores[at - 1] > score; at--) {
            ranking->scores[at] = ranking->scores[at - 1];
            tenant->victims[at] = tenant->victims[at - 1];
        }
    } else if (score > ranking->scores[0]) {
        for (at = 0; at + 1 < ranking->wanted && ranking->scores[at + 1] < score; at++) {
            ranking->scores[at] = ranking->scores[at + 1];
            tenant->victims[at] = tenant->victims[at + 1];
        }
    } else {
        return;
    }
    ranking->scores[at] = score;
    tenant->victims[at] = victim;
}

/* Returns true if it has compressed a key instead. The key that was just written goes only if no other is found. */
static bool choose_own(struct keyspace *keyspace, struct rule *rule, uint64_t keys) {
    struct tenant *tenant = &rule->tenant;
    struct drawn_keys drawn;
    drawn.count = 0;
    for (size_t i = 0; i < OWN_DRAWS; i++) {
        draw(rule, policy_is_volatile(tenant->policy), random_below(&keyspace->random, keys), tenant->hand += HAND_STEP,
             &drawn);
    }
    prefetch_drawn(&drawn);
    size_t wanted = MIN(drawn.count, keys / 4) / (size_t)keyspace->settings.samples;
    struct ranking ranking = {.wanted = MAX(1, MIN(wanted, TENANT_VICTIMS_MAX))};
    bool has_compressed = false;
    for (size_t i = 0; i < drawn.count; i++) {
        struct position position;
        const struct object *object = find_unpinned(drawn.tables[i], drawn.hashes[i], &position);
        if (!object)
            continue;
        if (UNLIKELY(keyspace->compression.work) && compressor_try(keyspace, drawn.tables[i], position)) {
            has_compressed = true;
            break;
        }
        size_t bytes = policy_is_adaptive(tenant->policy) ? value_bytes(keyspace->memory, object) : 0;
        uint64_t score =
            eviction_score_by(keyspace, tenant->policy, object->use, bytes + KEY_INDEX_BYTES, object_deadline(object));
        bool is_newest = tenant->debt_bytes && drawn.hashes[i] == tenant->newest_hash;
        rank(tenant, &ranking, (struct tenant_victim){drawn.tables[i], drawn.hashes[i], object->use},
             is_newest ? 0 : MAX(score, 1));
    }
    if (has_compressed)
        tenant->victim_count = 0;
    return has_compressed;
}

bool victims_evict_own(struct keyspace *keyspace, struct rule *rule) {
    struct tenant *tenant = &rule->tenant;
    uint64_t keys = ledger_evictable(rule).keys;
    if (!keys || keyspace->time.holders)
        return false;
    if (UNLIKELY(keyspace->compression.work) && compressor_catch_up(keyspace))
        return true;
    for (bool is_fresh = false;;) {
        if (!tenant->victim_count) {
            if (is_fresh)
                return false;
            if (choose_own(keyspace, rule, keys))
                return true;
            is_fresh = true;
            continue;
        }
        struct tenant_victim victim = tenant->victims[--tenant->victim_count];
        struct position position;
        const struct object *object = find_unpinned(victim.table, victim.hash, &position);
        if (object && (is_fresh || (object->use == victim.use && victim.hash != tenant->newest_hash)) &&
            (object_has_deadline(object) || !policy_is_volatile(tenant->policy))) {
            eviction_remove(keyspace, victim.table, position);
            return true;
        }
    }
}

bool victims_evict_excess(struct keyspace *keyspace) {
    CHAIN_EACH (link, &keyspace->tenants.over) {
        struct rule *rule = CONTAINER_OF(link, struct rule, tenant.over_link);
        if (rule->counts.bytes <= rule->tenant.quota_bytes)
            chain_remove(link);
        else if (victims_evict_own(keyspace, rule))
            return true;
    }
    return false;
}

bool victims_evict_by_rules(struct keyspace *keyspace) {
    struct tenants *tenants = &keyspace->tenants;
    if (tenants->available_bytes) {
        uint64_t rank = random_below(&keyspace->random, tenants->available_bytes);
        struct rule *rule = ledger_tenant_at(keyspace, 0);
        for (size_t i = 1; rank >= rule->tenant.available_bytes; rule = ledger_tenant_at(keyspace, i++))
            rank -= rule->tenant.available_bytes;
        if (victims_evict_own(keyspace, rule))
            return true;
    }
    return tenants->writer && victims_evict_own(keyspace, tenants->writer);
}
