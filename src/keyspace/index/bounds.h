/*
 * Finding due keys without an entry for each. A bucket's bound is at most the next deadline of any of its objects, a
 * segment's is at most its buckets', and the table's heap orders the segments. So a deadline that is put off or dropped
 * costs nothing until the old bound falls due, when the bucket is looked at and its bound repaired.
 */
#pragma once

#include "keyspace/index/table.h"

/* The segment must have bounds. */
void bounds_lower(struct table *table, struct position position, int64_t deadline_ms);
/* For an object whose next deadline, which was `old_ms`, is now later or gone. */
void bounds_relax(struct table *table, struct position position, int64_t old_ms);
/* Makes a bucket's bound exact. Its segment's stays as it is. */
void bounds_repair_bucket(const struct table *table, struct segment *segment, unsigned bucket);
/* Makes a segment's bound the least of its buckets'. */
void bounds_repair_segment(struct table *table, struct segment *segment);
/* The slots whose objects may have a deadline of any kind. */
unsigned bounds_timed_slots(const struct segment *segment, unsigned bucket);

/* The segment at a place of the heap, from 1 to its count. The first has the least bound. */
static inline struct segment *bounds_segment(const struct table *table, uint32_t heap_place) {
    return CONTAINER_OF(table->heap.items[heap_place].member, struct segment, heap_place);
}
