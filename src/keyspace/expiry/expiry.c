#include "keyspace/expiry/expiry.h"

#include "keyspace/index/bounds.h"
#include "keyspace/state.h"
#include "types/dictionary/hash.h"
#include "types/value.h"

enum {
    BUCKETS_PER_STEP = 16,
    REMOVALS_PER_STEP = 128,
    /* A value that is copied to an expiry stream counts as one more removal for each so many bytes. */
    COPIED_BYTES_PER_REMOVAL = KIB,
    FIELDS_AT_ONCE = 64,
    SAMPLED_KEYS = 20,
    SAMPLED_PROBES = 400
};

struct harvest {
    size_t tried, due, removed;
    bool is_awaited;
};

bool expiry_is_dead(const struct keyspace *keyspace, const struct object *object) {
    return expiry_is_dead_at(object, keyspace->time.due_before_ms);
}

bool expiry_is_dead_at(const struct object *object, int64_t due_before_ms) {
    if (object_deadline(object) < due_before_ms)
        return true;
    return object_has_timed_fields(object) && hash_earliest_deadline(object) < due_before_ms &&
           hash_live_count(object, due_before_ms) == 0;
}

static void count_expiry(struct keyspace *keyspace, const struct object *object) {
    keyspace->stats.expired_keys++;
    struct rule *rule = UNLIKELY(keyspace->rules.in_force) ? rule_for_key(&keyspace->rules, object_key(object)) : NULL;
    if (rule)
        rule->counts.expired++;
}

static void expire_key(struct keyspace *keyspace, struct table *table, struct position position, int64_t deadline_ms) {
    uint64_t lateness_ms = (uint64_t)keyspace->time.now_ms - (uint64_t)deadline_ms;
    count_expiry(keyspace, table_object_at(table, position));
    keyspace->stats.expiry_lateness_sum_ms += lateness_ms;
    keyspace->stats.expiry_lateness_max_ms = MAX(keyspace->stats.expiry_lateness_max_ms, lateness_ms);
    keyspace_drop(keyspace, table, position, CHANGE_EXPIRED, "expired");
}

void keyspace_expire_now(struct keyspace *keyspace, struct entry *entry) {
    struct change change = {
        .class = CHANGE_EXPIRED, .event = "expired", .db = entry->db, .key = entry->key, .object = entry->object};
    count_expiry(keyspace, entry->object);
    departures_note(keyspace, DEPARTURE_EXPIRED, entry->db, entry->object, NULL);
    feed_publish(keyspace, &change);
    keyspace_delete(keyspace, entry);
}

void keyspace_report_expired_field(struct keyspace *keyspace, const struct entry *entry,
                                   const struct element *element) {
    departures_note(keyspace, DEPARTURE_FIELD_EXPIRED, entry->db, entry->object, element);
}

void keyspace_count_expired_fields(struct keyspace *keyspace, struct slice key, enum object_type type, size_t count) {
    keyspace->stats.expired_fields += count;
    keyspace->stats.expired_members += type == TYPE_HASH ? 0 : count;
    struct rule *rule = UNLIKELY(keyspace->rules.in_force) ? rule_for_key(&keyspace->rules, key) : NULL;
    if (rule)
        rule->counts.expired_fields += count;
}

struct field_expiry {
    struct keyspace *keyspace;
    struct change change;
    struct object **hash;
};

static void note_departure(void *context, const struct element *element) {
    struct field_expiry *expiry = context;
    departures_note(expiry->keyspace, DEPARTURE_FIELD_EXPIRED, expiry->change.db, *expiry->hash, element);
}

static void announce_field(void *context, const struct element *element) {
    struct field_expiry *expiry = context;
    if (element->member.data)
        note_departure(expiry, element);
    expiry->change.key = object_key(*expiry->hash);
    expiry->change.field = element->member;
    expiry->change.object = *expiry->hash;
    feed_publish(expiry->keyspace, &expiry->change);
}

