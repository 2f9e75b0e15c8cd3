/* A stamp in milliseconds wraps in 2.3 hours. Before it can, a sweep rewrites it in seconds, and holds those at 45
 * days. It holds a stamp in ticks at the forecast's greatest age. */
#include "keyspace/eviction/use.h"

#include "keyspace/eviction/metadata.h"

enum {
    FINE_IDLE_MAX_MS = 60 * MINUTE_MS,
    SWEEP_PERIOD_MS = 30 * MINUTE_MS,
    SCANS_PER_STEP = 16,
    IDLE_MAX_TICKS = 64 * TURN_TICKS,
};

#define IDLE_MAX_MS (INT64_C(45) * 24 * 60 * MINUTE_MS)

static uint32_t timed_word(const struct keyspace *keyspace, unsigned counter, int64_t idle_ms) {
    int64_t used_ms = keyspace->time.elapsed_ms - MIN(idle_ms, IDLE_MAX_MS);
    uint32_t stamp = idle_ms <= FINE_IDLE_MAX_MS ? (uint32_t)used_ms & MILLISECONDS_MASK
                                                 : ((uint32_t)(used_ms / 1000) & SECONDS_MASK) | FORM_SECONDS;
    uint32_t word = counter << COUNTER_SHIFT | stamp;
    return word ? word : MILLISECONDS_MASK;
}

static unsigned counter_after_use(struct keyspace *keyspace, uint32_t word) {
    unsigned counter = word_frequency(keyspace, word);
    uint64_t odds =
        (uint64_t)(MAX(counter, COUNTER_NEW) - COUNTER_NEW) * (uint64_t)keyspace->settings.lfu_log_factor + 1;
    return counter + ((random_below(&keyspace->random, odds) == 0) & (counter < COUNTER_MAX));
}

uint32_t word_touched(struct keyspace *keyspace, uint32_t word) {
    unsigned counter = counter_after_use(keyspace, word);
    if (keyspace->adaptive.active)
        return word_of_ticks(counter, adaptive_history_after_use(keyspace, word), word_group(word),
                             keyspace->adaptive.tick);
    return timed_word(keyspace, counter, 0);
}

static bool is_adaptive(const struct keyspace *keyspace, const struct object *object) {
    return keyspace->adaptive.active && (LIKELY(!keyspace->tenants.any_uses_clock) ||
                                         !ledger_tenant_of(keyspace, object_key(object))->tenant.uses_clock);
}

int64_t use_idle_ms(const struct keyspace *keyspace, const struct object *object) {
    return word_idle_ms(keyspace, object->use);
}

unsigned use_frequency(const struct keyspace *keyspace, const struct object *object) {
    return word_frequency(keyspace, object->use);
}

void use_note_time(struct keyspace *keyspace) {
    int64_t period_ms = keyspace->settings.lfu_decay_minutes * MINUTE_MS, now_ms = keyspace->time.elapsed_ms;
    keyspace->use.period_start_ms = period_ms ? now_ms - now_ms % period_ms : 0;
}

void use_start(struct keyspace *keyspace, const struct entry *entry, struct object *object) {
    object->use = is_adaptive(keyspace, object) ? adaptive_note_arrival(keyspace, entry, object)
                                                : timed_word(keyspace, COUNTER_NEW, 0);
}

void use_touch(struct keyspace *keyspace, struct object *object) {
    if (!is_adaptive(keyspace, object)) {
        object->use = timed_word(keyspace, counter_after_use(keyspace, object->use), 0);
        return;
    }
    adaptive_note_use(keyspace, object);
    object->use = word_touched(keyspace, object->use);
}

void use_restore(const struct keyspace *keyspace, struct object *object, int64_t idle_ms, int frequency) {
    if (idle_ms < 0 && frequency < 0)
        return;
    unsigned counter = frequency < 0 ? word_counter(object->use) : (unsigned)MIN(frequency, COUNTER_MAX);
    object->use = timed_word(keyspace, counter, idle_ms < 0 ? use_idle_ms(keyspace, object) : idle_ms);
}

static void coarsen(void *context, struct object *object) {
    const struct keyspace *keyspace = context;
    if (keyspace->adaptive.active && word_has_ticks(object->use)) {
        if (word_idle_ticks(keyspace, object->use) > IDLE_MAX_TICKS)
            object->use = word_of_ticks(word_counter(object->use), word_history(object->use), word_group(object->use),
                                        keyspace->adaptive.tick - IDLE_MAX_TICKS);
        return;
    }
    int64_t idle_ms = use_idle_ms(keyspace, object);
    if (idle_ms > ((object->use & FORM_MASK) == FORM_SECONDS ? IDLE_MAX_MS : FINE_IDLE_MAX_MS))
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
