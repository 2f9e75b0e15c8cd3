/* Sets: dictionaries (dictionary.h) of members alone. */
#pragma once

#include "types/dictionary/dictionary.h"

bool set_contains(const struct object *set, struct slice member);
/* False when it was there already. `member` must not point into the same set. */
bool set_add(struct memory *memory, struct object **set, struct slice member);
