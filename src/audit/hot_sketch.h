/*
 * The most frequent names of a stream, over its last few periods, in fixed memory.
 *
 * Names share sets by their hash, and compete for a set's ways as in the Space-Saving algorithm: a name that finds no
 * way replaces the weakest and inherits its credit, so that it has time to be seen again. A name with more than about a
 * fiftieth of the stream keeps its way. Counts are never too high, but for the chance in sampling.
 */
#pragma once

#include "audit/report.h"

enum {
    HOT_PERIODS = 6,
    HOT_SETS = 8,
    HOT_WAYS = 8
};

struct hot_sketch {
    uint64_t seed, totals[HOT_PERIODS];
    size_t period;
    struct hot_way {
        uint64_t hash, credit;
    } ways[HOT_SETS][HOT_WAYS];
    struct hot_entry {
        uint32_t db, sightings;
        uint32_t uses[HOT_PERIODS];
        bool is_exact; /* each use of it was seen */
        struct example_key name;
    } entries[HOT_SETS][HOT_WAYS];
};

void hot_sketch_start(struct hot_sketch *sketch, uint64_t seed);
/* One sighting, which stands for `uses`. */
void hot_sketch_add(struct hot_sketch *sketch, uint32_t db, struct slice name, uint64_t uses);
/* Forgets the oldest period. */
void hot_sketch_next_period(struct hot_sketch *sketch);
uint64_t hot_sketch_total(const struct hot_sketch *sketch);
/* Writes the most frequent, in order, and returns how many. Names that chance alone may have put there are left out. */
size_t hot_sketch_list(const struct hot_sketch *sketch, struct hot_name names[AUDIT_HOT_NAMES]);
