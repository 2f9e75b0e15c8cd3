/* How rules act on writes and on eviction. Private to keyspace/. */
#pragma once

#include "keyspace/index/table.h"
#include "keyspace/rules/departures.h"

struct rules {
    bool in_force; /* there are rules, or pins still to take away: all that a write looks at otherwise */
    bool any_jitter, any_sliding, any_flights;
    bool sweeping;        /* some table's pins may be out of date, */
    bool unpinning;       /* and some of them for a rule that has gone */
    struct buffer sorted; /* of `struct prefix *` */
    struct prefix_tree tree;
    struct buffer written; /* keys for rules_enforce */
    struct departures departures;
    struct buffer untold; /* keys that were renewed during a pause, which replicas learn when it ends */
    uint64_t acts;
    uint64_t version; /* grows with each change to the set */
};

static inline struct rule *rule_for_key(const struct rules *rules, struct slice key) {
    struct rule *own = UNLIKELY(rules->departures.names.length) ? departures_rule_for(&rules->departures, key) : NULL;
    if (own)
        return own;
    struct prefix *prefix = rules->sorted.length ? prefix_tree_match(&rules->tree, key) : NULL;
    return prefix ? CONTAINER_OF(prefix, struct rule, prefix) : NULL;
}

static inline struct rule *rule_for_entry(const struct rules *rules, struct entry *entry) {
    if (UNLIKELY(rules->in_force) && !entry->rule)
        entry->rule = rule_for_key(rules, entry->key);
    return entry->rule;
}

/* Call for a key that is used, while any rule is sliding. */
void enforcement_note_use(struct keyspace *keyspace, struct entry *entry);
/* Announces some of `untold`. False when there is nothing to do. */
bool enforcement_tell_step(struct keyspace *keyspace);
/* Call before `object` goes into the index under the entry's key, in place of `old`, which may be NULL. */
void enforcement_note_write(struct keyspace *keyspace, struct rule *rule, const struct entry *entry,
                            struct object *object, const struct object *old);
/* The deadline that a string is to be stored with, which saves allocating it twice. */
int64_t enforcement_bound_string(struct keyspace *keyspace, struct rule *rule, const struct entry *entry,
                                 int64_t deadline_ms);

/* Starts bringing the pins of all keys up to date. */
void enforcement_start_sweep(struct keyspace *keyspace, bool unpinning);
/* Each is false when there is nothing to do. The second works only while it may give eviction more to take. */
bool enforcement_sweep_step(struct keyspace *keyspace);
bool enforcement_unpin_step(struct keyspace *keyspace);
/* Ask before evicting a key that is not pinned. True when the sweep had yet to reach it: it is pinned now. */
bool rules_spare(struct keyspace *keyspace, struct table *table, struct position position);
