/* What the parts of replication share. Private to replication/. */
#pragma once

#include "net/endpoint.h"
#include "persistence/persistence.h"
#include "replication/backlog.h"
#include "runtime/call.h"
#include "runtime/effects.h"

enum {
    ID_LENGTH = RDB_REPLICATION_ID_LENGTH,
    SECOND_US = 1000000,
};

enum diskless_load {
    DISKLESS_DISABLED,
    DISKLESS_ON_EMPTY_DB,
    DISKLESS_SWAPDB,
    DISKLESS_FLUSH_BEFORE_LOAD,
    DISKLESS_FLUSHDB
};

struct replication_settings {
    struct endpoint primary;
    struct text password; /* any bytes, as requirepass */
    char *user, *announced_host;
    int64_t announced_port, priority;
    bool is_read_only, serves_stale, forces_full_sync, is_announced;
    int64_t backlog_bytes, backlog_ttl_s, timeout_s, ping_period_s;
    int64_t min_replicas, max_lag_s;
    int diskless_load;
};

/* Which stream the data follows from. Servers with the same id and offset hold the same data. */
struct history {
    char id[ID_LENGTH + 1];
    /* The stream that this one branched off, and the offset up to which they are the same, or -1. */
    char parent_id[ID_LENGTH + 1];
    int64_t parent_end;
    struct backlog backlog;                   /* open while the id means anything */
    int64_t db;                               /* that the stream has selected, or EFFECT_ANY_DB */
    const struct client *applier;             /* while a primary's stream runs, its database is newer than `db` */
    int64_t understood_from[PEER_KIND_COUNT]; /* the offset past the last command that each kind of replica lacks */
    struct effect_sink sink;
    struct position_source source;
};

struct replication_stats {
    uint64_t full_syncs, partial_syncs, refused_partial_syncs, input_bytes, output_bytes;
};

struct replication {
    struct service service;
    struct instance *instance;
    struct persistence *persistence;
    struct replication_settings settings;
    struct replication_stats stats;
    struct history history;
    struct replicas *replicas;
    struct waits *waits;
    struct link *link;
    struct role *role;
    bool is_asked_for_offset; /* by its primary; for the link to clear */
};

static inline int64_t replication_offset(const struct replication *replication) {
    return backlog_offset(&replication->history.backlog);
}

static inline int64_t seconds_since(const struct replication *replication, int64_t time_us) {
    return (replication->instance->monotonic_us - time_us) / SECOND_US;
}
