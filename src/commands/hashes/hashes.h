/* What the commands of hashes share with those of their fields' deadlines. */
#pragma once

#include "runtime/call.h"
#include "types/dictionary/hash.h"

/* Fields among the arguments: every one, or with a `step` of 2 every other. */
struct field_list {
    const struct slice *names;
    size_t count, step;
};

/* call_write on the first argument. None of `fields` is left due, so the command may treat them as a replica will. */
bool hashes_write(struct call *call, struct field_list fields, struct entry *entry);
/* `hash` may be NULL, and a due field is absent. */
bool hashes_find(const struct call *call, const struct object *hash, struct slice field, struct element *element);
