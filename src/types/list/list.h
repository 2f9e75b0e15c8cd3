/* Lists. Work at either end takes constant time, and finding an index logarithmic time. Indexes must be in range. */
#pragma once

#include "base/number.h"
#include "types/list/run.h"
#include "types/object.h"

enum list_end {
    LIST_HEAD,
    LIST_TAIL
};

/* A position between two elements, and a direction. It lasts until the list changes. */
struct list_reader {
    const struct object *object;
    enum list_end from;
    struct run run;
    struct run_gap gap;
    char digits[NUMBER_INTEGER_SIZE];
};

size_t list_count(const struct object *object);
/* Starts `skipped` elements in from an end. */
void list_read_from(struct list_reader *reader, const struct object *object, enum list_end from, size_t skipped);
/* The next element, which must exist. The slice lasts until the reader is used again or the list changes. */
struct slice list_next(struct list_reader *reader);
/* Reads up to `limit` elements, which must exist, as far as one equal to `element`. Returns how many came before that
   one, or `limit`. */
size_t list_search(struct list_reader *reader, struct slice element, size_t limit);

/* `element` must not point into the same list. */
void list_push(struct memory *memory, struct object **object, enum list_end end, struct slice element);
void list_insert(struct memory *memory, struct object **object, size_t index, struct slice element);
void list_set(struct memory *memory, struct object **object, size_t index, struct slice element);
void list_drop(struct memory *memory, struct object **object, enum list_end end, size_t count);
/* Removes the first `limit` elements equal to `element`, as seen from an end, and returns how many there were. */
size_t list_remove_equal(struct memory *memory, struct object **object, enum list_end from, struct slice element,
                         size_t limit);
