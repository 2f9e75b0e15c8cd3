/*
 * A reply that may be too long to write in one go. It starts inside its command. If it turns out long, the values that
 * it reads are frozen, and the rest is written in the background as the socket drains: it still shows one instant, only
 * its own client waits, and little of it is in memory at a time. Inside a transaction or a script it is written whole.
 */
#pragma once

#include "runtime/call.h"

enum {
    /* What one call of `write` should aim for: about this much output, or this many elements looked at. */
    LONG_REPLY_STEP_BYTES = 16 * KIB,
    LONG_REPLY_STEP_ELEMENTS = 256,
    /* What an element counts for beside its length. */
    LONG_REPLY_ELEMENT_BYTES = 32,
};

/* The first member of a command's state. That state is copied, and the values move between calls: so keep cursors and
   ranks in it, and no pointers into itself, the values or the request. */
struct long_reply {
    /* Writes the next part to `out`, or works towards it, and returns whether there is more. Finds no keys. */
    bool (*write)(struct long_reply *reply);
    /* Optional: frees what the state owns, however the reply ends. */
    void (*release)(struct long_reply *reply);
    /* Optional: the memory that the state owns. */
    size_t (*held_bytes)(const struct long_reply *reply);
    /* What it reads; any may be NULL. */
    const struct object *const *values;
    size_t value_count;

    /* Set for `write`. */
    struct output *out;
    struct keyspace *keyspace;
    struct long_delivery *delivery;
};

/* Ends a handler's reply; a header may have been written. `size` is that of the state, which may lie on the stack. The
   command may change the values afterwards, but must write no more. */
void long_reply_run(struct call *call, struct long_reply *reply, size_t size);
/* Ends a reply with one bulk string that lies in `value`, and may be very long. */
void long_reply_one_bulk(struct call *call, const struct object *value, struct slice bytes);
/* Whether it would be written whole, however long. */
bool long_reply_is_whole(const struct call *call);

/* How many elements of this collection make one step, by their mean size. */
size_t long_reply_step_elements(const struct object *collection);

/* Both are for bytes that lie in one of the values, or in memory that the state owns. A long run of them is sent in
   slices, and `reply->out` then changes. */
void long_reply_append(struct long_reply *reply, struct slice bytes);
void long_reply_long_bulk(struct long_reply *reply, struct slice bytes);

static inline void long_reply_bulk(struct long_reply *reply, struct slice bytes) {
    if (LIKELY(bytes.length <= MEMORY_SLAB_MAX_BYTES))
        reply_bulk(reply->out, bytes);
    else
        long_reply_long_bulk(reply, bytes);
}

void long_replies_install(struct instance *instance);
