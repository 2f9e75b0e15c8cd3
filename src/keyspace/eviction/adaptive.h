/*
 * The adaptive policies. They evict the keys that promise the fewest hits for their bytes, by a forecast that they
 * learn as they go. Their clock runs on traffic, so a quiet hour changes nothing. Private to keyspace/.
 */
#pragma once

#include "keyspace/eviction/ghost.h"
#include "keyspace/eviction/key_groups.h"
#include "keyspace/keyspace.h"

enum {
    PERIODS_KEPT = 256,
    NEWCOMERS_MAX = 256,
};

/* A key as it was stored, a short while ago. It may have moved or gone since, so its address is only prefetched or
 * compared. */
struct newcomer {
    uint64_t hash;
    const struct object *object;
    int64_t deadline_ms;
    uint32_t db, use, bytes;
};

struct adaptive {
    bool active, forecast_is_current;
    uint64_t tick, first_tick; /* the second is when the policy was chosen */
    /* A new key moves the clock on by its bytes, and a use by a fixed share of the mean key's. */
    size_t progress_bytes, tick_bytes, mean_bytes;
    float capacity_keys;
    int64_t turn_ms;
    int64_t longest_idle_ms; /* among the keys that were last used under another policy */
    int32_t threshold;       /* a sampled key that is worth no more goes */
    uint64_t census_hand;
    struct newcomer *newcomers; /* a ring of NEWCOMERS_MAX */
    uint64_t newcomers_added, newcomers_judged;
    struct ghost ghost;
    struct key_groups groups;
    int64_t period_ends_ms[PERIODS_KEPT];
};

void adaptive_set_active(struct keyspace *keyspace, bool active);
/* Gives back what it holds for keys that have gone. Call now and then. */
void adaptive_trim(struct keyspace *keyspace);

/* The rest is for while it is active. A new key is not yet in the index; its eviction metadata is returned. */
uint32_t adaptive_note_arrival(struct keyspace *keyspace, const struct entry *entry, const struct object *object);
/* Call these two before the object changes. */
void adaptive_note_use(struct keyspace *keyspace, const struct object *object);
void adaptive_note_eviction(struct keyspace *keyspace, const struct object *object);
/* The key has another object, with the same contents. */
void adaptive_note_exchange(struct keyspace *keyspace, const struct object *old, const struct object *object);
enum history adaptive_history_after_use(const struct keyspace *keyspace, uint32_t use);
/* The logarithm of the hits that such a key promises for each byte. Never negative. */
int32_t adaptive_worth(struct keyspace *keyspace, uint32_t use, size_t bytes, int64_t deadline_ms);
/* Fills the empty list of victims. False when there is no key to take. */
bool adaptive_choose_victims(struct keyspace *keyspace);

/* The time since the end of the period that was this many ticks ago: so a key never looks colder than it is. */
static inline int64_t adaptive_ticks_to_ms(const struct adaptive *adaptive, uint32_t ticks, int64_t now_ms) {
    uint64_t period = adaptive->tick / PERIOD_TICKS;
    uint64_t periods_ago = period - (adaptive->tick - MIN(ticks, adaptive->tick)) / PERIOD_TICKS;
    return periods_ago ? now_ms - adaptive->period_ends_ms[(period - MIN(periods_ago, PERIODS_KEPT)) % PERIODS_KEPT]
                       : 0;
}
