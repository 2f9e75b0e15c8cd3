/* The change feed: how notifications, WATCH, blocked clients, the log and replicas learn what happens to keys. */
#pragma once

#include "base/chain.h"
#include "keyspace/keyspace.h"

enum change_class {
    /* Announced by commands, under Redis's event names. */
    CHANGE_GENERIC = 1 << 0,
    CHANGE_STRING = 1 << 1,
    CHANGE_LIST = 1 << 2,
    CHANGE_SET = 1 << 3,
    CHANGE_HASH = 1 << 4,
    CHANGE_ZSET = 1 << 5,
    CHANGE_STREAM = 1 << 20,
    /* Announced by the keyspace, which also sends "hexpired" and then "del" for a hash whose fields expire. */
    CHANGE_EXPIRED = 1 << 6, /* with `object`, just before it goes */
    CHANGE_EVICTED = 1 << 7, /* likewise */
    CHANGE_MISSED = 1 << 8,
    CHANGE_NEW = 1 << 9,
    CHANGE_FIELD_EXPIRED = 1 << 10, /* with `field`, once for each; its `data` is NULL when all go at once */
    /* Of a whole database, just before it happens. Their listeners alone may find keys, quietly. */
    CHANGE_FLUSHING = 1 << 11,
    CHANGE_SWAPPING = 1 << 12, /* with `other_db` */
    /* Announced by a plain SET and its relatives, with the `object` whose TTL is about to be lost. */
    CHANGE_TTL_WIPED = 1 << 13,
    /* With the `object` whose deadline is a rule's, and not that of the command that has just written it. */
    CHANGE_RULED = 1 << 14,
    /* Just before every key under the prefix `key` goes, in all databases. */
    CHANGE_DROPPING = 1 << 24,
};

#define CHANGE_ANY_WRITE                                                                                     \
    (CHANGE_GENERIC | CHANGE_STRING | CHANGE_LIST | CHANGE_SET | CHANGE_HASH | CHANGE_ZSET | CHANGE_STREAM | \
     CHANGE_EXPIRED | CHANGE_EVICTED)

/* The event of a change that Redis publishes no notification for. */
#define CHANGE_UNNAMED ""

struct change {
    enum change_class class;
    const char *event;
    uint32_t db, other_db;
    struct slice key, field;
    const struct object *object;
};

/* `notify` must not find or change keys. It may remove its own listener, and no other. */
struct feed_listener {
    struct chain link;
    unsigned classes;
    void (*notify)(struct feed_listener *listener, const struct change *change);
};

/* Sets the classes that the listener hears; 0 removes it. A class that nobody hears costs nothing. */
void feed_listen(struct keyspace *keyspace, struct feed_listener *listener, unsigned classes);
void feed_announce(struct keyspace *keyspace, enum change_class class, const char *event, uint32_t db,
                   struct slice key);
/* For a change with more to it than a key. */
void feed_publish(struct keyspace *keyspace, const struct change *change);
