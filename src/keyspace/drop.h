/* Removing every key under a prefix at one instant. */
#pragma once

#include "keyspace/keyspace.h"
#include "keyspace/rules/prefix_tree.h"
#include "memory/name_map.h"

enum {
    DROPS_MAX = PREFIX_TREE_MAX_COUNT
};

/* In all databases, and announced as CHANGE_DROPPING alone. The keys count in their database's size until upkeep has
   reclaimed them. The prefix has at most PREFIX_TREE_MAX_BYTES. */
void drops_add(struct keyspace *keyspace, struct slice prefix);
/* False while DROPS_MAX are still being reclaimed. drops_add then takes as long as that does. */
bool drops_have_room(const struct keyspace *keyspace);
bool drops_are_pending(const struct keyspace *keyspace);

/* The rest is private to keyspace/. */

struct table;

struct drops {
    size_t count;
    uint64_t last_number;
    struct buffer sorted; /* of `struct prefix *` */
    struct prefix_tree tree;
    /* The keys that were created under a dropped prefix, each with the number of the last drop before that. */
    struct name_map survivors;
    size_t prune_bucket;
    uint64_t swept_number; /* the running sweep finishes the drops up to this one; 0 while none runs */
    uint64_t done_number;
    bool is_pruning;
};

/* Whether the stored key had been dropped when the drop of this number was the last. */
bool drops_covered_at(const struct keyspace *keyspace, const struct table *table, struct slice key, uint64_t number);
/* While there are drops: call when a key is created. */
void drops_note_creation(struct keyspace *keyspace, const struct table *table, const struct entry *entry);
/* False when there is nothing to do. */
bool drops_step(struct keyspace *keyspace);
/* The same, but also false if the step has freed nothing. */
bool drops_make_room(struct keyspace *keyspace);
void drops_free(struct keyspace *keyspace);
