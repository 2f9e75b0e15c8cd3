/* A fast seeded generator, for sampling and jitter. Not for secrets. */
#pragma once

#include <stdint.h>

struct random {
    uint64_t state;
};

/* From the kernel's generator. */
uint64_t random_seed(void);

static inline uint64_t random_next(struct random *random) {
    uint64_t counter = random->state += 0x9e3779b97f4a7c15U;
    __uint128_t product = (__uint128_t)counter * (counter ^ 0xd1b54a32d192ed03U);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* From 0 to `bound` - 1. */
static inline uint64_t random_below(struct random *random, uint64_t bound) {
    return (uint64_t)(((__uint128_t)random_next(random) * bound) >> 64);
}
