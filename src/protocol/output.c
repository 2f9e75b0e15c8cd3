#include "protocol/output.h"

#include "memory/blob.h"

enum {
    CHUNK_MIN_BYTES = 1024,
    CHUNK_MAX_BYTES = 16384
};

struct output_chunk {
    struct output_chunk *next;
    char *start, *stop; /* the unsent bytes; the open chunk's stop at the output's cursor */
    struct blob *blob;  /* which holds them, or NULL when `data` does */
    char data[];
};

void output_init(struct output *output, struct memory *memory) {
    *output = (struct output){.memory = memory, .protocol = 2};
}

static bool is_open(const struct output *output, const struct output_chunk *chunk) {
    return chunk == output->last && output->cursor;
}

static size_t unsent_bytes(const struct output *output, const struct output_chunk *chunk) {
    return (size_t)((is_open(output, chunk) ? output->cursor : chunk->stop) - chunk->start);
}

static void seal(struct output *output) {
    if (!output->cursor)
        return;
    output->last->stop = output->cursor;
    output->sealed_bytes += (size_t)(output->cursor - output->last->start);
    output->cursor = output->end = NULL;
}

static void free_first(struct output *output) {
    struct output_chunk *chunk = output->first;
    if (is_open(output, chunk))
        output->cursor = output->end = NULL;
    else
        output->sealed_bytes -= unsent_bytes(output, chunk);
    output->first = chunk->next;
    if (!output->first)
        output->last = NULL;
    if (chunk->blob)
        blob_release(output->memory, chunk->blob);
    output->chunk_bytes -= memory_block_size(output->memory, chunk);
    memory_free(output->memory, chunk);
}

void output_clear(struct output *output) {
    while (output->first)
        free_first(output);
    output->overflowed = false;
}

size_t output_size(const struct output *output) {
    return output->sealed_bytes + (output->cursor ? (size_t)(output->cursor - output->last->start) : 0);
}

static struct output_chunk *link_chunk(struct output *output, size_t size) {
    seal(output);
    struct output_chunk *chunk = memory_allocate(output->memory, MEMORY_BUFFER, size);
    *chunk = (struct output_chunk){.start = chunk->data, .stop = chunk->data};
    *(output->last ? &output->last->next : &output->first) = chunk;
    output->last = chunk;
    output->chunk_bytes += memory_block_size(output->memory, chunk);
    return chunk;
}

/* Sizes come in few steps, so that queues of all lengths share few classes of slab. */
static void open_chunk(struct output *output, size_t wanted_bytes) {
    if (UNLIKELY(output->chunk_bytes > OUTPUT_LARGE_BYTES) && output->grew_large && !output->open_marks)
        output->grew_large(output);
    if (UNLIKELY(output->overflowed || (output->limit_bytes && output->chunk_bytes > output->limit_bytes))) {
        output_clear(output);
        output->overflowed = true;
    }
    size_t size = CHUNK_MIN_BYTES;
    if (!output->first)
        wanted_bytes += output->usual_bytes;
    while (size < CHUNK_MAX_BYTES && size <= output->chunk_bytes + wanted_bytes + sizeof(struct output_chunk))
        size *= 4;
    struct output_chunk *chunk = link_chunk(output, size);
    output->cursor = chunk->data;
    output->end = (char *)chunk + size;
}

void output_add_chunk(struct output *output) {
    open_chunk(output, OUTPUT_RESERVE_MAX);
}

void output_refer(struct output *output, struct blob *blob, struct slice bytes) {
    struct output_chunk *chunk = output->last;
    if (!chunk || chunk->blob != blob || chunk->stop != bytes.data) {
        chunk = link_chunk(output, sizeof *chunk);
        blob->references++;
        chunk->blob = blob;
        chunk->start = chunk->stop = blob->data + (bytes.data - blob->data);
    }
    chunk->stop += bytes.length;
    output->sealed_bytes += bytes.length;
}

