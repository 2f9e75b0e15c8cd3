#include "memory/buffer.h"

#include "base/check.h"

void *buffer_extend(struct buffer *buffer, size_t size) {
    size_t length = buffer->length + size;
    if (length > buffer->capacity || !buffer->data) {
        /* A large block grows in place and doubles only when it moves, so it need not be charged ahead. */
        size_t capacity = 64;
        while (capacity < length && capacity <= MEMORY_SLAB_MAX_BYTES)
            capacity *= 2;
        buffer->data = memory_resize(buffer->memory, buffer->kind, buffer->data, MAX(capacity, length));
        buffer->capacity = memory_block_size(buffer->memory, buffer->data);
    }
    buffer->length = length;
    return buffer->data + length - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_free(struct buffer *buffer) {
    memory_free(buffer->memory, buffer->data);
    buffer->data = NULL;
    buffer->length = buffer->capacity = 0;
}
