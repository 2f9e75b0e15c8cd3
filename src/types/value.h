/* Operations on an object of any type, with all that it owns. */
#pragma once

#include "types/object.h"

/* As TYPE answers. */
const char *value_type_name(enum object_type type);
/* As OBJECT ENCODING answers. */
const char *value_encoding(const struct object *object);
size_t value_bytes(const struct memory *memory, const struct object *object);
/* What would be freed if this frozen view were: the parts of its value that have since been changed or deleted. */
size_t value_unshared_bytes(const struct object *view);
/* NULL unless the value lies in pages. */
struct pages *value_pages(const struct object *object);
/* True for a collection without elements, which cannot be stored. */
bool value_is_empty(const struct object *object);
/* The object's own deadline or that of a field, whichever comes first. */
int64_t value_next_deadline(const struct object *object);

/* An independent copy under another key, with the same deadline. */
struct object *value_copy(struct memory *memory, const struct object *object, struct slice key);
/* The same for a value in pages, of which `copy` is a copy already. */
struct object *value_copy_with(struct memory *memory, const struct object *object, struct slice key,
                               struct pages *copy);
/* Gives an object that is outside the keyspace another key. Takes no longer for a large value. */
struct object *value_rename(struct memory *memory, struct object *object, struct slice key);
/* A read-only view of this instant that never moves and shares a large value's memory. Give it up with
   keyspace_discard. */
struct object *value_freeze(struct memory *memory, const struct object *object);
/* Frees the object, but for a large collection's pages: those it returns, for the caller to free in steps. */
struct pages *value_release(struct memory *memory, struct object *object);
