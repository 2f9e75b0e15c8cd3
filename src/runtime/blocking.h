/* Clients that wait for a key to get elements. */
#pragma once

#include "runtime/call.h"

/* Seconds, with a fraction, as milliseconds; 0 is for ever. */
bool blocking_parse_timeout(struct call *call, struct slice text, int64_t *timeout_ms);
/* For a handler that found all its keys absent and is not nested. It is run again, with the same arguments, once one of
   the keys holds a value of `type` and earlier waiters have had their turn. On timeout the reply is a null array. */
void blocking_wait(struct call *call, const struct slice *keys, size_t count, enum object_type type,
                   int64_t timeout_ms);
/* Fails every wait for a key, for when the server becomes a replica. */
void blocking_release_all(struct blocking *blocking);

void blocking_install(struct instance *instance);
