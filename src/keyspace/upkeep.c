/* The engine's background work. Every kind gets a step in each round, so that none waits for another's backlog. */
#include "keyspace/expiry/expiry.h"
#include "keyspace/index/resize.h"
#include "keyspace/reclaim.h"
#include "keyspace/snapshot.h"
#include "keyspace/state.h"
#include "keyspace/tenants/quotas.h"

enum {
    URGENT_LAG_MS = 20,
    URGENT_PENDING_BYTES = 64 * MIB
};

static bool shrink_step(struct keyspace *keyspace) {
    CHAIN_EACH (link, &keyspace->live_tables) {
        if (resize_shrink_step(table_of_link(link)))
            return true;
    }
    return false;
}

bool keyspace_upkeep_step(struct keyspace *keyspace) {
    keyspace_end_entries(keyspace);
    if (keyspace->time.elapsed_ms >= keyspace->next_tick_ms) {
        keyspace->next_tick_ms = keyspace->time.elapsed_ms + TICK_MS;
        memory_tick(keyspace->memory);
        adaptive_trim(keyspace);
        quotas_tick(keyspace);
    }
    /* Removing a key that a snapshot still needs moves it to the snapshot's queue, and frees nothing. */
    bool congested = snapshot_is_congested(keyspace);
    bool catches_up = room_catch_up_with_streams(keyspace);
    bool expired = !catches_up && !(congested && room_is_exceeded(keyspace)) && expiry_step(keyspace);
    bool worked = expired;
    worked |= reclaim_pages_step(keyspace) || (!congested && reclaim_step(keyspace));
    worked |= drops_step(keyspace);
    worked |= quotas_step(keyspace);
    worked |= compression_step(keyspace);
    worked |= catches_up || room_step(keyspace);
    /* A segment that expiry is emptying would be merged many times over. */
    worked |= !expired && shrink_step(keyspace);
    worked |= memory_upkeep_step(keyspace->memory);
    worked |= keyspace->snapshot.running && !keyspace->snapshot.sink && snapshot_step(keyspace);
    worked |= use_sweep_step(keyspace);
    worked |= enforcement_sweep_step(keyspace);
    worked |= enforcement_tell_step(keyspace);
    return worked;
}

bool keyspace_upkeep_is_urgent(const struct keyspace *keyspace) {
    return expiry_lag_ms(keyspace) > URGENT_LAG_MS || keyspace->reclaim.pending_bytes > URGENT_PENDING_BYTES ||
           room_is_exceeded(keyspace);
}

int64_t keyspace_upkeep_delay_ms(const struct keyspace *keyspace) {
    int64_t tick_delay_ms = keyspace->next_tick_ms - keyspace->time.elapsed_ms;
    int64_t delay_ms = expiry_delay_ms(keyspace);
    return MAX(1, MIN(delay_ms, tick_delay_ms));
}
