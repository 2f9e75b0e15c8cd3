/* Hashes: dictionaries (dictionary.h) whose fields have values, and may have deadlines (hash_expiry.h). */
#pragma once

#include "types/dictionary/dictionary.h"
#include "types/dictionary/hash_expiry.h"

/* Finds a field that is not due. `hash` may be NULL. */
bool hash_find_live(const struct object *hash, struct slice field, int64_t due_before_ms, struct element *element);
