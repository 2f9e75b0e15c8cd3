/* What all four collections offer to code that treats them alike: snapshots, loading, SORT, OBJECT. */
#pragma once

#include "types/type.h"

enum {
    COLLECTION_BATCH_MAX = 512,
    COLLECTION_PREFETCH_MAX = 32
};

struct element {
    struct slice member; /* or a hash's field */
    struct slice value;  /* hashes */
    int64_t deadline_ms; /* hashes */
    double score;        /* sorted sets */
};

/* The slices last only for the call. The visitor must not change the collection. */
typedef void element_visitor(void *context, const struct element *element);

struct collection_type {
    bool is_sequence, has_scores, has_values; /* a sequence's order is not that of its elements */
    /* This and `walk` include a hash's due fields. */
    size_t (*count)(const struct object *object);
    /* Visits about `limit` elements from `cursor`, which starts at 0, and returns the next cursor, or 0 at the end.
       While the collection is unchanged each element comes once; those of a list or a sorted set come in order,
       exactly `limit` of them, and the cursor is a rank. */
    uint64_t (*walk)(const struct object *object, uint64_t cursor, size_t limit, element_visitor *visit, void *context);
    /* Adds an element, to a list at its tail. False, with no change, when the member is there already. */
    bool (*add)(struct memory *memory, struct object **object, const struct element *element);
    /* The same for up to COLLECTION_BATCH_MAX at once, which is faster. On false only some may have been added. */
    bool (*add_all)(struct memory *memory, struct object **object, const struct element *elements, size_t count);
};

static inline const struct collection_type *collection_type_of(const struct object *object) {
    const struct collection_type *type = value_type_of(object)->collection;
    CHECK(type);
    return type;
}

/* For the types' own `add_all`. The first adds one by one; once the collection is large, `prefetch` gets the next
   COLLECTION_PREFETCH_MAX elements or fewer beforehand, to start loading what adding them will read. */
struct pages;
typedef void element_prefetcher(const struct pages *pages, const struct element *elements, size_t count);
bool collection_add_each(struct memory *memory, struct object **object, const struct element *elements, size_t count,
                         element_prefetcher *prefetch);
bool collection_members_differ(const struct element *elements, size_t count);
