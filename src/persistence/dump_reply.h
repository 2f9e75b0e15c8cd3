/* The reply of DUMP. */
#pragma once

#include "persistence/rdb/encode.h"
#include "runtime/call.h"

/* Ends the reply with the value's payload, as of now. */
void dump_reply(struct call *call, struct rdb_encoder encoder, const struct object *value);
