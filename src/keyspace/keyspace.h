/*
 * The engine: numbered databases of keys, with their expiry and eviction. No sockets, no clock, one thread.
 *
 * Work on a key starts with keyspace_find, which fills an entry whether or not the key exists. An entry, and the object
 * that it shows, last until that key is changed through another entry, the time is set, room is made or upkeep runs.
 * Debug builds check that.
 */
#pragma once

#include "base/random.h"
#include "keyspace/index/position.h"
#include "types/object.h"

struct keyspace;
struct pages;

struct entry {
    struct object *object; /* NULL when the key is absent or due */
    struct slice key;
    uint32_t db;
    /* The rest is the keyspace's own. */
    uint64_t hash, layout, epoch;
    struct object *stored;
    struct position position;
    struct footprint before_edit;
    struct rule *rule; /* once one has been matched */
};

struct element;

enum find_flag {
    FIND_QUIETLY = 0,
    FIND_TOUCH = 1 << 0,     /* counts as a use, for eviction */
    FIND_COUNT = 1 << 1,     /* counts as a hit or a miss */
    FIND_TO_DELETE = 1 << 2, /* the key is deleted if it exists, and so would be in a larger cache */
    FIND_IN_STEPS = 1 << 6,  /* a key whose elements are all due may be found, while they are being reported */
    FIND_AS_STORED = 1 << 7, /* the value is not read, so the object may be a compressed one */
};

/* Equal seeds give equal runs. Settings start at their defaults (settings.h), and the time is yet to be set. */
struct keyspace *keyspace_create(struct memory *memory, uint64_t seed);
void keyspace_destroy(struct keyspace *keyspace);
struct memory *keyspace_memory(const struct keyspace *keyspace);
struct random *keyspace_random(struct keyspace *keyspace);

/* A due key is absent, and is removed on the way where expiry is not held. `key` must outlast the entry. */
bool keyspace_find(struct keyspace *keyspace, uint32_t db, struct slice key, unsigned flags, struct entry *entry);

/* Puts `object`, whose key is the entry's and which is not empty, in place of any old value and deadline. */
void keyspace_store(struct keyspace *keyspace, struct entry *entry, struct object *object);
/* The same for a string, in place where it fits. `value` may be part of the old one. */
void keyspace_store_string(struct keyspace *keyspace, struct entry *entry, struct slice value, int64_t deadline_ms);
/* These four need a key that exists. */
void keyspace_set_deadline(struct keyspace *keyspace, struct entry *entry, int64_t deadline_ms);
/* Removes it as expired, whatever its deadline. */
void keyspace_expire_now(struct keyspace *keyspace, struct entry *entry);
void keyspace_delete(struct keyspace *keyspace, struct entry *entry);
/* Removes the key and hands its object over. Stored again, it keeps its recency and frequency. */
struct object *keyspace_take(struct keyspace *keyspace, struct entry *entry);
/* Finding a hash removes only some of its due fields. For one just found, this removes those that are due among `count`
   names, which lie `step` apart. */
void keyspace_expire_fields(struct keyspace *keyspace, struct entry *entry, const struct slice *names, size_t count,
                            size_t step);
/* For fields that a command removes itself, as their new deadline has passed. Report each just before. */
void keyspace_report_expired_field(struct keyspace *keyspace, const struct entry *entry, const struct element *element);
void keyspace_count_expired_fields(struct keyspace *keyspace, struct slice key, enum object_type type, size_t count);
/* Frees an object that is outside the keyspace; a large one in steps. */
void keyspace_discard(struct keyspace *keyspace, struct object *object);
void keyspace_discard_pages(struct keyspace *keyspace, struct pages *pages);

/*
 * Brackets a change in place: between the two, hand `&entry->object` to the functions of its type, and find or change
 * no other key. An absent key starts as an empty value of `type`. Commit removes a collection that ends empty, and then
 * returns false.
 */
void keyspace_edit(struct keyspace *keyspace, struct entry *entry, enum object_type type);
bool keyspace_commit(struct keyspace *keyspace, struct entry *entry);

/* One resumable step, of some tens of microseconds, of expiry, freeing, eviction and compaction. False: all is done. */
bool keyspace_upkeep_step(struct keyspace *keyspace);
/* Whether upkeep is falling behind, and deserves a larger share of the CPU. */
bool keyspace_upkeep_is_urgent(const struct keyspace *keyspace);
/* How long upkeep, once done, will have nothing to do; at most 100. */
int64_t keyspace_upkeep_delay_ms(const struct keyspace *keyspace);
