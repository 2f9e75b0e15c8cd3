/*
 * Learns how many hits a key will bring for the time that it is kept, from its history and its age: the time since its
 * last use. Time is in ticks. Start from {.optimism = 1}. Private to keyspace/.
 */
#pragma once

#include <stdint.h>

#include "base/check.h"

enum {
    TURN_TICKS = 256, /* about as long as it takes to fill the cache once */
    PERIOD_TICKS = 16,
    AGE_BINS = 48, /* four to each doubling, up to 64 turns */
};

/* Uses that come close together are one burst, and say little about whether there will be another. */
enum history {
    HISTORY_NEW,
    HISTORY_ONE_BURST,
    HISTORY_RETURNED, /* was evicted unused, and is back */
    HISTORY_TWO_BURSTS,
    HISTORY_THREE_BURSTS,
    HISTORY_MORE_BURSTS,
    HISTORY_SLOW_BURSTS,     /* as many, but the last came after a long pause */
    HISTORY_RETURNED_REUSED, /* was evicted in spite of its hits, and is back */
    HISTORY_COUNT,
};

struct forecast {
    struct forecast_row {
        /* Hits, and the ticks that keys spent waiting for one: in this period, and fading in all before it. */
        uint32_t new_hits[AGE_BINS];
        float new_waiting[AGE_BINS];
        float hits[AGE_BINS], waiting[AGE_BINS];
        float recent_hits, recent_expected_hits;
        float density[AGE_BINS]; /* hits a turn, if the key is kept for as long as is best */
    } rows[HISTORY_COUNT];
    /* Keys that were evicted, those of them that were unused, and those of these that came back: in this period, and
       fading in the last turn or so. */
    struct regrets {
        float evicted, unused, returned;
    } new_regrets, regrets;
    float optimism; /* scales what is assumed of new keys where evidence is lacking */
};

/* Ends a period. */
void forecast_learn(struct forecast *forecast);
/* Call when the cache has become full. While it filled, even the hottest keys were new once: new keys will never again
   be hit as often. */
void forecast_discount_filling(struct forecast *forecast);
/* Brings `density` up to date. `keys` is how many the cache can hold, and `ghosts` how many evicted ones it knows. */
void forecast_predict(struct forecast *forecast, float keys, float ghosts);

static inline unsigned forecast_bin(uint32_t age_ticks) {
    unsigned doublings = 29 - (unsigned)__builtin_clz(age_ticks + 4);
    return MIN(4 * doublings + ((age_ticks + 4) >> doublings & 3), AGE_BINS - 1U);
}
