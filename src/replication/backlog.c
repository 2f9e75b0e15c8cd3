#include "replication/backlog.h"

enum {
    FRESH_MAX_BYTES = 12 * KIB
};

void backlog_init(struct backlog *backlog, struct memory *memory) {
    *backlog = (struct backlog){0};
    output_init(&backlog->fresh, memory);
    chain_init(&backlog->readers);
}

/* The bytes from `offset` up to `end`, or up to the ring's edge if that comes first. */
static struct iovec run_at(const struct backlog *backlog, int64_t offset, int64_t end) {
    size_t place = (size_t)offset % backlog->capacity;
    return (struct iovec){backlog->ring + place, MIN((size_t)(end - offset), backlog->capacity - place)};
}

static void spill(const struct backlog *backlog, struct backlog_reader *reader, int64_t end) {
    while (reader->offset < end) {
        struct iovec run = run_at(backlog, reader->offset, end);
        spool_append(reader->spool, (struct slice){run.iov_base, run.iov_len});
        reader->offset += (int64_t)run.iov_len;
    }
}

static void store(struct backlog *backlog, struct slice bytes) {
    int64_t end = backlog->end + (int64_t)bytes.length;
    int64_t start = MAX(backlog->start, end - (int64_t)backlog->capacity);
    CHAIN_EACH (link, &backlog->readers) {
        struct backlog_reader *reader = CONTAINER_OF(link, struct backlog_reader, link);
        spill(backlog, reader, MIN(start, backlog->end));
        if (reader->offset < start) {
            spool_append(reader->spool, bytes);
            reader->offset = end;
        }
    }
    for (int64_t offset = MAX(start, backlog->end); offset < end;) {
        struct iovec run = run_at(backlog, offset, end);
        memcpy(run.iov_base, bytes.data + (offset - backlog->end), run.iov_len);
        offset += (int64_t)run.iov_len;
    }
    backlog->start = start;
    backlog->end = end;
}

void backlog_settle(struct backlog *backlog) {
    for (struct iovec piece; output_peek(&backlog->fresh, &piece, 1); output_consume(&backlog->fresh, piece.iov_len))
        store(backlog, (struct slice){piece.iov_base, piece.iov_len});
}

void backlog_note_fresh(struct backlog *backlog) {
    if (output_size(&backlog->fresh) > FRESH_MAX_BYTES)
        backlog_settle(backlog);
}

void backlog_set_capacity(struct backlog *backlog, size_t capacity) {
    if (capacity == backlog->capacity)
        return;
    struct memory *memory = backlog->fresh.memory;
    backlog_settle(backlog);
    CHAIN_EACH (link, &backlog->readers)
        spill(backlog, CONTAINER_OF(link, struct backlog_reader, link), backlog->end);
    memory_free(memory, backlog->ring);
    backlog->ring = capacity ? memory_allocate(memory, MEMORY_FIXED, capacity) : NULL;
    backlog->capacity = capacity;
    backlog->start = backlog->end;
}

void backlog_restart(struct backlog *backlog, int64_t offset) {
    CHECK(chain_is_empty(&backlog->readers));
    output_clear(&backlog->fresh);
    backlog->start = backlog->end = offset;
}

bool backlog_attach(struct backlog *backlog, struct backlog_reader *reader, int64_t offset) {
    backlog_settle(backlog);
    if (!backlog->ring || offset < backlog->start || offset > backlog->end)
        return false;
    reader->offset = offset;
    chain_append(&backlog->readers, &reader->link);
    return true;
}

size_t backlog_peek(struct backlog *backlog, const struct backlog_reader *reader, struct iovec *vectors, size_t limit) {
    backlog_settle(backlog);
    if (spool_size(reader->spool))
        return spool_peek(reader->spool, vectors, limit);
    size_t count = 0;
    for (int64_t offset = reader->offset; offset < backlog->end; offset += (int64_t)vectors[count++].iov_len)
        vectors[count] = run_at(backlog, offset, backlog->end);
    return count;
}

void backlog_consume(struct backlog_reader *reader, size_t size) {
    if (spool_size(reader->spool))
        spool_consume(reader->spool, size);
    else
        reader->offset += (int64_t)size;
}
