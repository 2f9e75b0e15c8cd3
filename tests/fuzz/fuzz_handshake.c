/* A primary's answers to a replica that connects, a line each. The first byte chooses the replica's settings. */
#include <stdlib.h>

#include "fuzz/support/server.h"
#include "fuzz/support/target.h"
#include "replication/handshake.h"
#include "replication/history.h"

#define PASSWORD "\x7f\x01password"

/* It is never started, and the handshake only reads its options, so one serves every input. */
static struct server server;

static void destroy_server(void) {
    server_destroy(&server);
}

static void check_outcome(const struct handshake *handshake, enum handshake_outcome outcome, const struct text *error) {
    CHECK((outcome == HANDSHAKE_FAILED) == (error->length > 0));
    CHECK(!error->length || (!strpbrk(error->data, "\r\n") && !strstr(error->data, PASSWORD)));
    if (outcome == HANDSHAKE_CONTINUE || outcome == HANDSHAKE_IMAGE)
        CHECK(strspn(handshake->position.id, "0123456789abcdef") == ID_LENGTH && handshake->position.offset >= 0);
    if (outcome == HANDSHAKE_IMAGE)
        CHECK(!handshake->image_bytes != !handshake->mark[0]);
}

static void converse(struct replication *replication, bool asks_to_take_over, struct slice lines) {
    struct handshake handshake;
    struct text error = {0};
    enum handshake_outcome outcome = HANDSHAKE_GOES_ON;
    handshake_start(&handshake, replication, asks_to_take_over);
    while (lines.length && outcome == HANDSHAKE_GOES_ON) {
        outcome = handshake_hear(&handshake, slice_cut(&lines, '\n'), &error);
        check_outcome(&handshake, outcome, &error);
    }
    handshake_free(&handshake);
    text_free(&error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    if (!server.instance) {
        server_create(&server);
        CHECK(atexit(destroy_server) == 0);
    }
    struct replication replication = {
        .instance = server.instance,
        .settings = {.password = {.data = PASSWORD, .length = data[0] & 1 ? strlen(PASSWORD) : 0},
                     .user = data[0] & 2 ? "user" : "",
                     .announced_host = data[0] & 4 ? "host" : "",
                     .announced_port = 6379}};
    history_draw_id(replication.history.id);
    backlog_init(&replication.history.backlog, server.instance->memory);
    if (data[0] & 8)
        backlog_set_capacity(&replication.history.backlog, 16 * KIB);
    converse(&replication, data[0] & 16, target_input(data + 1, size - 1));
    backlog_set_capacity(&replication.history.backlog, 0);
    return 0;
}
