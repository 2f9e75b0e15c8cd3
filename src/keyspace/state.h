/* The keyspace's insides, and what its parts ask of each other. Private to keyspace/. */
#pragma once

#include "keyspace/compression/control.h"
#include "keyspace/drop.h"
#include "keyspace/eviction/adaptive.h"
#include "keyspace/eviction/eviction.h"
#include "keyspace/eviction/shadow_caches.h"
#include "keyspace/feed.h"
#include "keyspace/index/table.h"
#include "keyspace/prefetch.h"
#include "keyspace/rules/enforcement.h"
#include "keyspace/settings.h"
#include "keyspace/tenants/ledger.h"

enum {
    TICK_MS = 100
};

struct timeline {
    int64_t now_ms, due_before_ms;
    int64_t elapsed_ms; /* never steps: the clock of recency, and of upkeep */
    int64_t wall_ms, monotonic_ms;
    int64_t kept_skew_ms, held_back_ms; /* the time is the wall clock's plus these */
    unsigned holders;
    bool replaying, overrides_hold;
};

struct keyspace {
    struct memory *memory;
    const struct memory_usage *usage;
    uint64_t seed;
    struct random random;
    struct table **tables; /* by database; NULL before the first key */
    uint32_t database_count;
    uint64_t created_tables;
    struct chain live_tables, loose_objects;
    bool editing;
    uint64_t epoch; /* in debug builds: an entry of an earlier one is stale */
    const struct coming_key *offered;
    struct timeline time;
    int64_t next_tick_ms;

    struct chain listeners;
    unsigned heard_classes;

    struct {
        size_t limit_bytes, headroom_bytes;
        size_t uncharged_bytes;     /* in blobs that are only on their way to a client */
        size_t lent_bytes;          /* to clients' buffers */
        size_t set_aside_bytes;     /* for a write that waits */
        size_t extra_address_bytes; /* that may be taken beyond the limit; SIZE_MAX while addresses are plentiful */
    } room;
    struct {
        struct chain tables;
        struct pages *first, *last;
        size_t pending_bytes, pending_values;
    } reclaim;
    struct {
        bool running;
        struct snapshot_sink *sink;
        uint64_t last_drop; /* at the cut */
        size_t held_bytes;  /* as of the last snapshot_review */
    } snapshot;
    struct {
        int64_t next_cycle_ms, cycle_end_ms;
    } sampled;
    struct {
        int64_t period_start_ms; /* of the frequency counters' decay */
        int64_t next_sweep_ms;
        uint32_t sweep_db;
        uint64_t sweep_cursor;
    } use;
    struct eviction eviction;
    struct adaptive adaptive;
    struct shadow_caches shadow_caches;
    struct rules rules;
    struct tenants tenants;
    struct drops drops;
    struct compression compression;

    struct keyspace_settings settings;
    struct keyspace_stats stats;
};

static inline struct table *table_of_link(const struct chain *link) {
    return CONTAINER_OF(link, struct table, link);
}

/* Call wherever objects may move or keys go, also if none does this time, so that every test meets the check. */
static inline void keyspace_end_entries(struct keyspace *keyspace) {
    DEBUG_CHECK(!keyspace->editing);
    keyspace->epoch += IS_DEBUG_BUILD;
}

/* Gives the settings their defaults. */
void keyspace_default_settings(struct keyspace *keyspace);
/* Tells the feed that the key goes, for this cause, and removes it. `event` may be NULL, to tell nobody. */
void keyspace_drop(struct keyspace *keyspace, struct table *table, struct position position, enum change_class cause,
                   const char *event);

/* Listings hear of a key that is about to change or go, of one that has come, and of a table's end. */
void listings_note_change(struct table *table, const struct object *object, bool is_new);
void listings_end(struct table *table);

/* Whether EBB DROP has removed this stored key. */
static inline bool keyspace_is_dropped(const struct keyspace *keyspace, const struct table *table,
                                       const struct object *object) {
    return UNLIKELY(keyspace->drops.count) && drops_covered_at(keyspace, table, object_key(object), UINT64_MAX);
}

/* Takes such a key out of its table. Nobody is told, as all were told of the drop. */
void keyspace_reclaim_dropped(struct keyspace *keyspace, struct table *table, struct position position);

/* Hands the key to the snapshot, if it has yet to get it, and tells listings. Call before any change. */
void snapshot_save(struct keyspace *keyspace, struct table *table, struct position position);
static inline void snapshot_preserve(struct keyspace *keyspace, struct table *table, struct position position) {
    if (UNLIKELY(table->in_snapshot))
        snapshot_save(keyspace, table, position);
    if (UNLIKELY(table->listings))
        listings_note_change(table, table_object_at(table, position), false);
}
bool snapshot_is_congested(const struct keyspace *keyspace);

/* Upkeep's part in keeping the limit. */
bool room_step(struct keyspace *keyspace);
/* An expiry that goes to a stream frees nothing, and leaves holes. While that has taken the process past the limit,
   this does a step of making room by other means, and returns true. */
bool room_catch_up_with_streams(struct keyspace *keyspace);
bool room_is_exceeded(const struct keyspace *keyspace);
/* What is in live blocks, and will not come back without an eviction. */
size_t room_committed_bytes(const struct keyspace *keyspace);

/* The eviction metadata, in an object that is new and in one that is used. */
void use_start(struct keyspace *keyspace, const struct entry *entry, struct object *object);
void use_touch(struct keyspace *keyspace, struct object *object);
/* Call when `elapsed_ms` or the decay time has changed. */
void use_note_time(struct keyspace *keyspace);
bool use_sweep_step(struct keyspace *keyspace);
