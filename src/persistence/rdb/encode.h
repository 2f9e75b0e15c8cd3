/* Objects as RDB, appended to a buffer. A large value can be written in pieces. */
#pragma once

#include "keyspace/keyspace.h"
#include "memory/buffer.h"
#include "persistence/rdb/output.h"

/* Where records go, and the database that is selected there. */
struct rdb_records {
    struct buffer bytes;
    int64_t db;
};

enum {
    RDB_NO_DB = -1
};

static inline struct rdb_records rdb_records_start(struct memory *memory) {
    return (struct rdb_records){{.memory = memory, .kind = MEMORY_BUFFER}, RDB_NO_DB};
}

/* The version follows from the keyspace's present contents. */
void rdb_encode_header(struct rdb_encoder *encoder, struct rdb_records *to, const struct rdb_header *header);
/* All of a key's record that comes before its value. */
void rdb_encode_key(struct rdb_encoder *encoder, struct rdb_records *to, uint32_t db, const struct object *object);
/* Some KiB of the value from `cursor`, which starts at 0. Returns the next cursor, or 0 at the end. */
uint64_t rdb_encode_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object, uint64_t cursor);
void rdb_encode_value(struct rdb_encoder *encoder, struct buffer *to, const struct object *object);
/* `checksum` covers all that has left `to` already. */
void rdb_encode_end(struct buffer *to, uint64_t checksum);
/* As DUMP answers, into an empty buffer. */
void rdb_encode_payload(struct rdb_encoder *encoder, struct buffer *to, const struct object *object);
/* The byte before a payload's value, and the two after it. */
unsigned rdb_payload_type(const struct rdb_encoder *encoder, const struct object *object);
uint16_t rdb_payload_version(const struct rdb_encoder *encoder, const struct object *object);
