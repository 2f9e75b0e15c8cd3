/*
 *   use  | counter 8 | coarse 1 | stamp 23 |
 *
 * The stamp is in milliseconds, which tells apart keys of a busy cache but wraps in 2.3 hours. Before it can, a sweep
 * rewrites it in seconds, and holds those at 90 days. No word is 0, which marks an object that was never stored.
 */
#include "keyspace/eviction/use.h"

#include "keyspace/state.h"

enum {
    STAMP_MASK = (1 << 23) - 1,
    COARSE = 1 << 23,
    COUNTER_SHIFT = 24,
    COUNTER_NEW = 5,
    COUNTER_MAX = 255,
    MINUTE_MS = 60 * 1000,
    FINE_IDLE_MAX_MS = 60 * MINUTE_MS,
    SWEEP_PERIOD_MS = 30 * MINUTE_MS,
    SCANS_PER_STEP = 16,
};

#define IDLE_MAX_MS (INT64_C(90) * 24 * 60 * MINUTE_MS)

static uint32_t word_of(const struct keyspace *keyspace, unsigned counter, int64_t idle_ms) {
    int64_t used_ms = keyspace->time.elapsed_ms - MIN(idle_ms, IDLE_MAX_MS);
    uint32_t stamp = idle_ms <= FINE_IDLE_MAX_MS ? (uint32_t)used_ms & STAMP_MASK
                                                 : ((uint32_t)(used_ms / 1000) & STAMP_MASK) | COARSE;
    uint32_t word = counter << COUNTER_SHIFT | stamp;
    return word ? word : STAMP_MASK;
}

int64_t use_idle_ms(const struct keyspace *keyspace, const struct object *object) {
    int64_t now_ms = keyspace->time.elapsed_ms;
    if (LIKELY(!(object->use & COARSE)))
        return ((uint32_t)now_ms - object->use) & STAMP_MASK;
    return (int64_t)(((uint32_t)(now_ms / 1000) - object->use) & STAMP_MASK) * 1000;
}

/* As in Redis, the counter loses one for each period that has begun since the last use. */
unsigned use_frequency(const struct keyspace *keyspace, const struct object *object) {
    unsigned counter = object->use >> COUNTER_SHIFT;
    int64_t before_period_ms =
        keyspace->use.period_start_ms - (keyspace->time.elapsed_ms - use_idle_ms(keyspace, object));
    if (LIKELY(before_period_ms <= 0))
        return counter;
    int64_t periods = (before_period_ms - 1) / (keyspace->settings.lfu_decay_minutes * MINUTE_MS) + 1;
    return periods < counter ? counter - (unsigned)periods : 0;
}

void use_note_time(struct keyspace *keyspace) {
    int64_t period_ms = keyspace->settings.lfu_decay_minutes * MINUTE_MS, now_ms = keyspace->time.elapsed_ms;
    keyspace->use.period_start_ms = period_ms ? now_ms - now_ms % period_ms : 0;
}

void use_start(struct keyspace *keyspace, struct object *object) {
    object->use = word_of(keyspace, COUNTER_NEW, 0);
}

void use_touch(struct keyspace *keyspace, struct object *object) {
    unsigned counter = use_frequency(keyspace, object);
    uint64_t odds =
        (uint64_t)(MAX(counter, COUNTER_NEW) - COUNTER_NEW) * (uint64_t)keyspace->settings.lfu_log_factor + 1;
    counter += (random_below(&keyspace->random, odds) == 0) & (counter < COUNTER_MAX);
    object->use = word_of(keyspace, counter, 0);
}

void use_restore(const struct keyspace *keyspace, struct object *object, int64_t idle_ms, int frequency) {
    unsigned counter = frequency < 0 ? object->use >> COUNTER_SHIFT : (unsigned)MIN(frequency, COUNTER_MAX);
    object->use = word_of(keyspace, counter, idle_ms < 0 ? use_idle_ms(keyspace, object) : idle_ms);
}

static void coarsen(void *context, struct object *object) {
    const struct keyspace *keyspace = context;
    int64_t idle_ms = use_idle_ms(keyspace, object);
    if (idle_ms > (object->use & COARSE ? IDLE_MAX_MS : FINE_IDLE_MAX_MS))
        use_restore(keyspace, object, idle_ms, -1);
}

bool use_sweep_step(struct keyspace *keyspace) {
    if (LIKELY(keyspace->time.elapsed_ms < keyspace->use.next_sweep_ms))
        return false;
    for (size_t i = 0; i < SCANS_PER_STEP && keyspace->use.sweep_db < keyspace->database_count; i++) {
        const struct table *table = keyspace->tables[keyspace->use.sweep_db];
        keyspace->use.sweep_cursor = table ? table_scan(table, keyspace->use.sweep_cursor, coarsen, keyspace) : 0;
        keyspace->use.sweep_db += keyspace->use.sweep_cursor == 0;
    }
    if (keyspace->use.sweep_db >= keyspace->database_count) {
        keyspace->use.sweep_db = 0;
        keyspace->use.next_sweep_ms = keyspace->time.elapsed_ms + SWEEP_PERIOD_MS;
    }
    return true;
}
