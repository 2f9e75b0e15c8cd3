/* SORT of a large collection by its own elements, in the background. */
#pragma once

#include "runtime/call.h"

struct plain_sort {
    const struct slice *destination; /* or NULL */
    int64_t offset, limit;
    bool descending, alpha;
};

/* For the request's key. Returns false, having done nothing, when the caller is to sort it at once. */
bool large_sort_run(struct call *call, const struct plain_sort *sort);
