/*
 * The last bytes of the replication stream, in one ring that all replicas read. The ring is paid for once, so the DELs
 * of an eviction never cause another. What a reader has yet to take when the ring comes round moves to its spool.
 *
 * An offset counts the bytes of the stream before it.
 */
#pragma once

#include "replication/spool.h"

/* Its unread bytes are those in `spool`, and then the stream from `offset`. */
struct backlog_reader {
    struct chain link;
    int64_t offset;
    struct spool *spool;
};

struct backlog {
    /* Append to it, and call backlog_note_fresh. */
    struct output fresh;
    char *ring; /* NULL while it is closed */
    size_t capacity;
    int64_t start, end; /* of what the ring holds */
    struct chain readers;
};

void backlog_init(struct backlog *backlog, struct memory *memory);
/* Opens it, resizes it, or with 0 closes it. The offset stays, and readers lose nothing, but the past is gone. */
void backlog_set_capacity(struct backlog *backlog, size_t capacity);
/* For one that has no readers: forgets the past, and goes on from `offset`. */
void backlog_restart(struct backlog *backlog, int64_t offset);
void backlog_note_fresh(struct backlog *backlog);
/* Moves what is fresh into the ring. */
void backlog_settle(struct backlog *backlog);

static inline int64_t backlog_offset(const struct backlog *backlog) {
    return backlog->end + (int64_t)output_size(&backlog->fresh);
}

/* False when the ring does not hold the stream from `offset`. The reader leaves by chain_remove. */
bool backlog_attach(struct backlog *backlog, struct backlog_reader *reader, int64_t offset);
/* As spool_peek and spool_consume. `limit` is at least 2. */
size_t backlog_peek(struct backlog *backlog, const struct backlog_reader *reader, struct iovec *vectors, size_t limit);
void backlog_consume(struct backlog_reader *reader, size_t size);
