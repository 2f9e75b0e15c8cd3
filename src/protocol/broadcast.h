/*
 * Bytes for many outputs, stored once. Those of consecutive messages lie end to end in a counted block, so an output
 * that gets them all holds one reference for each block, however small the messages are.
 */
#pragma once

#include "protocol/output.h"

/* Start it zeroed. */
struct broadcast {
    struct blob *block; /* the one that is being filled, or NULL */
    size_t capacity;
};

struct broadcast_piece {
    struct blob *blob;
    struct slice bytes;
};

enum {
    BROADCAST_PARTS_MAX = 12
};

/* What one message has become. It holds references, until broadcast_message_free. */
struct broadcast_message {
    size_t count;
    struct broadcast_piece pieces[BROADCAST_PARTS_MAX];
};

/* Stores the parts as one message. One that is a blob is not copied. */
void broadcast_store(struct broadcast *broadcast, struct memory *memory, const struct slice *parts, size_t count,
                     struct broadcast_message *message);
void broadcast_append(struct output *output, const struct broadcast_message *message);
void broadcast_message_free(struct broadcast_message *message, struct memory *memory);
/* Lets go of its block. It stays usable. */
void broadcast_clear(struct broadcast *broadcast, struct memory *memory);
