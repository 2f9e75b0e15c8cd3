/* A large value's RDB form, handed out in pieces of some KiB, whatever the size of its elements. */
#pragma once

#include "persistence/rdb/encode.h"

struct rdb_value_stream {
    struct buffer bytes, gaps;
    size_t offset, gap_index; /* of what comes next */
    uint64_t cursor;
    bool is_encoded;
};

void rdb_value_stream_open(struct rdb_value_stream *stream, struct memory *memory);
void rdb_value_stream_close(struct rdb_value_stream *stream);
/* The next piece, which lasts until the next call and may be empty. False at the end. The value must not change between
   calls, so give a frozen one. */
bool rdb_value_stream_next(struct rdb_value_stream *stream, struct rdb_encoder *encoder, const struct object *value,
                           struct slice *piece);
