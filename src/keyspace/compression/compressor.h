/* Choosing the values to compress, and compressing them. Private to keyspace/. */
#pragma once

#include "keyspace/index/walk.h"
#include "keyspace/keyspace.h"
#include "memory/blob.h"

enum {
    RECENT_WRITES = 2048
};

enum heat {
    HEAT_COLD,
    HEAT_WARM, /* used twice within a few seconds */
    HEAT_HOT,  /* among the most used */
};

struct compressor {
    /* While memory is short: the keys that were written lately, so that they need not be searched for. */
    struct recent_write {
        uint64_t hash;
        uint32_t db;
    } recent_writes[RECENT_WRITES];
    uint64_t writes_added, writes_taken;

    /* A pass over all keys. */
    struct {
        bool is_running, is_hurried;
        uint32_t db;
        struct table_walk walk;
        size_t hot_bytes;
        size_t vain_work;
        bool met_too_many_hot;
    } pass;
    int64_t next_pass_ms;
    struct {
        bool has_squeezed, is_hopeless, has_lost_keys, is_ending;
        size_t largest_bytes, grace_bytes;
    } load;

    size_t hot_bytes;    /* of the values that stay plain while memory is short; an upper bound */
    int64_t hot_idle_ms; /* they were used within this time */

    /* The large string that is being compressed. */
    struct {
        struct object *source; /* frozen */
        struct blob *output;
        size_t offset;
        uint32_t db;
    } large;
};

/* Call after a key's value has changed. `bytes_before` is what the key took then. */
void compressor_note_write(struct keyspace *keyspace, const struct entry *entry, size_t bytes_before);
/* Some key may need attention as soon as memory is short. */
void compressor_owe_pass(struct keyspace *keyspace);
/* Whether a key with this eviction metadata, which is being used again, is warm. */
bool compressor_is_warm(const struct keyspace *keyspace, uint32_t use);
/* Whether there is room for this compressed value to be plain, as a hot one. If so, it is counted. */
bool compressor_admit_hot(struct keyspace *keyspace, const struct object *stored, enum heat heat);

/* Each is false when there is nothing to do. The second is for when eviction would be next. */
bool compressor_step(struct keyspace *keyspace);
bool compressor_make_room(struct keyspace *keyspace);
/* For a key that is about to be evicted: compresses it instead, if that is quick and helps. */
bool compressor_try(struct keyspace *keyspace, struct table *table, struct position position);
/* For a prefix at its quota: compresses a value that was just written. False when there is none. */
bool compressor_catch_up(struct keyspace *keyspace);
/* Room is about to be made for this much. */
void compressor_note_request(struct keyspace *keyspace, size_t bytes);
void compressor_end_load(struct keyspace *keyspace);
void compressor_stop(struct keyspace *keyspace);
