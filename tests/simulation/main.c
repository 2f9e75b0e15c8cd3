/* Runs the simulation for one seed after another. See docs/contributing.md. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "executions.h"
#include "expiry_streams.h"
#include "simulation.h"
#include "stampede.h"

enum {
    STEPS_PER_SEED = 200000,
    SHORT_RUNS_PER_SEED = 4,
    /* A run of several seeds goes on until every kind of event has happened, but gives up after this many. */
    COVERING_SEEDS_MAX = 60
};

static const char usage[] = "Usage: ebb-simulation [--seed FIRST] [--steps N | --seconds N]\n"
                            "Runs one seed, or one after another until that many steps or seconds have passed.\n";

static const char *const tally_names[TALLY_COUNT] = {
    [TALLY_COMMANDS] = "commands",
    [TALLY_TRANSACTIONS] = "transactions",
    [TALLY_REFUSED_FOR_MEMORY] = "writes refused for memory",
    [TALLY_REFUSED_FOR_DISK] = "writes refused for the disk",
    [TALLY_POSTPONED] = "writes postponed",
    [TALLY_EXPIRED_KEYS] = "keys expired",
    [TALLY_EXPIRED_FIELDS] = "fields expired",
    [TALLY_EXPIRED_MEMBERS] = "members expired",
    [TALLY_EVICTED_KEYS] = "keys evicted",
    [TALLY_RULED_DEADLINES] = "deadlines set by rules",
    [TALLY_MOVED_BLOCKS] = "blocks moved by compaction",
    [TALLY_CLOCK_STEPS] = "steps of the clock",
    [TALLY_AUDITS] = "audits of the primary",
    [TALLY_IMAGES] = "images compared with their cut",
    [TALLY_BROKEN_IMAGES] = "images broken off",
    [TALLY_REPLICA_AUDITS] = "audits of the replica",
    [TALLY_SAVES] = "saved snapshots compared with their cut",
    [TALLY_DISK_FAILURES] = "failed writes and syncs",
    [TALLY_RESTARTS] = "restarts from the log",
    [TALLY_SCRIPTS] = "scripts",
    [TALLY_PAUSED_TRANSACTIONS] = "transactions that began a pause",
    [TALLY_TRANSACTIONS_AT_LIMIT] = "transactions that pressed the limit",
    [TALLY_REPLICA_WRITES] = "writes on a replica",
    [TALLY_STOPS_IN_SCRIPT] = "stops in mid-script",
    [TALLY_SLIDING_HITS] = "uses that kept a sliding key",
    [TALLY_SLIDING_LAPSES] = "sliding keys that lapsed",
    [TALLY_FLIGHTS] = "misses let through by single-flight",
    [TALLY_FLIGHT_WAITS] = "reads that waited for a flight",
    [TALLY_REFRESHES] = "readers told to refresh ahead",
    [TALLY_REPORTED_EXPIRIES] = "entries read from an expiry stream",
    [TALLY_REPORTING_FAILOVERS] = "failovers of an expiry stream",
    [TALLY_REPORTING_RESTARTS] = "restarts of an expiry stream from a snapshot",
    [TALLY_LARGE_VALUES + TYPE_STRING] = "large strings audited",
    [TALLY_LARGE_VALUES + TYPE_LIST] = "paged lists audited",
    [TALLY_LARGE_VALUES + TYPE_SET] = "paged sets audited",
    [TALLY_LARGE_VALUES + TYPE_ZSET] = "paged sorted sets audited",
    [TALLY_LARGE_VALUES + TYPE_HASH] = "paged hashes audited",
    [TALLY_LARGE_VALUES + TYPE_STREAM] = "streams audited",
};

struct plan {
    uint64_t seed, steps, seconds;
};

static bool parse_flags(char **flags, struct plan *plan) {
    for (; *flags; flags += 2) {
        uint64_t *number = !strcmp(*flags, "--seed")      ? &plan->seed
                           : !strcmp(*flags, "--steps")   ? &plan->steps
                           : !strcmp(*flags, "--seconds") ? &plan->seconds
                                                          : NULL;
        if (!number || !flags[1] || !number_parse_unsigned(slice_of(flags[1]), number))
            return false;
    }
    return true;
}

static bool covers_all(const uint64_t *tallies) {
    for (size_t i = 0; i < TALLY_COUNT; i++) {
        if (!tallies[i])
            return false;
    }
    return true;
}

static void run_seed(const struct words *words, uint64_t seed, uint64_t *tallies) {
    for (uint64_t i = 0; i < SHORT_RUNS_PER_SEED; i++)
        executions_run(seed, i, tallies);
    stampede_run(seed, tallies);
    expiry_streams_run(seed, tallies);
    simulation_run(words, seed, STEPS_PER_SEED, tallies);
}

int main(int argc, char **argv) {
    struct plan plan = {.seed = 1};
    if (argc < 1 || !parse_flags(argv + 1, &plan)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    /* A failure leaves the files to be looked at. */
    char directory[] = P_tmpdir "/ebb-simulation-XXXXXX";
    CHECK(mkdtemp(directory) && chdir(directory) == 0);
    struct words *words = words_create();
    uint64_t tallies[TALLY_COUNT] = {0}, seeds = 0;
    bool must_cover = plan.steps || plan.seconds;
    double end_seconds = machine_real_seconds() + (double)plan.seconds;
    do
        run_seed(words, plan.seed + seeds++, tallies);
    while (seeds * STEPS_PER_SEED < plan.steps || machine_real_seconds() < end_seconds ||
           (must_cover && !covers_all(tallies) && seeds < COVERING_SEEDS_MAX));
    words_destroy(words);
    CHECK(rmdir(directory) == 0);
    printf("Seeds %" PRIu64 " to %" PRIu64 " passed, in %" PRIu64 " steps:\n", plan.seed, plan.seed + seeds - 1,
           seeds * STEPS_PER_SEED);
    for (size_t i = 0; i < TALLY_COUNT; i++)
        printf("%12" PRIu64 " %s\n", tallies[i], tally_names[i]);
    if (!must_cover || covers_all(tallies))
        return 0;
    (void)fputs("A kind of event never happened\n", stderr);
    return 1;
}
