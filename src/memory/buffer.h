/* A growing run of bytes, or of structures, in accounted memory. Start from {.memory = m}, with `kind` if not fixed. */
#pragma once

#include "base/slice.h"
#include "memory/memory.h"

struct buffer {
    struct memory *memory;
    enum memory_kind kind;
    char *data;
    size_t length, capacity;
};

/* Adds `size` uninitialised bytes to the length and returns them. Earlier pointers into the buffer become invalid. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
/* Leaves it empty and usable. */
void buffer_free(struct buffer *buffer);

static inline struct slice buffer_slice(const struct buffer *buffer) {
    return (struct slice){buffer->data ? buffer->data : "", buffer->length};
}
