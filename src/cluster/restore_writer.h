/* Writes the RESTORE that recreates a key on another server. A large value is frozen, and written in pieces. */
#pragma once

#include "persistence/rdb/value_stream.h"
#include "protocol/output.h"

struct restore_request {
    struct slice command;
    bool replaces;
    enum rdb_dialect dialect;
    /* Absolute, so that time in transit counts, and a key that falls due on the way does not come back. */
    int64_t deadline_ms;
};

/* Start it zeroed. */
struct restore_writer {
    struct keyspace *keyspace;
    struct object *view; /* while there is more to write */
    struct restore_request request;
    struct rdb_encoder first_encoder, encoder;
    struct rdb_value_stream stream;
    uint64_t length, checksum;
    bool is_measured, is_torn;
};

void restore_writer_begin(struct restore_writer *writer, struct keyspace *keyspace, const struct object *object,
                          struct restore_request request, struct output *to);
/* One more piece. After the last, `is_torn` says that the request is not what its length promised. */
void restore_writer_continue(struct restore_writer *writer, struct output *to);
void restore_writer_abandon(struct restore_writer *writer);
