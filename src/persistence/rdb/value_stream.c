#include "persistence/rdb/value_stream.h"

enum {
    GAP_PIECE_BYTES = 32 * KIB
};

void rdb_value_stream_open(struct rdb_value_stream *stream, struct memory *memory) {
    struct buffer empty = {.memory = memory, .kind = MEMORY_BUFFER};
    *stream = (struct rdb_value_stream){.bytes = empty, .gaps = empty};
}

void rdb_value_stream_close(struct rdb_value_stream *stream) {
    buffer_free(&stream->bytes);
    buffer_free(&stream->gaps);
}

static struct rdb_gap *next_gap(const struct rdb_value_stream *stream) {
    struct rdb_gap *gaps = (struct rdb_gap *)(void *)stream->gaps.data;
    return stream->gap_index < stream->gaps.length / sizeof *gaps ? &gaps[stream->gap_index] : NULL;
}

bool rdb_value_stream_next(struct rdb_value_stream *stream, struct rdb_encoder *encoder, const struct object *value,
                           struct slice *piece) {
    if (stream->offset == stream->bytes.length && !next_gap(stream)) {
        if (stream->is_encoded)
            return false;
        stream->bytes.length = stream->gaps.length = stream->offset = stream->gap_index = 0;
        encoder->gaps = &stream->gaps;
        stream->cursor = rdb_encode_piece(encoder, &stream->bytes, value, stream->cursor);
        encoder->gaps = NULL;
        stream->is_encoded = !stream->cursor;
    }
    struct rdb_gap *gap = next_gap(stream);
    if (gap && gap->offset == stream->offset) {
        *piece = (struct slice){gap->bytes.data, MIN(gap->bytes.length, GAP_PIECE_BYTES)};
        gap->bytes = (struct slice){gap->bytes.data + piece->length, gap->bytes.length - piece->length};
        stream->gap_index += !gap->bytes.length;
    } else {
        size_t end = gap ? gap->offset : stream->bytes.length;
        *piece = (struct slice){buffer_slice(&stream->bytes).data + stream->offset, end - stream->offset};
        stream->offset = end;
    }
    return true;
}
