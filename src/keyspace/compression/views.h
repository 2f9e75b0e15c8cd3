/* Plain copies of compressed values, for commands, and the return of hot values to plain. Private to keyspace/. */
#pragma once

#include "base/chain.h"
#include "keyspace/keyspace.h"
#include "memory/buffer.h"

enum {
    RECENT_READS = 1024
};

struct table;

struct views {
    struct buffer open;  /* of struct value_view */
    struct chain copies; /* of large strings, the oldest first */
    struct recent_read {
        uint16_t tag, count;
    } recent_reads[RECENT_READS];
};

/* Gives the entry a view in place of its compressed object. If this counts as a use, `last_use` is the key's eviction
 * metadata before it, and otherwise 0. */
void views_open(struct keyspace *keyspace, struct entry *entry, uint32_t last_use);
/* A plain twin, to be stored in place of the entry's compressed object. */
struct object *views_make_plain(struct keyspace *keyspace, const struct entry *entry);
/* Makes a stored value plain: a small one at once, and a large one in steps. */
void views_restore(struct keyspace *keyspace, struct table *table, struct position position);
/* The compressed object is leaving its address. */
void views_forget(struct keyspace *keyspace, const struct object *stored);
/* Works on the copies of large strings. False when there is nothing to do. */
bool views_step(struct keyspace *keyspace);
void views_clear(struct keyspace *keyspace);
