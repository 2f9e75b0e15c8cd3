/*
 * Finds the seconds in which many keys fall due, however far ahead, in fixed memory.
 *
 * Seconds share sets, by their remainder. Within a set a few compete for its ways, as in Misra and Gries's count of
 * frequent items, so a second with more than about 1/2500 of all deadlines is sure to be among them. Each set also has
 * an exact total, and as neighbouring seconds are in neighbouring sets, these show whether a second stands out.
 */
#pragma once

#include "audit/prefixes.h"

enum {
    BATCH_SETS = 509,
    BATCH_WAYS = 4,
    BATCH_KEYS_MIN = 1000
};

/* A majority vote on a prefix's hash. */
struct prefix_vote {
    uint32_t hash, lead;
};

struct busy_second {
    int64_t unix_s;
    uint32_t lead, keys;
    struct prefix_vote whole, first_part;
};

/* Start from zeros. */
struct batch_finder {
    uint64_t set_keys[BATCH_SETS];
    struct busy_second seconds[BATCH_SETS][BATCH_WAYS];
};

void batches_add(struct batch_finder *finder, int64_t unix_s, struct slice prefix);
/* Writes the largest, in order of time, and returns how many. `tally` has had the same keys, and names the prefixes. */
size_t batches_list(const struct batch_finder *finder, const struct prefix_tally *tally,
                    struct expiry_batch batches[AUDIT_BATCHES]);
