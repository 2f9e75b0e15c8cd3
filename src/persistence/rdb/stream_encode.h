/* Streams as RDB: in the form of Redis 7.0, or in that of Redis 8.8 if they hold what only that one can. */
#pragma once

#include "persistence/rdb/output.h"

enum rdb_type rdb_stream_type(const struct rdb_encoder *encoder, const struct object *object);
/* As rdb_encode_piece. */
uint64_t rdb_stream_put_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object,
                              uint64_t cursor);
