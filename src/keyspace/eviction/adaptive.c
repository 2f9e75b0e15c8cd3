#include "keyspace/eviction/adaptive.h"

#include "keyspace/eviction/metadata.h"
#include "keyspace/eviction/sampling.h"
#include "keyspace/key_hash.h"
#include "keyspace/tenants/victims.h"
#include "types/value.h"

enum {
    TICK_KEYS_MIN = 4, /* in a tiny cache the clock runs slow, rather than at a cost to every request */
    USES_PER_ARRIVAL = 4,
    BURST_TICKS = 8,
    LONG_PAUSE_TICKS = TURN_TICKS / 2,
    KEYS_PER_CENSUS_BUCKET = 8 * TURN_TICKS,
    DOUBLING = 1 << 23,              /* of a worth */
    THRESHOLD_STEP = DOUBLING / 128, /* its fall for a victim of the mean size */
    THRESHOLD_JITTER = 8 * THRESHOLD_STEP,
    STEP_KEYS_MAX = 64,
    SAMPLES_MAX = 8,
    NEWCOMER_BATCH = 48,
    GRACE_SHARE = 64, /* a newcomer is judged once this share of the cache has arrived after it */
    UNJUDGED_SHARE =
        16, /* these newcomers stay until a sample finds them, to show what the others would have brought */
};

struct standing {
    enum history history;
    uint32_t age_ticks;
};

/* A key that was last used under another policy, or came from a file, is placed by its counter and its idle time. */
static struct standing translate(const struct keyspace *keyspace, uint32_t use) {
    static const enum history by_counter[] = {HISTORY_NEW, HISTORY_TWO_BURSTS, HISTORY_THREE_BURSTS,
                                              HISTORY_MORE_BURSTS};
    const struct adaptive *adaptive = &keyspace->adaptive;
    unsigned uses = MAX(word_counter(use), COUNTER_NEW) - COUNTER_NEW;
    int64_t idle_ms = word_idle_ms(keyspace, use);
    uint64_t longest_ticks = MIN(adaptive->tick - adaptive->first_tick + TURN_TICKS, TICKS_MASK);
    return (struct standing){
        by_counter[MIN(uses, COUNT_OF(by_counter) - 1)],
        (uint32_t)((int64_t)longest_ticks * idle_ms / (MAX(idle_ms, adaptive->longest_idle_ms) + 1))};
}

static inline struct standing standing_of(const struct keyspace *keyspace, uint32_t use) {
    if (UNLIKELY(!word_has_ticks(use)))
        return translate(keyspace, use);
    return (struct standing){word_history(use), word_idle_ticks(keyspace, use)};
}

static inline struct forecast *forecast_of(const struct adaptive *adaptive, uint32_t use) {
    return adaptive->groups.forecasts[word_group(use)];
}

static inline void note_idle_time(struct keyspace *keyspace, uint32_t use) {
    if (UNLIKELY(!word_has_ticks(use)))
        keyspace->adaptive.longest_idle_ms = MAX(keyspace->adaptive.longest_idle_ms, word_idle_ms(keyspace, use));
}

/* Without the allocator's rounding, which would take another look-up. */
static inline size_t bytes_of(const struct keyspace *keyspace, const struct object *object) {
    if (UNLIKELY(object_is_external(object)))
        return value_bytes(keyspace->memory, object) + KEY_INDEX_BYTES;
    struct slice value = object_value(object);
    return (size_t)(value.data - (const char *)object) + value.length + KEY_INDEX_BYTES;
}

/* Counts who has been waiting for a hit. Eviction's own samples would not do: they come when a bucket is at its
 * fullest. */
static void take_census(struct keyspace *keyspace, uint64_t keys, uint64_t ticks) {
    struct adaptive *adaptive = &keyspace->adaptive;
    struct candidate sample[SAMPLE_BUCKETS * BUCKET_SLOTS];
    size_t buckets = MIN(keys / KEYS_PER_CENSUS_BUCKET + 1, SAMPLE_BUCKETS);
    size_t count = sampling_take(keyspace, &adaptive->census_hand, buckets, sample);
    float waiting = (float)(keys * ticks) / (float)MAX(count, 1);
    for (size_t i = 0; i < count; i++) {
        uint32_t use = sample[i].object->use;
        note_idle_time(keyspace, use);
        struct standing standing = standing_of(keyspace, use);
        forecast_of(adaptive, use)->rows[standing.history].new_waiting[forecast_bin(standing.age_ticks)] += waiting;
        adaptive->groups.prefixes[word_group(use)].weight += waiting / TURN_TICKS;
    }
}