/* Returns the hash, which may have moved, or NULL when it has gone with its last field. */
static struct object *expire_fields(struct keyspace *keyspace, struct table *table, struct position position,
                                    struct harvest *harvest) {
    struct object *hash = table_object_at(table, position);
    enum object_type type = object_type(hash);
    enum change_class class = type == TYPE_HASH ? CHANGE_HASH : type == TYPE_SET ? CHANGE_SET : CHANGE_ZSET;
    const char *event = type == TYPE_HASH ? "hexpired" : type == TYPE_SET ? "sexpired" : "zexpired";
    struct field_expiry expiry = {keyspace, {.class = CHANGE_FIELD_EXPIRED, .event = event, .db = table->db}, &hash};
    bool is_streamed = departures_wanted(keyspace, object_key(hash), DEPARTURE_FIELD_EXPIRED);
    /* Each field then costs an entry, so a large one goes in steps, unless a command is waiting for it. */
    bool goes_in_steps = is_streamed && !harvest->is_awaited && collection_type_of(hash)->count(hash) > FIELDS_AT_ONCE;
    if (!goes_in_steps && expiry_is_dead(keyspace, hash)) {
        for (uint64_t cursor = 0; is_streamed; is_streamed = cursor != 0)
            cursor = collection_type_of(hash)->walk(hash, cursor, FIELDS_AT_ONCE, note_departure, &expiry);
        keyspace_count_expired_fields(keyspace, object_key(hash), type, collection_type_of(hash)->count(hash));
        harvest->removed++;
        announce_field(&expiry, &(struct element){0});
        feed_announce(keyspace, class, event, table->db, object_key(hash));
        keyspace_drop(keyspace, table, position, CHANGE_GENERIC, "del");
        return NULL;
    }
    snapshot_preserve(keyspace, table, position);
    struct footprint before = table_footprint(table, hash);
    size_t removed =
        hash_expire_fields(keyspace->memory, &hash, keyspace->time.now_ms, FIELDS_AT_ONCE, announce_field, &expiry);
    table_replace(table, &position, hash, &before);
    keyspace_count_expired_fields(keyspace, object_key(hash), type, removed);
    harvest->removed += removed;
    feed_announce(keyspace, class, event, table->db, object_key(hash));
    return hash;
}

/* Returns what is left of the object. Only lower bounds rise, so no segment moves. */
static struct object *expire(struct keyspace *keyspace, struct table *table, struct position position,
                             struct harvest *harvest) {
    struct object *object = table_object_at(table, position);
    int64_t next_deadline_ms = value_next_deadline(object), deadline_ms = object_deadline(object);
    harvest->tried += next_deadline_ms != NO_DEADLINE;
    if (next_deadline_ms >= keyspace->time.due_before_ms)
        return object;
    harvest->due++;
    if (keyspace_is_dropped(keyspace, table, object)) {
        keyspace_reclaim_dropped(keyspace, table, position);
        harvest->removed++;
        return NULL;
    }
    if (deadline_ms >= keyspace->time.due_before_ms)
        return expire_fields(keyspace, table, position, harvest);
    if (UNLIKELY(keyspace->rules.departures.names.length))
        harvest->removed += value_bytes(keyspace->memory, object) / COPIED_BYTES_PER_REMOVAL;
    expire_key(keyspace, table, position, deadline_ms);
    harvest->removed++;
    return NULL;
}

void expiry_on_access(struct keyspace *keyspace, struct table *table, struct entry *entry, unsigned flags) {
    struct harvest harvest = {.is_awaited = !(flags & FIND_IN_STEPS)};
    if (!keyspace->time.holders || keyspace->time.overrides_hold)
        entry->object = entry->stored = expire(keyspace, table, entry->position, &harvest);
    else if (expiry_is_dead(keyspace, entry->object))
        entry->object = NULL;
}

void keyspace_expire_fields(struct keyspace *keyspace, struct entry *entry, const struct slice *names, size_t count,
                            size_t step) {
    int64_t due_before_ms = keyspace->time.due_before_ms;
    if (hash_earliest_deadline(entry->object) >= due_before_ms)
        return;
    struct table *table = keyspace->tables[entry->db];
    CHECK(entry->layout == table->layout);
    struct field_expiry expiry = {
        keyspace, {.class = CHANGE_FIELD_EXPIRED, .event = "hexpired", .db = entry->db}, &entry->object};
    snapshot_preserve(keyspace, table, entry->position);
    struct footprint before = table_footprint(table, entry->object);
    size_t removed = 0;
    for (size_t i = 0; i < count; i++) {
        struct element field;
        if (dictionary_find(entry->object, names[i * step], &field) && field.deadline_ms < due_before_ms) {
            announce_field(&expiry, &field);
            removed += dictionary_remove(keyspace->memory, &entry->object, names[i * step]);
        }
    }
    table_replace(table, &entry->position, entry->object, &before);
    entry->stored = entry->object;
    entry->layout = table->layout;
    keyspace_count_expired_fields(keyspace, entry->key, TYPE_HASH, removed);
    if (removed)
        feed_announce(keyspace, CHANGE_HASH, "hexpired", entry->db, entry->key);
}

static void expire_bucket(struct keyspace *keyspace, struct table *table, struct segment *segment, unsigned bucket,
                          struct harvest *harvest) {
    EACH_SLOT (slot, bounds_timed_slots(segment, bucket))
        expire(keyspace, table, (struct position){segment, bucket, slot}, harvest);
    bounds_repair_bucket(table, segment, bucket);
}

