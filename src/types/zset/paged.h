/*
 * A large sorted set: leaves with a run each, a tree that orders them (zset_tree.h), and a table from members to
 * leaves (zset_table.h). These calls keep the three in step, and mean what their namesakes in zset.h do.
 */
#pragma once

#include "types/zset/zset.h"

struct pages *zset_paged_create(struct memory *memory);
bool zset_paged_find(const struct pages *pages, struct slice member, struct zset_place *place);
size_t zset_paged_rank(const struct pages *pages, const struct zset_place *place);
size_t zset_paged_count_before(const struct pages *pages, const struct zset_bound *bound);
uint64_t zset_paged_scan(const struct pages *pages, uint64_t cursor, size_t limit, element_visitor *visit,
                         void *context);

/* Of a member that is absent. `hash` is its zset_hash. */
void zset_paged_add(struct pages *pages, struct slice member, uint32_t hash, double score);
void zset_paged_rescore(struct pages *pages, const struct zset_place *place, double score);
void zset_paged_remove(struct pages *pages, const struct zset_place *place);
void zset_paged_remove_range(struct pages *pages, size_t first, size_t count);
/* An element_prefetcher. */
void zset_paged_prefetch(const struct pages *pages, const struct element *elements, size_t count);
