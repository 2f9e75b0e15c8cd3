/* The deadlines of a hash's fields. A hash without any may be asked too, and so may a set or a sorted set, whose due
   members count as live until all are due. */
#pragma once

#include "types/collection.h"

/* The earliest deadline of a field, exactly, or NO_DEADLINE. */
int64_t hash_earliest_deadline(const struct object *object);
/* The fields that are not due at `now_ms`. At most logarithmic for a large hash. */
size_t hash_live_count(const struct object *object, int64_t now_ms);
/* Removes up to `limit` due fields, showing each to the visitor first, and returns how many. */
size_t hash_expire_fields(struct memory *memory, struct object **object, int64_t now_ms, size_t limit,
                          element_visitor *visit, void *context);
