/* The record of a background job that recurs, as INFO shows it. Start from ATTEMPTS_NONE. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

struct attempts {
    uint64_t started, failures_in_a_row;
    int64_t began_us, ended_us; /* monotonic */
    int64_t last_seconds;
};

#define ATTEMPTS_NONE ((struct attempts){.last_seconds = -1})

static inline void attempts_begin(struct attempts *attempts) {
    attempts->started++;
    attempts->began_us = clock_monotonic_us();
}

static inline int64_t attempts_running_seconds(const struct attempts *attempts) {
    return (clock_monotonic_us() - attempts->began_us) / 1000000;
}

static inline void attempts_end(struct attempts *attempts, bool succeeded) {
    attempts->last_seconds = attempts_running_seconds(attempts);
    attempts->ended_us = clock_monotonic_us();
    attempts->failures_in_a_row = succeeded ? 0 : attempts->failures_in_a_row + 1;
}

/* After a failure the next try waits a second, then twice as long each time, up to `longest_seconds`. */
static inline bool attempts_may_retry(const struct attempts *attempts, int64_t longest_seconds) {
    if (!attempts->failures_in_a_row)
        return true;
    int64_t wait_seconds = INT64_C(1) << MIN(attempts->failures_in_a_row - 1, 30);
    return clock_monotonic_us() - attempts->ended_us >= MIN(wait_seconds, longest_seconds) * 1000000;
}

static inline void attempts_write_status(const struct attempts *attempts, struct text *to) {
    text_printf(to, "%s", attempts->failures_in_a_row ? "err" : "ok");
}
