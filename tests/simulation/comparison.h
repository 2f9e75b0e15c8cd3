/* Compares a keyspace with the model, without touching or expiring anything. */
#pragma once

#include "model.h"

struct comparison {
    struct keyspace *keyspace;
    const struct model *model;
    const char *name; /* of the keyspace, for messages */
    int64_t drift_ms; /* how far its deadlines may be off */
};

/* Due or not. NULL when there is none. */
const struct object *stored_object(struct keyspace *keyspace, const struct model *model, struct place place);

/* These two take constant time: the first compares a key's type, size and deadline, the second the counts of keys. */
void compare_outline(const struct comparison *comparison, struct place place);
void compare_counts(const struct comparison *comparison);
/* Every byte of every key. */
void compare_all(const struct comparison *comparison);
