/*
 * The expiry streams of a cluster node.
 *
 * An entry must be written together with its key's removal, so it goes to a stream on the same node, in any slot that
 * is staying there. When that slot moves, the stream goes along like any key, and the node starts another. Each has a
 * hash tag that is drawn at random, so two nodes never make the same key, whatever they believe about its slot.
 */
#pragma once

#include "base/hash_slot.h"
#include "keyspace/rules/departures.h"
#include "memory/name_map.h"
#include "runtime/instance.h"

enum {
    EXPIRY_KEY_SIZE = RULE_STREAM_NAME_MAX_BYTES + HASH_SLOT_TAG_SIZE + 2 + sizeof DIVERTED_SUFFIX
};

struct expiry_key {
    uint32_t db; /* only in a survey */
    size_t length;
    char bytes[EXPIRY_KEY_SIZE];
};

/* A key that is named as an expiry stream. It may have gone since, or be of another type. */
struct node_stream {
    struct chain link;
    struct name_entry *key;
    unsigned slot;
};

struct node_streams {
    struct instance *instance;
    struct name_map by_key;
    struct chain oldest_first;
};

void node_streams_init(struct node_streams *streams, struct instance *instance);
void node_streams_clear(struct node_streams *streams);
/* Finds no key, so the keyspace may be in the middle of a change. */
void node_streams_note(struct node_streams *streams, struct slice key);
void node_streams_forget(struct node_streams *streams, struct node_stream *stream);
/* The name that a rule gives it: its key without the tag. */
struct slice node_stream_name(const struct node_stream *stream);

/* The stream in a settled slot that takes the entries for this name, or NULL if there is none yet. */
const struct node_stream *node_streams_current(struct node_streams *streams, struct slice name);
/* The key, maybe a new one, for the entry of a key in `slot`. A node that has no settled slot uses that one. */
struct slice node_streams_choose(struct node_streams *streams, struct expiry_key *to, struct slice name, unsigned slot);

/* Whether entries can be added to what a stream's key holds, which may be NULL. */
bool expiry_stream_can_append(const struct object *object);