static void set_pace(struct keyspace *keyspace, struct stock stock) {
    struct adaptive *adaptive = &keyspace->adaptive;
    size_t limit_bytes = keyspace->room.limit_bytes, others_bytes = eviction_others_bytes(keyspace);
    size_t capacity_bytes =
        MAX(stock.bytes + stock.keys * KEY_INDEX_BYTES, limit_bytes - MIN(limit_bytes, others_bytes));
    adaptive->mean_bytes = stock.bytes / MAX(stock.keys, 1) + KEY_INDEX_BYTES;
    adaptive->capacity_keys = (float)capacity_bytes / (float)adaptive->mean_bytes;
    adaptive->tick_bytes = MAX(capacity_bytes / TURN_TICKS, TICK_KEYS_MIN * adaptive->mean_bytes);
}

/* `ticks` is at most a period. */
static void advance(struct keyspace *keyspace, uint64_t ticks) {
    struct adaptive *adaptive = &keyspace->adaptive;
    uint64_t period = adaptive->tick / PERIOD_TICKS;
    adaptive->tick += ticks;
    if (adaptive->tick / PERIOD_TICKS == period)
        return;
    adaptive->period_ends_ms[period % PERIODS_KEPT] = keyspace->time.elapsed_ms;
    adaptive->turn_ms = adaptive_ticks_to_ms(adaptive, TURN_TICKS + PERIOD_TICKS, keyspace->time.elapsed_ms);
    key_groups_learn(&adaptive->groups);
    adaptive->forecast_is_current = false;
}

static __attribute__((noinline)) void tick(struct keyspace *keyspace) {
    struct adaptive *adaptive = &keyspace->adaptive;
    struct stock stock = eviction_stock(keyspace);
    set_pace(keyspace, stock);
    uint64_t ticks = MIN(adaptive->progress_bytes / adaptive->tick_bytes, PERIOD_TICKS);
    adaptive->progress_bytes %= adaptive->tick_bytes;
    take_census(keyspace, stock.keys, ticks);
    advance(keyspace, ticks);
}

static inline void make_progress(struct keyspace *keyspace, size_t bytes) {
    struct adaptive *adaptive = &keyspace->adaptive;
    adaptive->progress_bytes += bytes;
    if (UNLIKELY(adaptive->progress_bytes >= adaptive->tick_bytes))
        tick(keyspace);
}

void adaptive_set_active(struct keyspace *keyspace, bool active) {
    struct adaptive *adaptive = &keyspace->adaptive;
    if (active == adaptive->active)
        return;
    adaptive->active = active;
    if (!active) {
        advance(keyspace, PERIOD_TICKS - adaptive->tick % PERIOD_TICKS);
        ghost_free(&adaptive->ghost, keyspace->memory);
        key_groups_free(&adaptive->groups, keyspace->memory);
        memory_free(keyspace->memory, adaptive->newcomers);
        return;
    }
    adaptive->newcomers = memory_allocate_zeroed(keyspace->memory, NEWCOMERS_MAX * sizeof(struct newcomer));
    adaptive->newcomers_judged = adaptive->newcomers_added;
    adaptive->first_tick = adaptive->tick;
    adaptive->longest_idle_ms = 0;
    key_groups_init(&adaptive->groups);
    adaptive->forecast_is_current = false;
    adaptive->census_hand = random_next(&keyspace->random);
    adaptive->tick_bytes = 0;
}

void adaptive_trim(struct keyspace *keyspace) {
    struct adaptive *adaptive = &keyspace->adaptive;
    if (!adaptive->active)
        return;
    struct stock stock = eviction_stock(keyspace);
    ghost_trim(&adaptive->ghost, keyspace->memory, stock.keys);
    set_pace(keyspace, stock);
}

