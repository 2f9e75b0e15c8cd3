/* How long a command has taken: counts of ticks, in buckets that are each a sixteenth wider than their start. */
#pragma once

#include <stdint.h>

#include "base/check.h"

enum {
    LATENCY_FINE_BITS = 4,
    LATENCY_BUCKETS = (64 - LATENCY_FINE_BITS + 1) << LATENCY_FINE_BITS,
};

struct latencies {
    uint64_t counts[LATENCY_BUCKETS];
};

static inline unsigned latencies_bucket_of(uint64_t ticks) {
    unsigned shift = 63 - LATENCY_FINE_BITS - (unsigned)__builtin_clzll(ticks | 1U << LATENCY_FINE_BITS);
    return (shift << LATENCY_FINE_BITS) + (unsigned)(ticks >> shift);
}

/* The least ticks that are past the bucket. */
static inline double latencies_bucket_end(unsigned bucket) {
    unsigned shift = MAX(bucket >> LATENCY_FINE_BITS, 1U) - 1;
    return (double)(bucket - (shift << LATENCY_FINE_BITS) + 1) * (double)((uint64_t)1 << shift);
}
