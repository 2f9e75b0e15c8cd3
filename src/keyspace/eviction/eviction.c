#include "keyspace/eviction/eviction.h"

#include "keyspace/eviction/sampling.h"
#include "keyspace/eviction/use.h"
#include "keyspace/index/bounds.h"
#include "keyspace/state.h"

enum {
    IDLE_BITS = 40,
    REPAIRS_MAX = 256
};

/* The higher, the sooner it goes. */
static uint64_t score(struct keyspace *keyspace, const struct object *object) {
    switch (keyspace->settings.policy) {
    case POLICY_ALLKEYS_LRU:
    case POLICY_VOLATILE_LRU:
        return (uint64_t)use_idle_ms(keyspace, object);
    case POLICY_ALLKEYS_LFU:
    case POLICY_VOLATILE_LFU:
        return (uint64_t)(255 - use_frequency(keyspace, object)) << IDLE_BITS | (uint64_t)use_idle_ms(keyspace, object);
    case POLICY_VOLATILE_TTL:
        return (uint64_t)NO_DEADLINE - (uint64_t)object_deadline(object);
    default:
        return random_next(&keyspace->random);
    }
}

/* Keeps the best of a large sample, one for each `maxmemory-samples`: closer to the exact order than as many small
   samples, and its cache misses overlap. */
static bool choose_victims(struct keyspace *keyspace, bool volatile_only) {
    struct candidate sample[SAMPLE_KEYS_MAX];
    size_t count = sampling_take(keyspace, volatile_only, SAMPLE_KEYS, sample);
    size_t wanted = MIN(MAX(count / (size_t)keyspace->settings.samples, 1), SAMPLE_KEYS), kept = 0;
    struct {
        uint64_t score;
        size_t index;
    } best[SAMPLE_KEYS];
    for (size_t i = 0; i < count; i++) {
        uint64_t points = score(keyspace, sample[i].object);
        if (kept == wanted && points <= best[kept - 1].score)
            continue;
        size_t at = kept < wanted ? kept++ : kept - 1;
        for (; at > 0 && best[at - 1].score < points; at--)
            best[at] = best[at - 1];
        best[at].score = points;
        best[at].index = i;
    }
    struct eviction *eviction = &keyspace->eviction;
    for (eviction->victim_count = 0; kept > 0; kept--) {
        struct candidate *victim = &eviction->victims[eviction->victim_count++];
        *victim = sample[best[kept - 1].index];
        victim->use = victim->object->use;
    }
    return eviction->victim_count > 0;
}

static struct table *next_sampled(struct keyspace *keyspace, struct position *position) {
    struct eviction *eviction = &keyspace->eviction;
    bool volatile_only = policy_is_volatile(keyspace->settings.policy);
    while (eviction->victim_count || choose_victims(keyspace, volatile_only)) {
        const struct candidate *victim = &eviction->victims[--eviction->victim_count];
        if (sampling_confirm(victim, volatile_only, position))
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

/* Exact, unless a field's deadline comes first or bounds are still loose from another policy: then it samples. */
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
        if (!earliest || find_bounding_key(earliest, bounds_segment(earliest, 1), position, &repaired))
            return earliest;
    }
    return next_sampled(keyspace, position);
}

bool eviction_evict(struct keyspace *keyspace) {
    int policy = keyspace->settings.policy;
    if (policy == POLICY_NOEVICTION || keyspace->time.holders)
        return false;
    struct position position;
    struct table *table =
        policy == POLICY_VOLATILE_TTL ? next_to_expire(keyspace, &position) : next_sampled(keyspace, &position);
    if (!table)
        return false;
    keyspace->stats.evicted_keys++;
    keyspace_drop(keyspace, table, position, CHANGE_EVICTED, "evicted");
    return true;
}

size_t eviction_available_bytes(const struct keyspace *keyspace) {
    if (keyspace->settings.policy == POLICY_NOEVICTION || keyspace->time.holders)
        return 0;
    bool volatile_only = policy_is_volatile(keyspace->settings.policy);
    size_t bytes = 0;
    CHAIN_EACH (link, &keyspace->live_tables)
        bytes += volatile_only ? table_of_link(link)->deadline_bytes : table_of_link(link)->bytes;
    return bytes;
}