uint32_t adaptive_note_arrival(struct keyspace *keyspace, const struct entry *entry, const struct object *object) {
    static const enum history by_answer[] = {
        [GHOST_UNKNOWN] = HISTORY_NEW, [GHOST_UNUSED] = HISTORY_RETURNED, [GHOST_REUSED] = HISTORY_RETURNED_REUSED};
    struct adaptive *adaptive = &keyspace->adaptive;
    if (UNLIKELY(adaptive->ghost.length < adaptive->ghost.planned))
        ghost_grow(&adaptive->ghost, keyspace->memory);
    size_t bytes = bytes_of(keyspace, object);
    make_progress(keyspace, MAX(bytes, adaptive->mean_bytes / USES_PER_ARRIVAL));
    enum ghost_answer answer = ghost_recall(&adaptive->ghost, entry->hash);
    int64_t ttl_ms = MAX(object_deadline(object), keyspace->time.now_ms) - keyspace->time.now_ms;
    unsigned group = key_groups_assign(&adaptive->groups, keyspace->memory, entry->key, ttl_ms);
    adaptive->groups.forecasts[group]->new_regrets.returned += answer == GHOST_UNUSED;
    uint32_t use = word_of_ticks(COUNTER_NEW, by_answer[answer], group, adaptive->tick);
    if (random_below(&keyspace->random, UNJUDGED_SHARE))
        adaptive->newcomers[adaptive->newcomers_added++ % NEWCOMERS_MAX] = (struct newcomer){
            entry->hash, object, object_deadline(object), entry->db, use, (uint32_t)MIN(bytes, UINT32_MAX)};
    return use;
}

void adaptive_note_use(struct keyspace *keyspace, const struct object *object) {
    struct adaptive *adaptive = &keyspace->adaptive;
    if (!eviction_may_take(&keyspace->eviction, object) ||
        (UNLIKELY(keyspace->tenants.is_guarded) && !victims_is_offered(keyspace, object)))
        return;
    struct standing standing = standing_of(keyspace, object->use);
    forecast_of(adaptive, object->use)->rows[standing.history].new_hits[forecast_bin(standing.age_ticks)]++;
    make_progress(keyspace, adaptive->mean_bytes / USES_PER_ARRIVAL);
}

void adaptive_note_exchange(struct keyspace *keyspace, const struct object *old, const struct object *object) {
    struct adaptive *adaptive = &keyspace->adaptive;
    for (struct newcomer *newcomer = adaptive->newcomers; newcomer < adaptive->newcomers + NEWCOMERS_MAX; newcomer++) {
        if (newcomer->object == old && newcomer->use == old->use) {
            newcomer->object = object;
            newcomer->bytes = (uint32_t)MIN(bytes_of(keyspace, object), UINT32_MAX);
        }
    }
}

void adaptive_note_eviction(struct keyspace *keyspace, const struct object *object) {
    struct adaptive *adaptive = &keyspace->adaptive;
    bool is_unused = standing_of(keyspace, object->use).history == HISTORY_NEW;
    struct regrets *regrets = &forecast_of(adaptive, object->use)->new_regrets;
    regrets->evicted++;
    regrets->unused += is_unused;
    ghost_remember(&adaptive->ghost, key_hash(keyspace, object_key(object)), !is_unused);
}

enum history adaptive_history_after_use(const struct keyspace *keyspace, uint32_t use) {
    static const uint8_t next[HISTORY_COUNT][2] = {
        [HISTORY_NEW] = {HISTORY_ONE_BURST, HISTORY_TWO_BURSTS},
        [HISTORY_ONE_BURST] = {HISTORY_ONE_BURST, HISTORY_TWO_BURSTS},
        [HISTORY_RETURNED] = {HISTORY_TWO_BURSTS, HISTORY_THREE_BURSTS},
        [HISTORY_TWO_BURSTS] = {HISTORY_TWO_BURSTS, HISTORY_THREE_BURSTS},
        [HISTORY_THREE_BURSTS] = {HISTORY_THREE_BURSTS, HISTORY_MORE_BURSTS},
        [HISTORY_MORE_BURSTS] = {HISTORY_MORE_BURSTS, HISTORY_MORE_BURSTS},
        [HISTORY_SLOW_BURSTS] = {HISTORY_SLOW_BURSTS, HISTORY_MORE_BURSTS},
        [HISTORY_RETURNED_REUSED] = {HISTORY_RETURNED_REUSED, HISTORY_MORE_BURSTS},
    };
    struct standing standing = standing_of(keyspace, use);
    /* Bursts are cut at fixed ticks, so that a key in constant use does not stay in its first for ever. */
    bool is_new_burst = standing.age_ticks > keyspace->adaptive.tick % BURST_TICKS;
    enum history history = (enum history)next[standing.history][is_new_burst];
    return history == HISTORY_MORE_BURSTS && standing.age_ticks > LONG_PAUSE_TICKS ? HISTORY_SLOW_BURSTS : history;
}

