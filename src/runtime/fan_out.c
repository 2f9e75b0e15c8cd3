#include "runtime/fan_out.h"

#include "protocol/header.h"
#include "runtime/call.h"

enum {
    SHARING_MIN_RECEIVERS = 3
};

_Static_assert(2 * PUSH_STRINGS_MAX + 1 <= BROADCAST_PARTS_MAX, "each string and each gap is a part");

static void clear_lane(struct fan_out_lane *lane, struct memory *memory) {
    for (size_t i = 0; i < COUNT_OF(lane->versions); i++)
        broadcast_clear(&lane->versions[i], memory);
    lane->audience = NULL;
}

void fan_out_clear(struct fan_out *fan_out) {
    for (size_t i = 0; i < FAN_OUT_LANES; i++)
        clear_lane(&fan_out->lanes[i], fan_out->memory);
}

void fan_out_begin(struct push *push, struct fan_out *fan_out, const void *audience, size_t receivers,
                   const struct slice *strings, size_t count) {
    CHECK(count <= PUSH_STRINGS_MAX);
    push->fan_out = fan_out;
    push->strings = strings;
    push->count = count;
    push->versions[0].count = push->versions[1].count = 0;
    push->lane = NULL;
    if (receivers < SHARING_MIN_RECEIVERS)
        return;
    push->lane = &fan_out->lanes[((uintptr_t)audience * UINT64_C(0x9e3779b97f4a7c15) >> 32) % FAN_OUT_LANES];
    if (push->lane->audience != audience)
        clear_lane(push->lane, fan_out->memory);
    push->lane->audience = audience;
}

static void store(struct push *push, bool is_resp3) {
    char framing[(PUSH_STRINGS_MAX + 1) * (HEADER_MAX_BYTES + 2)];
    struct slice parts[BROADCAST_PARTS_MAX];
    size_t count = 0;
    char *start = framing, *at = header_write(framing, is_resp3 ? '>' : '*', (int64_t)push->count);
    for (size_t i = 0; i < push->count; i++) {
        at = header_write(at, '$', (int64_t)push->strings[i].length);
        parts[count++] = (struct slice){start, (size_t)(at - start)};
        parts[count++] = push->strings[i];
        start = at;
        at = header_end_line(at);
    }
    parts[count++] = (struct slice){start, (size_t)(at - start)};
    broadcast_store(&push->lane->versions[is_resp3], push->fan_out->memory, parts, count, &push->versions[is_resp3]);
}

void fan_out_send(struct push *push, struct client *client) {
    if (connection_is_closing(client->connection))
        return;
    struct output *out = call_push_output(client);
    if (push->lane) {
        bool is_resp3 = out->protocol == 3;
        if (!push->versions[is_resp3].count)
            store(push, is_resp3);
        broadcast_append(out, &push->versions[is_resp3]);
    } else {
        reply_push(out, push->count);
        for (size_t i = 0; i < push->count; i++)
            reply_bulk(out, push->strings[i]);
    }
    connection_push_soon(client->connection);
}

void fan_out_end(struct push *push) {
    for (size_t i = 0; i < COUNT_OF(push->versions); i++)
        broadcast_message_free(&push->versions[i], push->fan_out->memory);
}
