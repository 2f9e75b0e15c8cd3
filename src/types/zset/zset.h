/*
 * Sorted sets: members in order of score, then of their bytes. Finding a member takes constant time; a change, a rank
 * or a bound logarithmic time. Scores are never NaN, and a member must not point into the set that it is given to.
 *
 * To build one member by member, or to walk a frozen one in steps, use `zset_type` (collection.h).
 */
#pragma once

#include "types/collection.h"
#include "types/zset/run.h"

enum zset_direction {
    ZSET_ASCENDING,
    ZSET_DESCENDING
};

/* Where a member is, or that it is absent. It lasts until the set changes. */
struct zset_place {
    struct slice member;
    bool found;
    double score;
    /* The rest is the set's own. */
    uint32_t hash, leaf, index;
};

/* A rank and a direction. It lasts until the set changes. */
struct zset_reader {
    const struct object *object;
    struct zset_run run;
    size_t first, rank; /* of the run's first member, and of the next to be read */
    enum zset_direction direction;
};

size_t zset_count(const struct object *object);
/* Fills `place` either way. */
bool zset_find(const struct object *object, struct slice member, struct zset_place *place);
/* From the lowest, of a member that was found. */
size_t zset_rank(const struct object *object, const struct zset_place *place);
/* How many members come before a bound. One that ignores scores has a meaning only while they are all equal. */
size_t zset_count_before(const struct object *object, const struct zset_bound *bound);

/* Starts at `rank`, counted from the lowest whatever the direction. */
void zset_read_from(struct zset_reader *reader, const struct object *object, size_t rank,
                    enum zset_direction direction);
/* The next member, which must exist. The slice lasts until the set changes. */
struct slice zset_next(struct zset_reader *reader, double *score);
/* Visits about `limit` members with SCAN's guarantees, whatever changes between calls. Starts and ends at cursor 0. */
uint64_t zset_scan(const struct object *object, uint64_t cursor, size_t limit, element_visitor *visit, void *context);

/* Adds the member, or changes its score. */
void zset_put(struct memory *memory, struct object **object, const struct zset_place *place, double score);
/* Of a member that was found. */
void zset_remove(struct memory *memory, struct object **object, const struct zset_place *place);
/* The ranks must exist. */
void zset_remove_range(struct memory *memory, struct object **object, size_t first, size_t count);
