/* Loads an RDB image into a keyspace. On failure the keys read so far stay, for the caller to flush. */
#pragma once

#include "keyspace/keyspace.h"
#include "persistence/rdb/input.h"
#include "persistence/rdb/rdb.h"

struct chain;
struct log;

/* Is shown each key in place of the keyspace, whatever its database. `what` is such as "an array". */
struct rdb_survey {
    void (*see_key)(struct rdb_survey *survey, uint32_t db, const struct object *object);
    void (*see_foreign_key)(struct rdb_survey *survey, uint32_t db, struct slice key, const char *what);
};

struct rdb_load {
    struct keyspace *keyspace;
    const struct chain *sections; /* optional: those of modules, whose records are otherwise skipped */
    struct log *log;              /* optional: hears of what is skipped */
    bool (*progress)(void *context, uint64_t offset); /* optional: false stops the load */
    void *context;
    struct rdb_feed *feed;     /* optional: rdb_load_file reads this in place of its file */
    struct rdb_survey *survey; /* optional */
    bool keeps_due;            /* for a replica, or under a log whose commands may still refer to those keys */
    bool keeps_limit;          /* trims by the eviction policy, or fails with the size needed */
    bool merges;               /* a key that is there already is replaced, instead of being an error */
    bool skips_foreign, ignores_checksum, tries_any_version;

    /* Results. */
    struct rdb_position position;
    uint64_t loaded_keys, due_keys, due_fields, trimmed_keys, skipped;
    uint64_t skipped_earlier; /* by the loads that this image's data came from */
    bool is_refused;          /* it failed for what the image holds, and would again */
    uint64_t size_bytes;      /* of the image; more may follow it */
};

bool rdb_load_file(struct rdb_load *load, int fd, uint64_t size, struct text *error);
bool rdb_load_bytes(struct rdb_load *load, struct slice bytes, struct text *error);
/* Whether a file that starts so is an image. */
bool rdb_has_magic(struct slice start);

/* A load may pass maxmemory by a little, so that what a full server saved always loads again. */
size_t rdb_load_allowance(size_t limit_bytes);
/* The message for data that needs more than that. Returns false. */
bool rdb_load_refuse(struct keyspace *keyspace, uint64_t needed_bytes, struct text *error);
