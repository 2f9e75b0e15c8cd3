/* What writers and readers of RDB images have in common with their callers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How field deadlines are written. Data that has none is version 10 in either, which every server loads. */
enum rdb_dialect {
    RDB_DIALECT_REDIS,  /* REDIS0012 */
    RDB_DIALECT_VALKEY, /* VALKEY080 */
};

enum {
    RDB_REPLICATION_ID_LENGTH = 40
};

/* Where an image stands in a replication stream: its fields repl-id, repl-offset and repl-stream-db. */
struct rdb_position {
    char id[RDB_REPLICATION_ID_LENGTH + 1]; /* empty when the image does not say */
    int64_t offset;
    int64_t stream_db;
};

struct rdb_header {
    enum rdb_dialect dialect;
    struct rdb_position position;
    bool omits_member_ttls; /* for a replica that knows none, and will be sent the removals */
    bool is_log_base;
};
