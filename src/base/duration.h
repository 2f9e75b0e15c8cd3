/* Lengths of time as people write them: a whole number with ms, s, m, h or d. A bare number is seconds. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum {
    SECOND_MS = 1000,
    MINUTE_MS = 60 * SECOND_MS,
    HOUR_MS = 60 * MINUTE_MS,
    DAY_MS = 24 * HOUR_MS
};

/* A hundred years: sums of a few such, and the time, cannot overflow. */
#define DURATION_MAX_MS (INT64_C(36500) * DAY_MS)

/* False for anything else, and past DURATION_MAX_MS. */
bool duration_parse(struct slice text, int64_t *duration_ms);
/* In the largest unit that loses nothing. */
void duration_format(struct text *to, int64_t duration_ms);
