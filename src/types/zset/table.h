/*
 * Which leaf holds each member of a large sorted set. Private to sorted sets.
 *
 * The table keeps no member, only pairs of a 32-bit hash and a leaf; equal pairs may occur, and are interchangeable.
 * It is a directory, by the first bits of the hash, of segments of a few hundred pairs. A segment is probed linearly
 * and kept in order of hash, so a resize touches one segment and a hash serves as a cursor.
 */
#pragma once

#include "types/zset/root.h"

/* An empty one has NO_PAGE and the greatest hash. A segment ends with one. */
struct zset_pair {
    uint32_t hash, leaf;
};

void zset_table_init(struct pages *pages);
/* Pairs with this hash, if there are any, start here and follow one another. */
const struct zset_pair *zset_table_seek(const struct pages *pages, uint32_t hash);
/* The same for the least hash that is `hash` or more; NULL when there is none. */
const struct zset_pair *zset_table_next(const struct pages *pages, uint32_t hash);
void zset_table_prefetch(const struct pages *pages, uint32_t hash);

void zset_table_add(struct pages *pages, struct zset_pair pair);
/* These two need a pair that exists. */
void zset_table_move(struct pages *pages, struct zset_pair pair, uint32_t new_leaf);
void zset_table_remove(struct pages *pages, struct zset_pair pair);

static inline bool zset_pair_has(const struct zset_pair *pair, uint32_t hash) {
    return pair->hash == hash && pair->leaf != NO_PAGE;
}