static struct table *earliest_table(const struct keyspace *keyspace) {
    struct table *earliest = NULL;
    CHAIN_EACH (link, &keyspace->live_tables) {
        struct table *table = table_of_link(link);
        if (!earliest || heap_least_time(&table->heap) < heap_least_time(&earliest->heap))
            earliest = table;
    }
    return earliest;
}

int64_t expiry_bound_ms(const struct keyspace *keyspace) {
    const struct table *table = earliest_table(keyspace);
    return table ? heap_least_time(&table->heap) : NO_DEADLINE;
}

bool expiry_exact_step(struct keyspace *keyspace) {
    struct table *table = earliest_table(keyspace);
    int64_t due_before_ms = keyspace->time.due_before_ms;
    if (!table || heap_least_time(&table->heap) >= due_before_ms || keyspace->time.holders)
        return false;
    struct segment *segment = bounds_segment(table, 1);
    unsigned due[BUCKETS_PER_STEP], count = 0;
    for (unsigned bucket = 0; bucket < segment->bucket_count && count < BUCKETS_PER_STEP; bucket++) {
        if (segment_bounds(segment)[bucket] < due_before_ms) {
            table_prefetch_objects(table, &segment->buckets[bucket], bounds_timed_slots(segment, bucket));
            due[count++] = bucket;
        }
    }
    struct harvest harvest = {0};
    for (unsigned i = 0; i < count && harvest.removed < REMOVALS_PER_STEP; i++)
        expire_bucket(keyspace, table, segment, due[i], &harvest);
    bounds_repair_segment(table, segment);
    return true;
}

/* One round of Redis's cycle. Returns whether over a quarter of the keys that it tried were due. */
static bool expire_sample(struct keyspace *keyspace, struct table *table) {
    struct harvest harvest = {0};
    for (size_t i = 0; i < SAMPLED_PROBES && table->heap.count && harvest.tried < SAMPLED_KEYS; i++) {
        struct segment *segment =
            bounds_segment(table, 1 + (uint32_t)random_below(&keyspace->random, table->heap.count));
        unsigned bucket = (unsigned)random_below(&keyspace->random, segment->bucket_count);
        if (segment_bounds(segment)[bucket] != NO_DEADLINE) {
            expire_bucket(keyspace, table, segment, bucket, &harvest);
            bounds_repair_segment(table, segment);
        }
    }
    return harvest.due * 4 > harvest.tried;
}

static bool sampled_step(struct keyspace *keyspace) {
    int64_t now_ms = keyspace->time.elapsed_ms, period_ms = 1000 / keyspace->settings.hz;
    if (now_ms >= keyspace->sampled.next_cycle_ms) {
        keyspace->sampled.next_cycle_ms = now_ms + period_ms;
        keyspace->sampled.cycle_end_ms = now_ms + MAX(period_ms / 4, 1);
    }
    if (now_ms >= keyspace->sampled.cycle_end_ms || keyspace->time.holders)
        return false;
    bool repeats = false;
    CHAIN_EACH (link, &keyspace->live_tables)
        repeats |= expire_sample(keyspace, table_of_link(link));
    if (!repeats)
        keyspace->sampled.cycle_end_ms = now_ms;
    return true;
}

/* A step back of the clock waits for all that was due to go, whatever the strategy. */
static enum expire_strategy strategy(const struct keyspace *keyspace) {
    if (keyspace->time.holders)
        return EXPIRE_LAZY;
    return keyspace->time.held_back_ms ? EXPIRE_EXACT : (enum expire_strategy)keyspace->settings.expire_strategy;
}

bool expiry_step(struct keyspace *keyspace) {
    if (strategy(keyspace) == EXPIRE_EXACT)
        return expiry_exact_step(keyspace);
    return strategy(keyspace) == EXPIRE_SAMPLED && sampled_step(keyspace);
}

int64_t expiry_lag_ms(const struct keyspace *keyspace) {
    int64_t bound_ms = expiry_bound_ms(keyspace), now_ms = keyspace->time.now_ms;
    return strategy(keyspace) == EXPIRE_EXACT && bound_ms < now_ms ? now_ms - 1 - MAX(bound_ms, 0) : 0;
}

int64_t expiry_delay_ms(const struct keyspace *keyspace) {
    if (strategy(keyspace) == EXPIRE_SAMPLED)
        return keyspace->sampled.next_cycle_ms - keyspace->time.elapsed_ms;
    int64_t bound_ms = strategy(keyspace) == EXPIRE_EXACT ? expiry_bound_ms(keyspace) : NO_DEADLINE;
    return bound_ms == NO_DEADLINE ? INT64_MAX : MAX(bound_ms, keyspace->time.now_ms) - keyspace->time.now_ms + 1;
}
