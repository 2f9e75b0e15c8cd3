/* Runs of consecutive elements, of a list or a sorted set. */
#pragma once

#include <stdint.h>

#include "base/check.h"

struct ranks {
    size_t first, count;
};

/* What "start stop" select of `length` elements: both are included, and a negative one counts from the end. */
static inline struct ranks ranks_between(int64_t start, int64_t stop, size_t length) {
    start = start < 0 ? MAX(start + (int64_t)length, 0) : start;
    stop = stop < 0 ? stop + (int64_t)length : MIN(stop, (int64_t)length - 1);
    return start > stop ? (struct ranks){0} : (struct ranks){(size_t)start, (size_t)(stop - start + 1)};
}

/* What "LIMIT offset count" leaves of `length` elements. A negative count is no limit. */
static inline struct ranks ranks_limited(size_t offset, int64_t count, size_t length) {
    size_t first = MIN(offset, length);
    return (struct ranks){first, MIN((size_t)count, length - first)};
}
