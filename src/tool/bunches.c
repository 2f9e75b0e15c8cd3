#include "tool/bunches.h"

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

static void sort_and_merge(struct bunches *bunches) {
    if (!bunches->count)
        return;
    struct due_second *seconds = bunches->seconds, *last = seconds;
    qsort(seconds, bunches->count, sizeof *seconds, earlier_first);
    for (size_t i = 1; i < bunches->count; i++) {
        if (seconds[i].unix_s == last->unix_s)
            last->keys += seconds[i].keys;
        else
            *++last = seconds[i];
    }
    bunches->count = (size_t)(last + 1 - seconds);
}

void bunches_add(struct bunches *bunches, int64_t deadline_ms) {
    if (bunches->count == bunches->capacity) {
        sort_and_merge(bunches);
        bunches->capacity = MAX(2 * bunches->count, MAX(bunches->capacity, FIRST_CAPACITY));
        struct due_second *grown = reallocarray(bunches->seconds, bunches->capacity, sizeof *grown);
        CHECK(grown);
        bunches->seconds = grown;
    }
    bunches->seconds[bunches->count++] = (struct due_second){deadline_ms / SECOND_MS, 1};
}

/* More than twice what the keys nearby would come to when spread, and more than chance explains. */
static bool is_bunched(uint64_t keys, uint64_t nearby_keys, int64_t over_s) {
    double even = (double)nearby_keys * fmin(2.0 / (double)over_s, 0.45);
    return (double)keys > even + 3 * sqrt(even) + 1;
}

uint64_t bunches_select(struct bunches *bunches, int64_t over_ms) {
    sort_and_merge(bunches);
    const struct due_second *seconds = bunches->seconds;
    struct bunches kept = {calloc(bunches->count + 1, sizeof *seconds), .capacity = bunches->count + 1};
    CHECK(kept.seconds);
    int64_t over_s = MAX(over_ms / SECOND_MS, 1);
    uint64_t nearby_keys = 0, kept_keys = 0;
    for (size_t i = 0, first = 0, end = 0; i < bunches->count; i++) {
        for (; end < bunches->count && seconds[end].unix_s <= seconds[i].unix_s + over_s; end++)
            nearby_keys += seconds[end].keys;
        for (; seconds[first].unix_s < seconds[i].unix_s - over_s; first++)
            nearby_keys -= seconds[first].keys;
        if (is_bunched(seconds[i].keys, nearby_keys, over_s)) {
            kept.seconds[kept.count++] = seconds[i];
            kept_keys += seconds[i].keys;
        }
    }
    bunches_free(bunches);
    *bunches = kept;
    return kept_keys;
}

bool bunches_contain(const struct bunches *bunches, int64_t deadline_ms) {
    return bunches->count && bsearch(&(struct due_second){.unix_s = deadline_ms / SECOND_MS}, bunches->seconds,
                                     bunches->count, sizeof *bunches->seconds, earlier_first);
}

void bunches_free(struct bunches *bunches) {
    free(bunches->seconds);
    *bunches = (struct bunches){0};
}
