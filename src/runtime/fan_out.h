/* One push for many clients. Its bytes are stored once for each version of RESP, and their outputs refer to them. */
#pragma once

#include "protocol/broadcast.h"
#include "runtime/client.h"

enum {
    FAN_OUT_LANES = 32,
    PUSH_STRINGS_MAX = 4
};

/* Start from {.memory = m}. Pushes for one audience share a lane, and so lie end to end. */
struct fan_out {
    struct memory *memory;
    struct fan_out_lane {
        const void *audience;
        struct broadcast versions[2];
    } lanes[FAN_OUT_LANES];
};

/* An array of bulk strings on its way. */
struct push {
    struct fan_out *fan_out;
    struct fan_out_lane *lane; /* NULL when there are too few receivers for sharing to pay */
    const struct slice *strings;
    size_t count;
    struct broadcast_message versions[2];
};

/* `audience` is any address that stands for these receivers. `strings` must last until fan_out_end. */
void fan_out_begin(struct push *push, struct fan_out *fan_out, const void *audience, size_t receivers,
                   const struct slice *strings, size_t count);
void fan_out_send(struct push *push, struct client *client);
void fan_out_end(struct push *push);
/* Lets go of the blocks that are being filled. Call it now and then, and last. */
void fan_out_clear(struct fan_out *fan_out);
