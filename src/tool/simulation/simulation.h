/* Runs the server's engine over a trace, once for each policy and limit, all in one pass. */
#pragma once

#include "keyspace/settings.h"
#include "tool/trace/trace.h"

enum {
    SIMULATION_RUNS_MAX = 96 /* each engine reserves a terabyte of addresses */
};

struct simulation_plan {
    enum eviction_policy policies[POLICY_COUNT];
    int64_t limits_bytes[SIMULATION_RUNS_MAX]; /* rising */
    size_t policy_count, limit_count;
    int64_t value_bytes; /* where the trace gives no size */
    int64_t rate;        /* requests a second, where it gives no time */
    int64_t sampling;    /* one key in this many is simulated, in that share of each limit */
};

/* Counts are scaled up from the sample. */
struct outcome {
    enum eviction_policy policy;
    int64_t limit_bytes;
    uint64_t reads, misses, evicted_keys, expired_keys, refused_writes;
    uint64_t keys; /* at the end */
};

struct simulation;

/* NULL, with errno, when the kernel refuses memory. The plan must outlive it. */
struct simulation *simulation_create(const struct simulation_plan *plan);
void simulation_destroy(struct simulation *simulation);
/* A trace_visitor. */
void simulation_visit(void *context, const struct trace_request *request);
struct outcome simulation_outcome(const struct simulation *simulation, size_t policy_index, size_t limit_index);

static inline double outcome_miss_ratio(const struct outcome *outcome) {
    return outcome->reads ? (double)outcome->misses / (double)outcome->reads : 0;
}
