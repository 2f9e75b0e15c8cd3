/*
 * The slow part of a write, done beforehand and in the background: a copy, a union, a decoded payload. The handler
 * starts it and returns with no reply. Its client alone waits, and the same request is then admitted and run afresh.
 * This time the handler takes what was prepared, checks that it still holds, and writes in one short step. So the log,
 * replicas and snapshots see an ordinary command, at the instant of that step.
 */
#pragma once

#include "runtime/call.h"

/* The first member of a command's state, which is copied: keep no pointers into itself or the values in it. */
struct preparation {
    /* Some tens of microseconds of work, which allocate little. Returns whether there is more. Finds no keys. */
    bool (*step)(struct preparation *preparation);
    /* Frees what the state still owns. */
    void (*release)(struct preparation *preparation);
    /* What it reads, which is frozen for it; any may be NULL. */
    const struct object *const *values;
    size_t value_count;
    /* Writes to those values wait. For a last attempt; it is also set when their old pages take too much. */
    bool holds_writers;

    /* Set for the callbacks. */
    struct keyspace *keyspace;
    const struct slice *argv; /* a copy of the request's */
    bool lacks_room;          /* it was cut short, as its result cannot fit */
    bool may_be_late;         /* its request may have been refused since, and this be a later one with the same words */
};

/* False inside a transaction or a script, which have to do all at once. A replay waits only for COMMAND_GROWS. */
bool preparation_is_possible(const struct call *call);
/* `size` is that of the state. The handler must have changed and replied nothing. */
void preparation_start(struct call *call, const struct preparation *preparation, size_t size);
/* What has been prepared for this very request, or NULL. End with preparation_free. */
struct preparation *preparation_take(struct call *call);
void preparation_free(struct preparation *preparation);

/* For a load, during which no service takes steps: lets its client, which has no connection, wait too. NULL ends that.
   The load then calls preparations_step while that client waits. */
void preparations_admit_loader(struct instance *instance, const struct client *loader);
void preparations_step(struct instance *instance);
void preparations_install(struct instance *instance);
