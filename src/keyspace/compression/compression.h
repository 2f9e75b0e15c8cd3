/*
 * Cold values are stored compressed, unseen by commands: keyspace_find hands out a plain copy, a *view*, and a change
 * makes the value plain again. Only those who meet an object as it is stored have to ask object_is_compressed: visitors
 * of a scan, snapshot sinks, listeners to the feed, and finds with FIND_AS_STORED. Such an object's key, type, deadline
 * and value_bytes are right, and its value is to be read through the calls here.
 *
 * docs/internals/compression.md tells how it works.
 */
#pragma once

#include "keyspace/keyspace.h"

struct options;
struct metrics;
struct training;

struct compression_settings {
    bool enabled;
    int64_t idle_seconds;
};

/* After changing these directly, call compression_apply_settings or keyspace_apply_settings. */
struct compression_settings *compression_settings(struct keyspace *keyspace);
void compression_apply_settings(struct keyspace *keyspace);
void compression_declare(struct keyspace *keyspace, struct options *options, struct metrics *metrics);

/* The object itself if it is plain, or else a view, which lasts until compression_release_views. */
const struct object *compression_view(struct keyspace *keyspace, const struct object *object);
/* Call after each command, with no entry held. Upkeep calls it too. */
void compression_release_views(struct keyspace *keyspace);
/* A plain copy of a compressed object, outside the keyspace. Free it with value_release or keyspace_discard. */
struct object *compression_unpack(const struct keyspace *keyspace, const struct object *object);
/* The length of a compressed object's value once it is plain. */
size_t compression_plain_length(const struct object *object);
/* For a large compressed string, which is an external one: the next piece from `cursor`, which starts at 0. The piece
   lasts until the next call. Returns the next cursor, or 0 at the end. */
uint64_t compression_read_piece(const struct keyspace *keyspace, const struct object *object, uint64_t cursor,
                                struct slice *piece);

/* Whether the key can be found without a long decompression. If not, upkeep starts on it, and tells the host. */
bool compression_prepare(struct keyspace *keyspace, uint32_t db, struct slice key);

/* What the engine asks of a server. Without one, it trains in line. */
struct compression_host {
    /* Has training_run called on another thread, and then compression_finish_training on this one. False: it cannot. */
    bool (*train)(struct compression_host *host, struct training *training);
    /* Returns once that has happened. */
    void (*await_training)(struct compression_host *host);
    /* The first large string was compressed, or the last has gone: only in between is compression_prepare of use. */
    void (*note_large_values)(struct compression_host *host, bool exist);
    void (*note_prepared)(struct compression_host *host);
};

/* `host` may be NULL. A training that is under way is awaited. */
void compression_set_host(struct keyspace *keyspace, struct compression_host *host);
void compression_finish_training(struct keyspace *keyspace);
/* While data is loaded nothing is hot, training is awaited, and all is tried before a key is given up. */
void compression_set_loading(struct keyspace *keyspace, bool is_loading);
/* Tells how much of the load is done, if that is known, so that no time is spent on data that cannot fit anyway. */
void compression_note_load_progress(struct keyspace *keyspace, double share);
/* Call until it is false before a load ends. It compresses until all fits, with a margin for the first clients. */
bool compression_finish_load_step(struct keyspace *keyspace);
