#include "runtime/replay.h"

#include "runtime/dispatch.h"

enum {
    SHOWN_BYTES = 64,
    SHOWN_REPLY_BYTES = 160,
};

/* Whoever wrote the log, or answers at the primary's address, may change data but may not run the server. */
static bool is_replayable(const struct command *command) {
    return command->row.flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE | COMMAND_REPLAYABLE);
}

static void note_failure(struct replay *replay, const struct slice *argv, size_t argc) {
    if (replay->failure.length)
        return;
    text_printf(&replay->failure, "cannot apply");
    for (size_t i = 0; i < MIN(argc, 2); i++) {
        text_printf(&replay->failure, " ");
        text_append_quoted(&replay->failure, (struct slice){argv[i].data, MIN(argv[i].length, SHOWN_BYTES)});
    }
    struct iovec first;
    if (!output_peek(&replay->replies, &first, 1))
        return;
    struct slice reply = {first.iov_base, first.iov_len};
    /* The first command of a transaction replies after the header of its array. */
    if (*reply.data == '*')
        slice_cut(&reply, '\n');
    if (!reply.length || *reply.data != '-')
        return;
    /* The reply's end may repeat arguments, which are users' data. */
    reply = (struct slice){reply.data + 1, MIN(reply.length - 1, SHOWN_REPLY_BYTES)};
    reply = slice_cut(&reply, '\r');
    reply = slice_cut(&reply, ',');
    text_printf(&replay->failure, ": %.*s", (int)reply.length, reply.data);
}

static void watch_transaction(struct observer *observer, const struct call *call) {
    struct replay *replay = CONTAINER_OF(observer, struct replay, observer);
    if (call->client != replay->client)
        return;
    if (call->failed)
        note_failure(replay, call->argv, call->argc);
    output_clear(&replay->replies);
}

bool replay_apply(struct replay *replay, const struct command *command, const struct request *request) {
    text_free(&replay->failure);
    if (command && command->row.flags & COMMAND_RUNS_QUEUE)
        chain_append(&replay->client->instance->observers, &replay->observer.link);
    bool is_applied = !request->refused && (!command || is_replayable(command)) &&
                      dispatch_request(replay->client, request->argv, request->argc);
    chain_remove(&replay->observer.link);
    if (!is_applied)
        note_failure(replay, request->argv, request->argc);
    output_consume(&replay->replies, output_size(&replay->replies));
    return is_applied;
}

void replay_open(struct replay *replay, struct client *client) {
    *replay = (struct replay){.client = client, .observer.ran = watch_transaction};
    output_init(&replay->replies, client->instance->memory);
    client->out = &replay->replies;
    client->flags |= CLIENT_REPLAYING;
    client_set_authenticated(client, true);
}

void replay_close(struct replay *replay) {
    if (replay->client->connection)
        replay->client->out = connection_output(replay->client->connection);
    replay->client = NULL;
    output_clear(&replay->replies);
    text_free(&replay->failure);
}
