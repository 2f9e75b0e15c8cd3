/*
 * The names in a database that match a pattern, as of one instant, found in steps while keys come and go. They are
 * counted first and then handed out, so that only the names of keys that change meanwhile have to be kept.
 */
#pragma once

#include "keyspace/keyspace.h"

struct listing;

/* The name lasts only for the call. */
typedef void name_visitor(void *context, struct slice name);

/* A name must match the first pattern and, if there are more, one of those too. They must outlast the listing, which
   follows its keys through a swap or a flush. */
struct listing *listing_open(struct keyspace *keyspace, uint32_t db, const struct slice *patterns, size_t count);
void listing_close(struct listing *listing);
/* Both look at a few hundred keys, and return whether there are more. The first must have ended before the second. */
bool listing_count_some(struct listing *listing);
bool listing_visit_some(struct listing *listing, name_visitor *visit, void *context);
uint64_t listing_count(const struct listing *listing);
/* The memory that it takes. */
size_t listing_bytes(const struct listing *listing);
