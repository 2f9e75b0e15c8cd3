/* Requests: parsed where they lie when they have arrived whole, and assembled piece by piece otherwise. */
#pragma once

#include "memory/buffer.h"

struct request {
    const struct slice *argv;
    size_t argc;  /* at least 1 */
    bool refused; /* it could not be given memory, and only its name was kept */
};

/* Parses one whole, well-formed RESP array of at most `limit` strings, and returns its size in bytes. Returns 0 for
   anything else, be it incomplete, inline or malformed: that is the assembler's work. */
size_t request_parse(struct slice input, struct slice *argv, size_t limit, size_t *argc);

/* A copy in one block that outlives the input. It shares blobs. */
struct request *request_copy_as(struct memory *memory, enum memory_kind kind, const struct slice *argv, size_t argc);
static inline struct request *request_copy(struct memory *memory, const struct slice *argv, size_t argc) {
    return request_copy_as(memory, MEMORY_FIXED, argv, argc);
}
void request_free(struct memory *memory, struct request *request);
/* Appends the request in RESP. */
void request_encode(struct buffer *to, const struct slice *argv, size_t argc);
