/* Effects as RESP, the form in which both the log and replicas get them. */
#pragma once

#include "runtime/effects.h"

/* Appends the effect, after a SELECT unless `*selected_db` is its database. Set that to EFFECT_ANY_DB whenever a reader
   may start here. Large arguments are shared, not copied. */
void effect_stream_write(struct output *to, int64_t *selected_db, const struct effect *effect);
