/* One run from one seed: a primary, its followers and the model, and what their parts ask of each other. */
#pragma once

#include "failure.h"
#include "machine.h"
#include "node.h"
#include "order.h"

/* How often each thing happened, so that a run shows what it covered. */
enum tally {
    TALLY_COMMANDS,
    TALLY_TRANSACTIONS,
    TALLY_REFUSED_FOR_MEMORY,
    TALLY_REFUSED_FOR_DISK,
    TALLY_POSTPONED,
    TALLY_EXPIRED_KEYS,
    TALLY_EXPIRED_FIELDS,
    TALLY_EXPIRED_MEMBERS,
    TALLY_EVICTED_KEYS,
    TALLY_RULED_DEADLINES,
    TALLY_MOVED_BLOCKS,
    TALLY_CLOCK_STEPS,
    TALLY_AUDITS,
    TALLY_IMAGES,
    TALLY_BROKEN_IMAGES,
    TALLY_REPLICA_AUDITS,
    TALLY_SAVES,
    TALLY_DISK_FAILURES,
    TALLY_RESTARTS,
    TALLY_SCRIPTS,
    TALLY_PAUSED_TRANSACTIONS,
    TALLY_TRANSACTIONS_AT_LIMIT,
    TALLY_REPLICA_WRITES,
    TALLY_STOPS_IN_SCRIPT,
    TALLY_SLIDING_HITS,
    TALLY_SLIDING_LAPSES,
    TALLY_FLIGHTS,
    TALLY_FLIGHT_WAITS,
    TALLY_REFRESHES,
    TALLY_REPORTED_EXPIRIES,
    TALLY_REPORTING_FAILOVERS,
    TALLY_REPORTING_RESTARTS,
    TALLY_LARGE_VALUES, /* seen by audits, one for each type */
    TALLY_COUNT = TALLY_LARGE_VALUES + TYPE_COUNT
};

struct simulation {
    struct whereabouts whereabouts;
    struct random random;
    struct machine *machine;
    uint64_t *tallies;
    struct model *model;
    struct node primary;
    struct traffic *traffic;
    const struct order *order; /* the one that is running, or NULL */
    struct losses *losses;
    struct replica *replica;
    struct archive *archive; /* NULL in a run without a disk */

    /* The model's time is the wall clock's plus these two. */
    int64_t kept_skew_ms, held_back_ms;
    /* Steps that were held back, in all. Followers get Unix times, so their deadlines may be off by this much. */
    int64_t drift_ms;
    size_t ceiling_bytes; /* the limit; more after that is lowered or a transaction passes it, until it is met */
    size_t needed_bytes;  /* at most, by the command in hand */
};

/* Runs in the present directory, which it leaves empty. Adds to `tallies`. */
void simulation_run(const struct words *words, uint64_t seed, uint64_t steps, uint64_t *tallies);

static inline uint64_t simulation_below(struct simulation *simulation, uint64_t bound) {
    return random_below(&simulation->random, bound);
}

static inline bool simulation_one_in(struct simulation *simulation, uint64_t odds) {
    return random_below(&simulation->random, odds) == 0;
}
