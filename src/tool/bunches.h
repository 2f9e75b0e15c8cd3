/* Which seconds hold so many deadlines that spreading them over a given time would help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct due_second {
    int64_t unix_s;
    uint64_t keys;
};

/* Start from {0}. Memory grows with the number of different seconds. */
struct bunches {
    struct due_second *seconds;
    size_t count, capacity;
};

void bunches_add(struct bunches *bunches, int64_t deadline_ms);
/* Keeps only the bunched seconds, and returns how many keys they hold. Deadlines that were spread over `over_ms` are no
   longer bunched, so a second run leaves them alone. */
uint64_t bunches_select(struct bunches *bunches, int64_t over_ms);
bool bunches_contain(const struct bunches *bunches, int64_t deadline_ms);
void bunches_free(struct bunches *bunches);
