/* Streams in all five forms that Redis and Valkey have written. */
#pragma once

#include "persistence/rdb/input.h"
#include "types/object.h"

/* Both add to an object that starts empty. If the input fails or room is refused, that is only good for discarding. */
void rdb_stream_read_node(struct rdb_input *input, struct object **object);
/* All that follows the nodes. */
void rdb_stream_read_tail(struct rdb_input *input, unsigned type, struct object **object);
