/* A queue of bytes to send, in chunks. Large strings are referred to, not copied. */
#pragma once

#include <sys/uio.h>

#include "base/check.h"
#include "base/slice.h"
#include "memory/memory.h"

struct blob;
struct output_chunk;

struct output {
    char *cursor, *end; /* the free part of the last chunk */
    struct memory *memory;
    struct output_chunk *first, *last;
    size_t sealed_bytes; /* unsent, in all chunks but the one that `cursor` is in */
    size_t chunk_bytes;  /* the memory that it holds, without the strings that it refers to */
    size_t limit_bytes;  /* on `chunk_bytes`; 0 for none */
    /* Optional. Is called as it grows past OUTPUT_LARGE_BYTES of memory, and may consume any of its bytes. */
    void (*grew_large)(struct output *output);
    uint16_t open_marks;  /* it is not called while there are any */
    bool overflowed;      /* the limit was passed: the contents are garbage, and good only for output_clear */
    uint16_t usual_bytes; /* a hint for the size of its first chunk */
    int protocol;         /* 2 or 3 */
};

/* A place that was left open for a header. */
struct output_mark {
    struct output_chunk *chunk;
    char *at;
};

enum {
    OUTPUT_RESERVE_MAX = 256,
    OUTPUT_MARK_BYTES = 24,
    OUTPUT_LARGE_BYTES = 256 * KIB
};

void output_init(struct output *output, struct memory *memory);
/* Drops all that is queued, and holds no memory afterwards. */
void output_clear(struct output *output);
size_t output_size(const struct output *output);
void output_append(struct output *output, struct slice bytes);
/* Moves all of `from` to the end of `to`. */
void output_transfer(struct output *to, struct output *from);
/* Moves all of `from` to the front of `to`, without a copy. */
void output_prepend(struct output *to, struct output *from);
/* Appends bytes that lie in `blob`, by reference. */
void output_refer(struct output *output, struct blob *blob, struct slice bytes);
/* Copies the first `size` bytes out, and consumes them. */
void output_take(struct output *output, char *to, size_t size);
/* Its part of the memory under about its first `size` bytes: what it shares counts by the number of sharers. */
size_t output_weight(const struct output *output, size_t size);
/* Describes the first unsent bytes in up to `limit` vectors, and returns how many it filled. */
size_t output_peek(const struct output *output, struct iovec *vectors, size_t limit);
void output_consume(struct output *output, size_t size);

/* Marks are filled in the reverse order of their making, and before anything is consumed. */
struct output_mark output_leave_mark(struct output *output);
void output_fill_mark(struct output *output, struct output_mark mark, struct slice bytes);

void output_add_chunk(struct output *output);

/* Room for up to OUTPUT_RESERVE_MAX bytes at `cursor`; move `cursor` past what was written. */
static inline char *output_reserve(struct output *output, size_t size) {
    if (UNLIKELY((uintptr_t)output->end - (uintptr_t)output->cursor < size))
        output_add_chunk(output);
    return output->cursor;
}
