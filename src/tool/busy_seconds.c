#include "tool/busy_seconds.h"

#include <math.h>
#include <stdlib.h>

#include "base/duration.h"

enum {
    FIRST_CAPACITY = 1024
};

static int earlier_first(const void *a, const void *b) {
    int64_t a_s = ((const struct due_second *)a)->unix_s, b_s = ((const struct due_second *)b)->unix_s;
    return (a_s > b_s) - (a_s < b_s);
}

static void sort_and_merge(struct busy_seconds *busy_seconds) {
    if (!busy_seconds->count)
        return;
    struct due_second *seconds = busy_seconds->seconds, *last = seconds;
    qsort(seconds, busy_seconds->count, sizeof *seconds, earlier_first);
    for (size_t i = 1; i < busy_seconds->count; i++) {
        if (seconds[i].unix_s == last->unix_s)
            last->keys += seconds[i].keys;
        else
            *++last = seconds[i];
    }
    busy_seconds->count = (size_t)(last + 1 - seconds);
}

void busy_seconds_add(struct busy_seconds *busy_seconds, int64_t deadline_ms) {
    if (busy_seconds->count == busy_seconds->capacity) {
        sort_and_merge(busy_seconds);
        busy_seconds->capacity = MAX(2 * busy_seconds->count, MAX(busy_seconds->capacity, FIRST_CAPACITY));
        struct due_second *grown = reallocarray(busy_seconds->seconds, busy_seconds->capacity, sizeof *grown);
        CHECK(grown);
        busy_seconds->seconds = grown;
    }
    busy_seconds->seconds[busy_seconds->count++] = (struct due_second){deadline_ms / SECOND_MS, 1};
}

/* More than twice what the keys nearby would come to when spread, and more than chance explains. */
static bool is_busy(uint64_t keys, uint64_t nearby_keys, int64_t over_s) {
    double even = (double)nearby_keys * fmin(2.0 / (double)over_s, 0.45);
    return (double)keys > even + 3 * sqrt(even) + 1;
}

uint64_t busy_seconds_select(struct busy_seconds *busy_seconds, int64_t over_ms) {
    sort_and_merge(busy_seconds);
    const struct due_second *seconds = busy_seconds->seconds;
    struct busy_seconds kept = {calloc(busy_seconds->count + 1, sizeof *seconds), .capacity = busy_seconds->count + 1};
    CHECK(kept.seconds);
    int64_t over_s = MAX(over_ms / SECOND_MS, 1);
    uint64_t nearby_keys = 0, kept_keys = 0;
    for (size_t i = 0, first = 0, end = 0; i < busy_seconds->count; i++) {
        for (; end < busy_seconds->count && seconds[end].unix_s <= seconds[i].unix_s + over_s; end++)
            nearby_keys += seconds[end].keys;
        for (; seconds[first].unix_s < seconds[i].unix_s - over_s; first++)
            nearby_keys -= seconds[first].keys;
        if (is_busy(seconds[i].keys, nearby_keys, over_s)) {
            kept.seconds[kept.count++] = seconds[i];
            kept_keys += seconds[i].keys;
        }
    }
    busy_seconds_free(busy_seconds);
    *busy_seconds = kept;
    return kept_keys;
}

bool busy_seconds_contain(const struct busy_seconds *busy_seconds, int64_t deadline_ms) {
    return busy_seconds->count &&
           bsearch(&(struct due_second){.unix_s = deadline_ms / SECOND_MS}, busy_seconds->seconds, busy_seconds->count,
                   sizeof *busy_seconds->seconds, earlier_first);
}

void busy_seconds_free(struct busy_seconds *busy_seconds) {
    free(busy_seconds->seconds);
    *busy_seconds = (struct busy_seconds){0};
}
