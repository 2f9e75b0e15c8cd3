#include "keyspace/eviction/adaptive.h"

#include "base/hashing.h"
#include "keyspace/eviction/sampling.h"
#include "keyspace/eviction/word.h"
#include "types/value.h"

enum {
    TICK_KEYS_MIN = 4, /* in a tiny cache the clock runs slow, rather than at a cost to every request */
    USES_PER_ARRIVAL = 4,
    BURST_TICKS = 8,
    KEYS_PER_CENSUS_BUCKET = 8 * TURN_TICKS,
    DOUBLING = 1 << 23,              /* of a worth */
    THRESHOLD_STEP = DOUBLING / 128, /* its fall for a victim of the mean size */
    STEP_KEYS_MAX = 64,
    SAMPLES_MAX = 8,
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
        note_idle_time(keyspace, sample[i].object->use);
        struct standing standing = standing_of(keyspace, sample[i].object->use);
        adaptive->forecast.rows[standing.history].new_waiting[forecast_bin(standing.age_ticks)] += waiting;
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
    forecast_learn(&adaptive->forecast);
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
        return;
    }
    adaptive->first_tick = adaptive->tick;
    adaptive->longest_idle_ms = 0;
    adaptive->forecast = (struct forecast){0};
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

enum history adaptive_note_arrival(struct keyspace *keyspace, const struct object *object, uint64_t hash) {
    static const enum history by_answer[] = {
        [GHOST_UNKNOWN] = HISTORY_NEW, [GHOST_UNUSED] = HISTORY_RETURNED, [GHOST_REUSED] = HISTORY_THREE_BURSTS};
    struct adaptive *adaptive = &keyspace->adaptive;
    if (UNLIKELY(adaptive->ghost.length < adaptive->ghost.planned))
        ghost_grow(&adaptive->ghost, keyspace->memory);
    make_progress(keyspace, MAX(bytes_of(keyspace, object), adaptive->mean_bytes / USES_PER_ARRIVAL));
    return by_answer[ghost_recall(&adaptive->ghost, hash)];
}

void adaptive_note_use(struct keyspace *keyspace, const struct object *object) {
    struct adaptive *adaptive = &keyspace->adaptive;
    if (!eviction_may_take(&keyspace->eviction, object))
        return;
    struct standing standing = standing_of(keyspace, object->use);
    adaptive->forecast.rows[standing.history].new_hits[forecast_bin(standing.age_ticks)]++;
    make_progress(keyspace, adaptive->mean_bytes / USES_PER_ARRIVAL);
}

void adaptive_note_eviction(struct keyspace *keyspace, const struct object *object) {
    ghost_remember(&keyspace->adaptive.ghost, hashing_of(object_key(object), keyspace->seed),
                   standing_of(keyspace, object->use).history != HISTORY_NEW);
}

enum history adaptive_history_after_use(const struct keyspace *keyspace, uint32_t use) {
    static const uint8_t next[HISTORY_COUNT][2] = {
        [HISTORY_NEW] = {HISTORY_ONE_BURST, HISTORY_TWO_BURSTS},
        [HISTORY_ONE_BURST] = {HISTORY_ONE_BURST, HISTORY_TWO_BURSTS},
        [HISTORY_RETURNED] = {HISTORY_TWO_BURSTS, HISTORY_THREE_BURSTS},
        [HISTORY_TWO_BURSTS] = {HISTORY_TWO_BURSTS, HISTORY_THREE_BURSTS},
        [HISTORY_THREE_BURSTS] = {HISTORY_THREE_BURSTS, HISTORY_MORE_BURSTS},
        [HISTORY_MORE_BURSTS] = {HISTORY_MORE_BURSTS, HISTORY_MORE_BURSTS},
    };
    struct standing standing = standing_of(keyspace, use);
    /* Bursts are cut at fixed ticks, so that a key in constant use does not stay in its first for ever. */
    bool is_new_burst = standing.age_ticks > keyspace->adaptive.tick % BURST_TICKS;
    return (enum history)next[standing.history][is_new_burst];
}

static void update_forecast(struct keyspace *keyspace) {
    struct adaptive *adaptive = &keyspace->adaptive;
    if (LIKELY(adaptive->forecast_is_current))
        return;
    forecast_predict(&adaptive->forecast, adaptive->capacity_keys);
    adaptive->forecast_is_current = true;
}

static inline int32_t worth_of(const struct keyspace *keyspace, uint32_t use, size_t bytes, int64_t deadline_ms) {
    const struct adaptive *adaptive = &keyspace->adaptive;
    struct standing standing = standing_of(keyspace, use);
    float hits = adaptive->forecast.rows[standing.history].density[forecast_bin(standing.age_ticks)];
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

/* Puts the indexes of the keys at or under the threshold in `chosen`, and returns how many they are. The threshold
   drifts to where it takes one in `maxmemory-samples` of the sampled bytes. */
static size_t sift(struct keyspace *keyspace, const struct candidate *sample, size_t count, int32_t *worths,
                   uint8_t *chosen) {
    struct adaptive *adaptive = &keyspace->adaptive;
    int64_t threshold = adaptive->threshold, samples = keyspace->settings.samples;
    int64_t step = ((int64_t)THRESHOLD_STEP << 16) / samples / (int64_t)adaptive->mean_bytes;
    size_t taken = 0, step_bytes_max = STEP_KEYS_MAX * adaptive->mean_bytes;
    for (size_t i = 0; i < count; i++) {
        const struct object *object = sample[i].object;
        size_t bytes = bytes_of(keyspace, object);
        note_idle_time(keyspace, object->use);
        worths[i] = worth_of(keyspace, object->use, bytes, object_deadline(object));
        int64_t rise = step * (int64_t)MIN(bytes, step_bytes_max) >> 16;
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

bool adaptive_choose_victims(struct keyspace *keyspace) {
    struct adaptive *adaptive = &keyspace->adaptive;
    struct eviction *eviction = &keyspace->eviction;
    struct stock stock = eviction_stock(keyspace);
    if (!stock.keys)
        return false;
    set_pace(keyspace, stock);
    ghost_plan(&adaptive->ghost, keyspace->memory, stock.keys);
    update_forecast(keyspace);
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
        if (taken)
            return true;
        for (size_t i = 0; i < count; i++) {
            if (worths[i] < least_worth) {
                least_worth = worths[i];
                least = sample[i];
            }
        }
    }
    adaptive->threshold = least_worth;
    eviction_add_victim(eviction, &least);
    return true;
}
