/*
 * The deadlines of a large set's or sorted set's members, in the collection's own pages: 14 bytes each.
 *
 *   | the member's 64-bit hash, under the collection's secret seed | deadline 6 |
 *
 * Timers lie in buckets by linear hashing, and a tournament tree holds each bucket's earliest deadline. The collection
 * itself knows nothing of them, so one without any pays nothing.
 */
#pragma once

#include "types/object.h"
#include "types/pages.h"

/* In the last bytes of the root; zeroed while there are no timers. */
struct member_timers {
    uint64_t count;
    int64_t latest_ms; /* no deadline is later */
    uint32_t directory, bucket_count;
};

enum {
    MEMBER_TIMERS_AT = PAGES_ROOT_BYTES - sizeof(struct member_timers)
};

/* Deadlines are brought between 0 and this, in the year 10889. */
#define MEMBER_DEADLINE_MAX_MS ((INT64_C(1) << 48) - 1)

static inline struct member_timers *member_timers_of(const struct pages *pages) {
    return (void *)(pages->root + MEMBER_TIMERS_AT);
}

/* NO_DEADLINE stands for no timer, in all of these. */
int64_t member_timers_get(const struct pages *pages, uint64_t hash);
void member_timers_set(struct pages *pages, uint64_t hash, int64_t deadline_ms);
int64_t member_timers_earliest(const struct pages *pages);
/* The hash of a member with that deadline. There must be a timer. */
uint64_t member_timers_earliest_hash(const struct pages *pages);
/* How many are before `time_ms`. It stops counting once it has passed `limit`. */
size_t member_timers_count_before(const struct pages *pages, int64_t time_ms, size_t limit);
