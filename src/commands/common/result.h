/*
 * A collection that a command computes from other keys, as the STORE family does.
 *
 * Its size is not known beforehand, and room cannot be made while the sources are being read. So a result grows while
 * there is room, and after that only measures what it is offered; then room is made and it is built again.
 */
#pragma once

#include "runtime/call.h"
#include "types/collection.h"

struct result {
    struct call *call; /* NULL in the background */
    struct keyspace *keyspace;
    struct object *object; /* outside the keyspace */
    size_t granted_bytes;
    size_t missing_bytes; /* for what it had no room for; unless this is 0, the object is incomplete */
};

/* Finds the sources and fills the result, perhaps more than once. False after an error reply. */
typedef bool result_builder(struct result *result, void *context);

/* An empty one that is never short of room, for a reply. End with result_discard. */
struct result result_for_reply(struct call *call, enum object_type type);
/* The same under a key, for one whose room is made elsewhere. */
struct result result_unbounded(struct call *call, enum object_type type, struct slice key);
/* Puts it in place of `key` or deletes that if it is empty, and replies with the count. */
void result_put_in_place(struct result *result, struct slice key, const char *event);
void result_discard(struct result *result);
/* `element` is new to the result. */
void result_add(struct result *result, const struct element *element);
/* Builds a result and puts it in place. */
void result_store(struct call *call, struct slice key, enum object_type type, const char *event, result_builder *build,
                  void *context);