static void update_forecast(struct keyspace *keyspace) {
    struct adaptive *adaptive = &keyspace->adaptive;
    if (LIKELY(adaptive->forecast_is_current))
        return;
    key_groups_predict(&adaptive->groups, adaptive->capacity_keys, (float)adaptive->ghost.length);
    adaptive->forecast_is_current = true;
}

static inline int32_t worth_of(const struct keyspace *keyspace, uint32_t use, size_t bytes, int64_t deadline_ms) {
    const struct adaptive *adaptive = &keyspace->adaptive;
    struct standing standing = standing_of(keyspace, use);
    float hits = forecast_of(adaptive, use)->rows[standing.history].density[forecast_bin(standing.age_ticks)];
    float cost = (float)(int64_t)bytes;
    if (deadline_ms != NO_DEADLINE) {
        /* A key that is about to expire will be missed anyway: evicting it only brings that miss forward. */
        float left_ms = (float)(MAX(deadline_ms, keyspace->time.now_ms) - keyspace->time.now_ms);
        float turn_ms = (float)MAX(adaptive->turn_ms, 1000);
        hits *= left_ms + turn_ms / 8;
        cost *= left_ms + turn_ms;
    }
    /* The bits of a positive float are close to its logarithm. */
    float density = hits / cost;
    int32_t worth;
    memcpy(&worth, &density, sizeof worth);
    return worth;
}

int32_t adaptive_worth(struct keyspace *keyspace, uint32_t use, size_t bytes, int64_t deadline_ms) {
    update_forecast(keyspace);
    return worth_of(keyspace, use, bytes, deadline_ms);
}

/* How far the threshold rises for each byte that is looked at, times 2^16. */
static int64_t step_of(const struct keyspace *keyspace) {
    return ((int64_t)THRESHOLD_STEP << 16) / keyspace->settings.samples / (int64_t)keyspace->adaptive.mean_bytes;
}

static inline int64_t rise_for(const struct adaptive *adaptive, int64_t step, size_t bytes) {
    return step * (int64_t)MIN(bytes, STEP_KEYS_MAX * adaptive->mean_bytes) >> 16;
}

/* Puts the indexes of the keys at or under the threshold in `chosen`, and returns how many they are. The threshold
   drifts to where it takes one in `maxmemory-samples` of the sampled bytes. */
static size_t sift(struct keyspace *keyspace, const struct candidate *sample, size_t count, int32_t *worths,
                   uint8_t *chosen) {
    struct adaptive *adaptive = &keyspace->adaptive;
    int64_t threshold = adaptive->threshold, samples = keyspace->settings.samples;
    int64_t step = step_of(keyspace);
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        const struct object *object = sample[i].object;
        size_t bytes = bytes_of(keyspace, object);
        note_idle_time(keyspace, object->use);
        worths[i] = worth_of(keyspace, object->use, bytes, object_deadline(object));
        int64_t rise = rise_for(adaptive, step, bytes);
        bool goes = worths[i] <= threshold;
        threshold += rise - (rise * samples & -(int64_t)goes);
        chosen[taken] = (uint8_t)i;
        taken += goes;
    }
    adaptive->threshold = (int32_t)MAX(0, MIN(threshold, INT32_MAX));
    return taken;
}

/* After a sudden change the threshold can be far too high, and its drift too slow. */
static size_t keep_lower_half(struct adaptive *adaptive, const int32_t *worths, uint8_t *chosen, size_t count) {
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += worths[chosen[i]];
    adaptive->threshold = (int32_t)(sum / (int64_t)count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        chosen[kept] = chosen[i];
        kept += worths[chosen[i]] <= adaptive->threshold;
    }
    return kept;
}

/* Takes the newcomers whose grace is over from the ring, and keeps those that are not clearly above the threshold.
   Each lowers it as far as one look raises it, so the search for keys that are worth even less goes on. */
