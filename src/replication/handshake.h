/* What a replica says to its primary before the stream starts, and what the answers mean. It does no I/O. */
#pragma once

#include "replication/state.h"

enum handshake_outcome {
    HANDSHAKE_GOES_ON,
    HANDSHAKE_FAILED,
    HANDSHAKE_CONTINUE, /* under `position.id` */
    HANDSHAKE_IMAGE,    /* of `position`; it is `image_bytes` long, or ends with `mark` if that is not empty */
};

struct handshake {
    const struct replication *replication;
    bool asks_to_take_over;
    struct buffer requests; /* for the owner to send and to empty */
    int step;
    size_t options_left;

    struct rdb_position position;
    uint64_t image_bytes;
    char mark[ID_LENGTH + 1];
};

void handshake_start(struct handshake *handshake, const struct replication *replication, bool asks_to_take_over);
/* Takes one line, without its end. The password is never part of `error`. */
enum handshake_outcome handshake_hear(struct handshake *handshake, struct slice line, struct text *error);
/* Whether the primary has promised an image. */
bool handshake_awaits_image(const struct handshake *handshake);
void handshake_free(struct handshake *handshake);
