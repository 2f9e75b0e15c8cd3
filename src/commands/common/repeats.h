/* A negative count asks for a random sample of any size from a key of any size. This bounds such a reply. */
#pragma once

#include "runtime/call.h"

/* Whether `count` elements, of the `length` that the collection has, may be sent. If not, it replies with an error. */
bool repeats_fit(struct call *call, const struct object *object, size_t length, size_t count, bool with_values);