static size_t sift_newcomers(struct keyspace *keyspace, const struct newcomer **chosen) {
    struct adaptive *adaptive = &keyspace->adaptive;
    uint64_t waiting = MIN(adaptive->newcomers_added - adaptive->newcomers_judged, NEWCOMERS_MAX);
    uint64_t grace = MIN((uint64_t)adaptive->capacity_keys / GRACE_SHARE + 1, NEWCOMERS_MAX * 3 / 4);
    if (waiting <= grace)
        return 0;
    /* A few go early, so that they come in batches whose cache misses overlap. */
    uint64_t count = MIN(waiting - grace + grace / 4, NEWCOMER_BATCH), first = adaptive->newcomers_added - waiting;
    int64_t step = step_of(keyspace), limit = (int64_t)adaptive->threshold + THRESHOLD_JITTER;
    size_t taken = 0;
    for (uint64_t i = first; i < first + count; i++) {
        const struct newcomer *newcomer = &adaptive->newcomers[i % NEWCOMERS_MAX];
        if (!keyspace->tables[newcomer->db] ||
            worth_of(keyspace, newcomer->use, newcomer->bytes, newcomer->deadline_ms) > limit)
            continue;
        adaptive->threshold = (int32_t)MAX(0, adaptive->threshold - rise_for(adaptive, step, newcomer->bytes));
        chosen[taken++] = newcomer;
    }
    adaptive->newcomers_judged = first + count;
    return taken;
}

/* In a scan or a long loop most victims are new keys. Left to sampling they would wait in a tenth of the cache, and
   each would take several cache misses to find. */
static bool choose_among_newcomers(struct keyspace *keyspace) {
    const struct newcomer *chosen[NEWCOMER_BATCH];
    size_t count = sift_newcomers(keyspace, chosen);
    for (size_t i = 0; i < count; i++) {
        struct position home = table_home(keyspace->tables[chosen[i]->db], hash_place(chosen[i]->hash));
        cache_line_load(position_bucket(home));
        cache_line_load(home.segment);
        cache_line_load(chosen[i]->object);
        ghost_prefetch(&keyspace->adaptive.ghost, chosen[i]->hash);
    }
    while (count > 0) {
        const struct newcomer *newcomer = chosen[--count];
        struct table *table = keyspace->tables[newcomer->db];
        struct position position;
        if (table_locate(table, newcomer->hash, newcomer->object, &position) &&
            newcomer->object->use == newcomer->use) {
            struct candidate candidate;
            eviction_set_candidate(&candidate, table, position);
            eviction_add_victim(&keyspace->eviction, &candidate);
        }
    }
    return keyspace->eviction.victim_count > 0;
}

static void choose_by_sampling(struct keyspace *keyspace) {
    struct adaptive *adaptive = &keyspace->adaptive;
    struct eviction *eviction = &keyspace->eviction;
    struct candidate sample[SAMPLE_BUCKETS * BUCKET_SLOTS], least = {0};
    int32_t worths[COUNT_OF(sample)], least_worth = INT32_MAX;
    uint8_t chosen[COUNT_OF(sample)];
    for (size_t round = 0; round < SAMPLES_MAX; round++) {
        size_t count = sampling_take(keyspace, &eviction->hand, SAMPLE_BUCKETS, sample);
        size_t taken = sift(keyspace, sample, count, worths, chosen);
        if (taken > count / 2 && keyspace->settings.samples > 2)
            taken = keep_lower_half(adaptive, worths, chosen, taken);
        for (size_t i = 0; i < taken; i++)
            eviction_add_victim(eviction, &sample[chosen[i]]);
        for (size_t i = 0; i < taken; i++)
            ghost_prefetch(&adaptive->ghost, key_hash(keyspace, object_key(eviction->victims[i].object)));
        if (taken)
            return;
        for (size_t i = 0; i < count; i++) {
            if (worths[i] < least_worth) {
                least_worth = worths[i];
                least = sample[i];
            }
        }
    }
    if (!least.object)
        return;
    adaptive->threshold = least_worth;
    eviction_add_victim(eviction, &least);
}

bool adaptive_choose_victims(struct keyspace *keyspace) {
    struct adaptive *adaptive = &keyspace->adaptive;
    if (adaptive->ghost.planned && adaptive->forecast_is_current && choose_among_newcomers(keyspace))
        return true;
    struct stock stock = eviction_stock(keyspace);
    if (!stock.keys)
        return false;
    if (!adaptive->ghost.planned) {
        key_groups_discount_filling(&adaptive->groups);
        adaptive->forecast_is_current = false;
    }
    set_pace(keyspace, stock);
    ghost_plan(&adaptive->ghost, keyspace->memory, stock.keys);
    update_forecast(keyspace);
    choose_by_sampling(keyspace);
    return keyspace->eviction.victim_count > 0;
}
