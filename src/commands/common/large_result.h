/*
 * A result (result.h) that takes long to compute, and is computed in the background from frozen sources. A reply shows
 * the instant at which the work began. A result is stored only if its sources are still as they were; if not, it is
 * computed once more, while writes to them wait.
 */
#pragma once

#include "commands/common/result.h"

/* The first member of a state that is copied: keep no pointers into itself or the sources in it. */
struct computation {
    /* Adds a few hundred elements' worth to the result, and returns whether there is more. Finds no keys. */
    bool (*step)(struct computation *computation, const struct object *const *sources, struct result *result);
    /* Optional. Frees what the steps have allocated. */
    void (*release)(struct computation *computation, struct keyspace *keyspace);
    bool has_failed; /* set by a step: the command then runs whole, to report why */
    int64_t count;   /* for one that only counts */
};

struct large_task {
    const struct computation *computation;
    size_t size;                         /* of its state */
    const struct object *const *sources; /* just found; any may be NULL */
    size_t source_count;
    size_t elements; /* about how many it reads */
    enum object_type type;
};

enum large_outcome {
    LARGE_DECLINED, /* the caller does it all at once */
    LARGE_STARTED,  /* the request will be run again */
    LARGE_REFUSED,  /* with an error, as the result cannot fit */
    LARGE_DONE
};

/* On DONE, the caller replies from `result` or `count`, and ends with result_discard. */
enum large_outcome large_result_obtain(struct call *call, const struct large_task *task, struct result *result,
                                       int64_t *count);
/* As result_store. Returns false when it declines. */
bool large_result_store(struct call *call, const struct large_task *task, struct slice key, const char *event);
