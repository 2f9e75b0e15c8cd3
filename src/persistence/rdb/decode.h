/* Values of every type, in every encoding, as objects. */
#pragma once

#include "keyspace/loose_object.h"
#include "persistence/rdb/input.h"

/* A collection that is being read. */
struct rdb_partial {
    struct object *object;
    struct loose_object hold;
    unsigned type;
    uint64_t items_left;
    int64_t earliest_ms;
};

/* Open `input`, set the next three, and leave the rest zero. */
struct rdb_decoder {
    struct rdb_input input;
    struct keyspace *keyspace;
    bool is_valkey;
    int64_t due_before_ms; /* fields with an earlier deadline are left out */
    uint64_t due_fields;
    struct rdb_string member, value;
    struct rdb_partial partial;
};

bool rdb_can_decode(const struct rdb_decoder *decoder, unsigned type);
/* An object outside the keyspace. NULL when the input failed, when room was refused, and for an empty collection. */
struct object *rdb_decode(struct rdb_decoder *decoder, unsigned type, struct slice key, int64_t deadline_ms);
/* The same in steps, with no deadline. The first returns false for a type that cannot be read so, the second once
   there is no more to read. The decoder must stay where it is meanwhile. */
bool rdb_decode_begin(struct rdb_decoder *decoder, unsigned type, struct slice key);
bool rdb_decode_some(struct rdb_decoder *decoder);
struct object *rdb_decode_end(struct rdb_decoder *decoder);
/* Closes the input too. */
void rdb_decoder_close(struct rdb_decoder *decoder);

/* Whether images and payloads of this version are known. */
bool rdb_version_is_known(unsigned version);
/* Splits a payload of DUMP into its version and what comes before. False when it is too short, or fails its checksum.
 */
bool rdb_payload_open(struct slice payload, bool verify, struct slice *body, unsigned *version);
/* Decodes all of a payload's body, which is the decoder's input. NULL as for rdb_decode. */
struct object *rdb_decode_payload(struct rdb_decoder *decoder, struct slice key, int64_t deadline_ms);
