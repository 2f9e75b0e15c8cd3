/*
 * What hashes and sets share: elements found by their member. A set is a dictionary without values or deadlines.
 *
 * It starts in its object, as a dictionary_pack or an integer_pack, and moves for good to a dictionary_table when it
 * outgrows that. Unless a call says otherwise, a hash's due fields are elements like any other.
 */
#pragma once

#include "base/number.h"
#include "types/collection.h"

/* Both as in `struct collection_type`. An element that stays throughout a walk is visited, whatever else changes. */
size_t dictionary_count(const struct object *object);
uint64_t dictionary_walk(const struct object *object, uint64_t cursor, size_t limit, element_visitor *visit,
                         void *context);
/* The element's slices last until the dictionary changes. */
bool dictionary_find(const struct object *object, struct slice member, struct element *element);

/* Returns whether the member is new; if it is not, `replaces` says whether it takes the value and the deadline. The
   element must not point into the same dictionary. */
bool dictionary_put(struct memory *memory, struct object **object, const struct element *element, bool replaces);
/* As in `struct collection_type`. */
bool dictionary_add_all(struct memory *memory, struct object **object, const struct element *elements, size_t count);
/* For a field that exists. */
void dictionary_set_deadline(struct memory *memory, struct object **hash, struct slice field, int64_t deadline_ms);
/* `member` may point into the dictionary. */
bool dictionary_remove(struct memory *memory, struct object **object, struct slice member);
/* Shows the field with the earliest deadline, which must exist, to the visitor and removes it. */
void dictionary_remove_earliest(struct memory *memory, struct object **hash, element_visitor *visit, void *context);

/* For a set that is still in its object, where members are numbered in the order of a walk. */
size_t dictionary_packed_index(const struct object *set, struct slice member); /* the count, if it is absent */
struct slice dictionary_packed_member(const struct object *set, size_t index, char digits[NUMBER_INTEGER_SIZE]);
/* For any dictionary that is still in its object. */
void dictionary_move_to_table(struct memory *memory, struct object **object);

/* Whether Redis would keep these elements in a listpack. */
bool dictionary_is_listpack(const struct object *object);
