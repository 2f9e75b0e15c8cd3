/* Sets. dictionary.h has their removal and sampling, and `set_type` their walk. */
#pragma once

#include "types/collection.h"

bool set_contains(const struct object *set, struct slice member);
/* False when it was there already. `member` must not point into the same set. */
bool set_add(struct memory *memory, struct object **set, struct slice member);
