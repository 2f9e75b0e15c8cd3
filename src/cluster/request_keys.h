/* The keys of a request, where those of EXEC are those of its whole queue. */
#pragma once

#include "runtime/call.h"

/* Shard channels come too, with KEY_NOT_KEY. Return false to stop. */
typedef bool request_key_visitor(void *context, struct slice key, unsigned flags);
/* False if the visitor stopped it. */
bool request_keys_each(const struct call *call, request_key_visitor *visit, void *context);
