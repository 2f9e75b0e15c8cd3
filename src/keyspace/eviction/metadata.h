/*
 * An object's eviction metadata: Redis's frequency counter, and when the key was last used, in one of three forms.
 *
 *   | counter 8 | 0   | milliseconds 23               |   tells apart the keys of a busy cache
 *   | counter 8 | 1 0 | seconds 22                    |   after an hour without use
 *   | counter 8 | 1 1 | history 3 | group 3 | tick 16 |   under the adaptive policies
 *
 * Every policy reads every form, so a change of policy rewrites nothing. No word is 0, which marks an object that was
 * never stored. Private to keyspace/.
 */
#pragma once

#include "keyspace/state.h"

enum {
    COUNTER_SHIFT = 24,
    COUNTER_NEW = 5,
    COUNTER_MAX = 255,
    FORM_MASK = 3 << 22,
    FORM_SECONDS = 2 << 22,
    FORM_TICKS = 3 << 22,
    MILLISECONDS_MASK = (1 << 23) - 1,
    SECONDS_MASK = (1 << 22) - 1,
    HISTORY_SHIFT = 19,
    GROUP_SHIFT = 16,
    TICKS_MASK = (1 << GROUP_SHIFT) - 1,
    MINUTE_MS = 60 * 1000,
};

/* The word after a use now. The adaptive policy learns nothing from this call. */
uint32_t word_touched(struct keyspace *keyspace, uint32_t word);

static inline uint32_t word_of_ticks(unsigned counter, enum history history, unsigned group, uint64_t tick) {
    return counter << COUNTER_SHIFT | FORM_TICKS | history << HISTORY_SHIFT | group << GROUP_SHIFT |
           ((uint32_t)tick & TICKS_MASK);
}

static inline unsigned word_counter(uint32_t word) {
    return word >> COUNTER_SHIFT;
}

static inline bool word_has_ticks(uint32_t word) {
    return (word & FORM_MASK) == FORM_TICKS;
}

static inline unsigned word_group(uint32_t word) {
    return word_has_ticks(word) ? word >> GROUP_SHIFT & (KEY_GROUPS - 1) : GROUP_GENERAL;
}

/* These two are for a word that has ticks. */
static inline enum history word_history(uint32_t word) {
    return (enum history)(word >> HISTORY_SHIFT & 7);
}

static inline uint32_t word_idle_ticks(const struct keyspace *keyspace, uint32_t word) {
    return ((uint32_t)keyspace->adaptive.tick - word) & TICKS_MASK;
}

static inline int64_t word_idle_ms(const struct keyspace *keyspace, uint32_t word) {
    int64_t now_ms = keyspace->time.elapsed_ms;
    if (!(word & FORM_SECONDS))
        return ((uint32_t)now_ms - word) & MILLISECONDS_MASK;
    if (word_has_ticks(word))
        return adaptive_ticks_to_ms(&keyspace->adaptive, word_idle_ticks(keyspace, word), now_ms);
    return (int64_t)(((uint32_t)(now_ms / 1000) - word) & SECONDS_MASK) * 1000;
}

/* As in Redis, the counter loses one for each period that has begun since the last use. */
static inline unsigned word_frequency(const struct keyspace *keyspace, uint32_t word) {
    unsigned counter = word_counter(word);
    int64_t before_period_ms =
        keyspace->use.period_start_ms - (keyspace->time.elapsed_ms - word_idle_ms(keyspace, word));
    if (LIKELY(before_period_ms <= 0))
        return counter;
    int64_t periods = (before_period_ms - 1) / (keyspace->settings.lfu_decay_minutes * MINUTE_MS) + 1;
    return periods < counter ? counter - (unsigned)periods : 0;
}
