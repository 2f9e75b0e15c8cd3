/* Clients that wait for a key to get elements. */
#pragma once

#include "runtime/call.h"

/* Seconds, with a fraction, as milliseconds; 0 is for ever. */
bool blocking_parse_timeout(struct call *call, struct slice text, int64_t *timeout_ms);
/* For a handler that found all its keys absent and is not nested. It is run again, with the same arguments, once one of
   the keys holds a value of `type` and earlier waiters have had their turn. On timeout the reply is a null array. */
void blocking_wait(struct call *call, const struct slice *keys, size_t count, enum object_type type,
                   int64_t timeout_ms);

/* One of a waiter's keys, which has changed or whose time has come. */
struct awakening {
    struct keyspace *keyspace;
    const void *state;
    const struct slice *argv;
    struct slice key;
    const struct object *object; /* of any type, or NULL */
};

/* For a waiter that wants more of a key than that it exists. Those before it in the queue do not hold it up. */
struct wait_condition {
    /* 0 if the command would now reply. Otherwise how long until it might with no change to the key, or INT64_MAX. */
    int64_t (*delay_ms)(const struct awakening *awakening);
    const void *state; /* is copied */
    size_t state_bytes;
    const struct slice *argv; /* what it is run again with, in place of the call's own */
    int64_t first_delay_ms;
    bool is_timed;   /* it hears of blocking_reconsider */
    bool needs_keys; /* the wait ends when one of them goes */
};

void blocking_wait_until(struct call *call, const struct slice *keys, size_t count, enum object_type type,
                         int64_t timeout_ms, const struct wait_condition *condition);
/* For a change that is announced to nobody, but may shorten the delay of a timed condition. */
void blocking_reconsider(struct call *call, struct slice key);

/* Fails every wait for a key, for when the server becomes a replica. */
void blocking_release_all(struct blocking *blocking);
/* Ends the waits that would no longer be admitted, as when their slot has moved. Only between commands. */
void blocking_recheck_all(struct blocking *blocking);

void blocking_install(struct instance *instance);
