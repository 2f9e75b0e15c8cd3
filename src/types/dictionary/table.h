/* A large hash or set: records in leaves by hash prefix, and for a hash the tree of its fields' deadlines. */
#pragma once

#include "base/random.h"
#include "types/dictionary/directory.h"

/* Where a record is, until the table changes. */
struct record_place {
    uint32_t page, index;
};

bool dictionary_table_find(const struct pages *pages, struct slice member, struct element *element);
/* Returns whether the member is new. */
bool dictionary_table_put(struct pages *pages, const struct element *element, bool replaces);
/* The field must exist. */
void dictionary_table_set_deadline(struct pages *pages, struct slice member, int64_t deadline_ms);
bool dictionary_table_remove(struct pages *pages, struct slice member);
/* Shows the field with the earliest deadline, which must exist, to the visitor and removes it. */
void dictionary_table_remove_earliest(struct pages *pages, element_visitor *visit, void *context);
/* The cursor is a position among the hashes, so it stays good when leaves split and merge. */
uint64_t dictionary_table_walk(const struct pages *pages, uint64_t cursor, size_t limit, element_visitor *visit,
                               void *context);
/* Every record is equally likely. There must be one. */
struct record_place dictionary_table_pick(const struct pages *pages, struct random *random);
/* An element_prefetcher. */
void dictionary_table_prefetch(const struct pages *pages, const struct element *elements, size_t count);
/* Visits the few elements that may have this hash. */
void dictionary_table_visit_tagged(const struct pages *pages, uint64_t hash, element_visitor *visit, void *context);
