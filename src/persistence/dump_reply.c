/* A payload's length comes before it. A large one is therefore encoded twice, to be measured and to be sent. */
#include "persistence/dump_reply.h"

#include "persistence/rdb/value_stream.h"
#include "protocol/header.h"
#include "runtime/long_reply.h"
#include "types/value.h"

enum {
    AT_ONCE_BYTES = 128 * KIB,
    FRAME_BYTES = 1 + 2 + RDB_CHECKSUM_BYTES /* the type, the version and the checksum */
};

struct payload_reply {
    struct long_reply base;
    struct connection *connection;
    struct rdb_encoder fresh_encoder, encoder;
    struct rdb_value_stream stream;
    uint64_t length, checksum;
    bool is_measured;
};

static void send_part(struct payload_reply *reply, struct slice bytes) {
    reply->checksum = rdb_checksum(reply->checksum, bytes);
    reply->length -= bytes.length;
    output_append(reply->base.out, bytes);
}

static void begin_sending(struct payload_reply *reply) {
    struct output *out = reply->base.out;
    reply->is_measured = true;
    reply->encoder = reply->fresh_encoder;
    rdb_value_stream_close(&reply->stream);
    rdb_value_stream_open(&reply->stream, out->memory);
    out->cursor = header_write(output_reserve(out, HEADER_MAX_BYTES), '$', (int64_t)reply->length);
    send_part(reply, (struct slice){&(char){(char)rdb_payload_type(&reply->encoder, reply->base.values[0])}, 1});
}

static void end_sending(struct payload_reply *reply) {
    uint16_t version = rdb_payload_version(&reply->encoder, reply->base.values[0]);
    send_part(reply, (struct slice){(const char *)&version, sizeof version});
    uint64_t checksum = reply->checksum;
    send_part(reply, (struct slice){(const char *)&checksum, sizeof checksum});
    output_append(reply->base.out, SLICE("\r\n"));
    /* Only a step of the clock between the passes, with deadlines at the end of their range, can bring this about. */
    if (reply->length)
        connection_close(reply->connection);
}

static bool write_payload(struct long_reply *base) {
    struct payload_reply *reply = CONTAINER_OF(base, struct payload_reply, base);
    struct slice piece;
    if (rdb_value_stream_next(&reply->stream, &reply->encoder, base->values[0], &piece)) {
        if (reply->is_measured)
            send_part(reply, piece);
        else
            reply->length += piece.length;
    } else if (!reply->is_measured) {
        begin_sending(reply);
    } else {
        end_sending(reply);
        return false;
    }
    return true;
}

static void release(struct long_reply *base) {
    rdb_value_stream_close(&CONTAINER_OF(base, struct payload_reply, base)->stream);
}

void dump_reply(struct call *call, struct rdb_encoder encoder, const struct object *value) {
    if (long_reply_is_whole(call) || value_bytes(call->memory, value) <= AT_ONCE_BYTES) {
        struct buffer payload = {.memory = call->memory, .kind = MEMORY_BUFFER};
        rdb_encode_payload(&encoder, &payload, value);
        reply_bulk(call->out, buffer_slice(&payload));
        buffer_free(&payload);
        return;
    }
    struct payload_reply reply = {
        .base = {.write = write_payload, .release = release, .values = &value, .value_count = 1},
        .connection = call->client->connection,
        .fresh_encoder = encoder,
        .encoder = encoder,
        .length = FRAME_BYTES};
    rdb_value_stream_open(&reply.stream, call->memory);
    long_reply_run(call, &reply.base, sizeof reply);
}
