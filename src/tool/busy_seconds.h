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
struct busy_seconds {
    struct due_second *seconds;
    size_t count, capacity;
};

void busy_seconds_add(struct busy_seconds *busy_seconds, int64_t deadline_ms);
/* Keeps only the bunched seconds, and returns how many keys they hold. Deadlines that were spread over `over_ms` are no
   longer bunched, so a second run leaves them alone. */
uint64_t busy_seconds_select(struct busy_seconds *busy_seconds, int64_t over_ms);
bool busy_seconds_contain(const struct busy_seconds *busy_seconds, int64_t deadline_ms);
void busy_seconds_free(struct busy_seconds *busy_seconds);
