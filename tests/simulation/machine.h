/*
 * The machine that the simulated servers see: clocks that move only when told, seeded entropy, no threads, and a disk
 * that can fail. The linker sends the system's calls here, so there is one machine for the process.
 */
#pragma once

#include "base/random.h"

enum disk_health {
    DISK_HEALTHY,
    DISK_FULL,      /* a write is cut short, or fails */
    DISK_SYNC_FAILS /* writes seem to succeed */
};

struct machine {
    int64_t wall_ms, monotonic_ms;
    struct random entropy;
    enum disk_health disk;
    uint64_t disk_failures;
};

/* The same machine each time, as new. */
struct machine *machine_boot(uint64_t seed);
/* Seconds on the real monotonic clock. */
double machine_real_seconds(void);
