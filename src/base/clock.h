/* The machine's clocks. The engine never reads them: it is given the time. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline int64_t clock_wall_us(void) {
    return clock_read_us(CLOCK_REALTIME);
}

static inline int64_t clock_monotonic_us(void) {
    return clock_read_us(CLOCK_MONOTONIC);
}

/* The CPU's counter: a third of the cost of the calls above, at a rate that has to be measured against them. */
static inline uint64_t clock_ticks(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}
