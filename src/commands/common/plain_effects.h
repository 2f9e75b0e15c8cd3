/* For a command that stores a result by an option that some servers lack. Their replicas get the result instead. */
#pragma once

#include "runtime/call.h"

/* Call it after a string or a sorted set without deadlines has taken the place of `key`, or the key has been deleted.
   `unknown_to` are the peers that lack the option. Does nothing if the call has changed nothing. */
void plain_effects_offer(struct call *call, struct slice key, unsigned unknown_to);
