/*
 * Which dictionary compresses which key, and when a new one is trained. Keys are grouped by prefix. All groups start
 * with the shared dictionary, and a group gets its own when that saves more than it costs. Private to keyspace/.
 */
#pragma once

#include "keyspace/compression/codec.h"
#include "keyspace/keyspace.h"

enum {
    NO_DICTIONARY = 0,
    DICTIONARY_IDS = 256,
    PREFIX_GROUPS = 32,
};

struct value_dictionary {
    ZSTD_DDict *decoder;
    ZSTD_CCtx *encoder; /* NULL once it is retired: no group uses it for new values */
    char *bytes;        /* likewise */
    size_t length;
    uint64_t values;
    bool is_shared;
};

struct prefix_group {
    uint64_t prefix_hash;
    int64_t weight;                      /* the least used group gives up its place */
    uint64_t seen_bytes, train_at_bytes; /* plain bytes that were offered */
    /* The ratio just after the last training, and the present one. A gap between them means that the data drifts. */
    float trained_ratio;
    size_t recent_plain_bytes, recent_stored_bytes;
    uint32_t failures, skipped; /* in a row */
    bool was_seen;              /* in this pass */
    uint8_t dictionary;         /* its own */
};

struct dictionaries {
    struct value_dictionary *by_id[DICTIONARY_IDS];
    ZSTD_CCtx *bare_encoder;
    enum codec_effort effort;
    struct prefix_group shared, groups[PREFIX_GROUPS];
    size_t replacing_hand;

    struct training *training;
    struct prefix_group *trainee; /* NULL if the training is no longer wanted */
    bool is_running;
    uint64_t passed_bytes; /* of other groups, since the trainee last gave a sample */
};

struct prefix_group *dictionaries_group(struct keyspace *keyspace, struct slice key, size_t bytes);
/* The id of the dictionary for the group's new values. */
unsigned dictionaries_current(const struct keyspace *keyspace, const struct prefix_group *group);
ZSTD_CCtx *dictionaries_encoder(struct keyspace *keyspace, unsigned id);
void dictionaries_set_effort(struct keyspace *keyspace, enum codec_effort effort);
/* Whether a value of the group would be better off without the dictionary that it has. */
bool dictionaries_is_outdated(const struct keyspace *keyspace, const struct prefix_group *group, unsigned id);

/* False while the group's values keep failing to shrink, but for a probe now and then. */
bool dictionaries_is_worth_trying(struct prefix_group *group);
/* After an attempt with the current dictionary. `stored_bytes` is the plain length if it failed. */
void dictionaries_note_attempt(struct keyspace *keyspace, struct prefix_group *group, struct slice plain,
                               size_t stored_bytes);
/* Whether a training lacks samples of this group, so that even its compressed values are worth reading. */
bool dictionaries_need_samples(struct keyspace *keyspace, struct prefix_group *group);
void dictionaries_add_sample(struct keyspace *keyspace, struct slice plain, size_t stored_bytes);
/* Call between two values: it may train, and then change the groups' dictionaries. */
void dictionaries_train_if_ready(struct keyspace *keyspace);
/* All keys have been seen. Returns whether a group still waits for samples. */
bool dictionaries_end_pass(struct keyspace *keyspace);

void dictionaries_hold(struct keyspace *keyspace, unsigned id);
void dictionaries_release(struct keyspace *keyspace, unsigned id);
/* Forgets all that was learnt. Each dictionary stays until its last value goes. */
void dictionaries_retire_all(struct keyspace *keyspace);
size_t dictionaries_bytes(const struct keyspace *keyspace);
