/*
 * How a compressed value is stored, and the totals of all that are. Private to keyspace/.
 *
 *   string        | dictionary 1 | frame |
 *   collection    | type 1 | dictionary 1 | frame |
 *   large string  a blob of | plain length 8 |, then for each CODEC_MAX_BYTES | size 2 | frame, or plain bytes |
 *
 * A piece of a large string that does not shrink is kept plain, and has size 0.
 */
#pragma once

#include "keyspace/keyspace.h"
#include "memory/blob.h"

struct table;

enum {
    COMPRESSIBLE_MIN_BYTES = 80,
    LARGE_HEADER_BYTES = 8,
    PIECE_HEADER_BYTES = 2,
};

/* The bytes of a plain string or packed collection that is long enough. None for anything else. */
struct slice stored_compressible_bytes(const struct object *object);
/* Each makes the compressed twin of `model`, which may be compressed itself. The second takes the caller's blob. */
struct object *stored_create(struct keyspace *keyspace, const struct object *model, unsigned dictionary,
                             struct slice frame);
struct object *stored_create_large(struct keyspace *keyspace, const struct object *model, struct blob *blob);
/* The plain twin of a large string, which takes a reference to `plain`. */
struct object *stored_create_plain(const struct keyspace *keyspace, const struct object *model, struct blob *plain);

/* These two are for one that is not large. The bytes are in the codec's scratch. */
unsigned stored_dictionary(const struct object *object);
struct slice stored_read(const struct keyspace *keyspace, const struct object *object);

/* Puts `object` in the place of a key's object that has the same contents, and frees that. No change is announced. */
void stored_exchange(struct keyspace *keyspace, struct table *table, struct position position, struct object *object);
/* Call before a compressed object is freed. A large string counts until its last frozen view has gone too. */
void stored_forget(struct keyspace *keyspace, const struct object *object);
