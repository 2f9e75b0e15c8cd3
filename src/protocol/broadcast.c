#include "protocol/broadcast.h"

#include "memory/blob.h"

enum {
    BLOCK_MIN_BYTES = 256,
    BLOCK_MAX_BYTES = MEMORY_SLAB_MAX_BYTES - sizeof(struct blob)
};

void broadcast_clear(struct broadcast *broadcast, struct memory *memory) {
    if (broadcast->block)
        blob_release(memory, broadcast->block);
    *broadcast = (struct broadcast){0};
}

/* Blocks double, so that an output which refers to one keeps little alive that is not its own. */
static void make_space(struct broadcast *broadcast, struct memory *memory, size_t size) {
    if (broadcast->block && broadcast->capacity - broadcast->block->length >= size)
        return;
    size_t capacity = MAX(size, MIN(MAX(2 * broadcast->capacity, BLOCK_MIN_BYTES), BLOCK_MAX_BYTES));
    broadcast_clear(broadcast, memory);
    broadcast->block = memory_allocate(memory, MEMORY_BUFFER, sizeof(struct blob) + capacity);
    *broadcast->block = (struct blob){.references = 1};
    broadcast->capacity = capacity;
}

static struct broadcast_piece copy(struct blob *block, struct slice bytes) {
    char *at = memcpy(block->data + block->length, bytes.data, bytes.length);
    block->length += bytes.length;
    return (struct broadcast_piece){block, {at, bytes.length}};
}

void broadcast_store(struct broadcast *broadcast, struct memory *memory, const struct slice *parts, size_t count,
                     struct broadcast_message *message) {
    CHECK(count <= BROADCAST_PARTS_MAX);
    size_t copied_bytes = 0;
    for (size_t i = 0; i < count; i++)
        copied_bytes += blob_behind(memory, parts[i]) ? 0 : parts[i].length;
    make_space(broadcast, memory, copied_bytes);
    message->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!parts[i].length)
            continue;
        struct blob *blob = blob_behind(memory, parts[i]);
        struct broadcast_piece piece =
            blob ? (struct broadcast_piece){blob, parts[i]} : copy(broadcast->block, parts[i]);
        if (!blob && message->count && message->pieces[message->count - 1].blob == piece.blob) {
            message->pieces[message->count - 1].bytes.length += piece.bytes.length;
        } else {
            piece.blob->references++;
            message->pieces[message->count++] = piece;
        }
    }
}

void broadcast_append(struct output *output, const struct broadcast_message *message) {
    for (size_t i = 0; i < message->count; i++)
        output_refer(output, message->pieces[i].blob, message->pieces[i].bytes);
}

void broadcast_message_free(struct broadcast_message *message, struct memory *memory) {
    for (; message->count; message->count--)
        blob_release(memory, message->pieces[message->count - 1].blob);
}
