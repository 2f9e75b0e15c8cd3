/* Ends the process with the seed and the step, whether the simulation objects, a check fails or a sanitizer reports. */
#pragma once

#include <stdint.h>

#include "base/check.h"
#include "base/slice.h"

struct whereabouts {
    uint64_t seed, step;
    const struct slice *argv; /* of the command in hand */
    size_t argc;
};

/* From now on, a failure reports these; NULL for none. SIGPROF counts as one. */
void failure_watch(const struct whereabouts *whereabouts);
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

#define REQUIRE(condition, ...) (LIKELY(condition) ? (void)0 : fail(__VA_ARGS__))
/* For "%.*s". */
#define SHOWN(slice) (int)MIN((slice).length, 40), (slice).data
