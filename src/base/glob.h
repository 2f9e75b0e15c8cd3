/* Redis's patterns: * ? [a-z] [^a] and \ to escape. Time is at most the product of the two lengths; no recursion. */
#pragma once

#include "base/slice.h"

enum {
    GLOB_STARS_MAX = 1000 /* as in Redis, a pattern with more runs of stars matches nothing */
};

bool glob_match(struct slice pattern, struct slice subject, bool ignore_case);
