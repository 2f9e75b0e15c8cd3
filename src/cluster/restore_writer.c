#include "cluster/restore_writer.h"

#include "keyspace/expiry/timeline.h"
#include "protocol/header.h"
#include "protocol/reply.h"
#include "types/value.h"

enum {
    AT_ONCE_BYTES = 32 * KIB,
    FRAME_BYTES = 1 + 2 + RDB_CHECKSUM_BYTES, /* the type, the version and the checksum */
    /* Compression costs more than it saves, unless it keeps a payload under the other side's proto-max-bulk-len. */
    COMPRESS_FROM_BYTES = 256 * MIB,
};

static struct rdb_encoder fresh_encoder(const struct restore_writer *writer, const struct object *object) {
    return (struct rdb_encoder){.keyspace = writer->keyspace,
                                .dialect = writer->request.dialect,
                                .compress =
                                    value_bytes(keyspace_memory(writer->keyspace), object) > COMPRESS_FROM_BYTES};
}

static void write_head(const struct restore_writer *writer, const struct object *object, struct output *to) {
    const struct restore_request *request = &writer->request;
    bool is_timed = request->deadline_ms != NO_DEADLINE;
    int64_t unix_ms = timeline_to_unix(writer->keyspace, request->deadline_ms);
    reply_array(to, (size_t)4 + is_timed + request->replaces);
    reply_bulk(to, request->command);
    reply_bulk(to, object_key(object));
    reply_bulk_integer(to, is_timed ? MAX(unix_ms, 1) : 0);
}

static void write_tail(const struct restore_request *request, struct output *to) {
    if (request->replaces)
        reply_bulk_text(to, "REPLACE");
    if (request->deadline_ms != NO_DEADLINE)
        reply_bulk_text(to, "ABSTTL");
}

void restore_writer_begin(struct restore_writer *writer, struct keyspace *keyspace, const struct object *object,
                          struct restore_request request, struct output *to) {
    struct memory *memory = keyspace_memory(keyspace);
    *writer = (struct restore_writer){.keyspace = keyspace, .request = request, .length = FRAME_BYTES};
    writer->encoder = writer->first_encoder = fresh_encoder(writer, object);
    if (value_bytes(memory, object) > AT_ONCE_BYTES) {
        writer->view = value_freeze(memory, object);
        rdb_value_stream_open(&writer->stream, memory);
        return;
    }
    struct buffer payload = {.memory = memory, .kind = MEMORY_BUFFER};
    rdb_encode_payload(&writer->encoder, &payload, object);
    write_head(writer, object, to);
    reply_bulk(to, buffer_slice(&payload));
    write_tail(&request, to);
    buffer_free(&payload);
}

static void write_part(struct restore_writer *writer, struct output *to, struct slice bytes) {
    writer->checksum = rdb_checksum(writer->checksum, bytes);
    writer->length -= bytes.length;
    output_append(to, bytes);
}

static void begin_payload(struct restore_writer *writer, struct output *to) {
    writer->is_measured = true;
    writer->encoder = writer->first_encoder;
    rdb_value_stream_close(&writer->stream);
    rdb_value_stream_open(&writer->stream, to->memory);
    write_head(writer, writer->view, to);
    to->cursor = header_write(output_reserve(to, HEADER_MAX_BYTES), '$', (int64_t)writer->length);
    write_part(writer, to, (struct slice){&(char){(char)rdb_payload_type(&writer->encoder, writer->view)}, 1});
}

static void end_payload(struct restore_writer *writer, struct output *to) {
    uint16_t version = rdb_payload_version(&writer->encoder, writer->view);
    write_part(writer, to, (struct slice){(const char *)&version, sizeof version});
    uint64_t checksum = writer->checksum;
    write_part(writer, to, (struct slice){(const char *)&checksum, sizeof checksum});
    output_append(to, SLICE("\r\n"));
    write_tail(&writer->request, to);
    writer->is_torn = writer->length != 0;
    restore_writer_abandon(writer);
}

/* A payload's length comes before it, so the value is encoded twice: to be measured, and to be sent. */
void restore_writer_continue(struct restore_writer *writer, struct output *to) {
    struct slice piece;
    bool has_piece = rdb_value_stream_next(&writer->stream, &writer->encoder, writer->view, &piece);
    if (has_piece && writer->is_measured)
        write_part(writer, to, piece);
    else if (has_piece)
        writer->length += piece.length;
    else if (writer->is_measured)
        end_payload(writer, to);
    else
        begin_payload(writer, to);
}

void restore_writer_abandon(struct restore_writer *writer) {
    if (!writer->view)
        return;
    rdb_value_stream_close(&writer->stream);
    keyspace_discard(writer->keyspace, writer->view);
    writer->view = NULL;
}
