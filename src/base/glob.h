/* Redis's patterns: * ? [a-z] [^a] and \ to escape. Time is at most the product of the two lengths; no recursion. */
#pragma once

#include "base/slice.h"

enum {
    GLOB_STARS_MAX = 1000, /* as in Redis, a pattern with more runs of stars matches nothing */
    GLOB_MAX_BYTES = 16384,
    GLOB_STRETCH_MAX_BYTES = 1024 /* from a star to the next: this much may be compared for each byte of a subject */
};

bool glob_match(struct slice pattern, struct slice subject, bool ignore_case);
/* What comes before its first special character. */
struct slice glob_literal_prefix(struct slice pattern);
/* If so, it matches whatever starts with a subject that it matches. */
bool glob_ends_with_star(struct slice pattern);
/* Whether as much of the pattern as a match can reach keeps the two limits on length. */
bool glob_is_within_limits(struct slice pattern);