void output_append(struct output *output, struct slice bytes) {
    struct blob *blob = blob_behind(output->memory, bytes);
    if (blob) {
        output_refer(output, blob, bytes);
        return;
    }
    while (bytes.length && !UNLIKELY(output->overflowed)) {
        if (output->cursor == output->end)
            open_chunk(output, bytes.length);
        size_t size = MIN(bytes.length, (size_t)(output->end - output->cursor));
        memcpy(output->cursor, bytes.data, size);
        output->cursor += size;
        bytes = (struct slice){bytes.data + size, bytes.length - size};
    }
}

static void forget_chunks(struct output *output) {
    output->first = output->last = NULL;
    output->cursor = output->end = NULL;
    output->sealed_bytes = output->chunk_bytes = 0;
}

void output_transfer(struct output *to, struct output *from) {
    to->overflowed |= from->overflowed;
    /* Copying a little is better than leaving a trail of chunks that are nearly empty. */
    while (from->first && output_size(from) < CHUNK_MIN_BYTES) {
        output_append(to, (struct slice){from->first->start, unsent_bytes(from, from->first)});
        free_first(from);
    }
    from->overflowed = false;
    if (!from->first)
        return;
    seal(to);
    *(to->last ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    to->cursor = from->cursor;
    to->end = from->end;
    to->sealed_bytes += from->sealed_bytes;
    to->chunk_bytes += from->chunk_bytes;
    forget_chunks(from);
}

void output_prepend(struct output *to, struct output *from) {
    if (!from->first)
        return;
    if (to->first) {
        seal(from);
    } else {
        to->last = from->last;
        to->cursor = from->cursor;
        to->end = from->end;
    }
    from->last->next = to->first;
    to->first = from->first;
    to->sealed_bytes += from->sealed_bytes;
    to->chunk_bytes += from->chunk_bytes;
    forget_chunks(from);
}

void output_take(struct output *output, char *to, size_t size) {
    while (size) {
        size_t part = MIN(size, unsent_bytes(output, output->first));
        to = mempcpy(to, output->first->start, part);
        output_consume(output, part);
        size -= part;
    }
}

size_t output_weight(const struct output *output, size_t size) {
    size_t weight = 0, seen = 0;
    for (const struct output_chunk *chunk = output->first; chunk && seen < size; chunk = chunk->next) {
        size_t length = unsent_bytes(output, chunk);
        weight += memory_block_size(output->memory, chunk) + (chunk->blob ? length / chunk->blob->references : 0);
        seen += length;
    }
    return weight;
}

size_t output_peek(const struct output *output, struct iovec *vectors, size_t limit) {
    size_t count = 0;
    for (const struct output_chunk *chunk = output->first; chunk && count < limit; chunk = chunk->next) {
        vectors[count] = (struct iovec){chunk->start, unsent_bytes(output, chunk)};
        count += vectors[count].iov_len > 0;
    }
    return count;
}

void output_consume(struct output *output, size_t size) {
    while (output->first && unsent_bytes(output, output->first) <= size) {
        size -= unsent_bytes(output, output->first);
        free_first(output);
    }
    if (!size)
        return;
    CHECK(output->first);
    output->first->start += size;
    if (!is_open(output, output->first))
        output->sealed_bytes -= size;
}

struct output_mark output_leave_mark(struct output *output) {
    char *at = output_reserve(output, OUTPUT_MARK_BYTES);
    output->open_marks++;
    output->cursor += OUTPUT_MARK_BYTES;
    return (struct output_mark){output->last, at};
}

void output_fill_mark(struct output *output, struct output_mark mark, struct slice bytes) {
    CHECK(bytes.length <= OUTPUT_MARK_BYTES);
    output->open_marks--;
    if (output->overflowed)
        return;
    size_t gap = OUTPUT_MARK_BYTES - bytes.length;
    char **stop = is_open(output, mark.chunk) ? &output->cursor : &mark.chunk->stop;
    memcpy(mark.at, bytes.data, bytes.length);
    memmove(mark.at + bytes.length, mark.at + OUTPUT_MARK_BYTES, (size_t)(*stop - mark.at) - OUTPUT_MARK_BYTES);
    *stop -= gap;
    if (!is_open(output, mark.chunk))
        output->sealed_bytes -= gap;
}
