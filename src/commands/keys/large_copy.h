/* COPY of a large collection, in the background. */
#pragma once

#include "runtime/call.h"

/* The pages for a copy of `source`, if they have been prepared; otherwise NULL. The caller makes the copy itself then,
   unless `call->awaits_room` says that the request will be run again. */
struct pages *large_copy_obtain(struct call *call, const struct object *source);
