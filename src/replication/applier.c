#include "replication/applier.h"

#include "keyspace/prefetch.h"
#include "runtime/dispatch.h"

enum {
    BATCH_REQUESTS = PREFETCH_KEYS_MAX,
    BATCH_ARGUMENTS = 1024,
    SHOWN_BYTES = 64,
    SHOWN_REPLY_BYTES = 160,
};

/* Whoever answers at the primary's address may change data, but may not run the server. */
static bool belongs_in_stream(const struct command *command) {
    static const char *const harmless[] = {"select",      "multi",        "exec",          "ping",
                                           "script|load", "script|flush", "function|flush"};
    if (command->row.flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE))
        return true;
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        if (strcmp(command->row.name, harmless[i]) == 0)
            return true;
    }
    return false;
}

static void name_command(struct applier *applier, const struct slice *argv, size_t argc) {
    text_printf(applier->error, "cannot apply");
    for (size_t i = 0; i < MIN(argc, 2); i++) {
        text_printf(applier->error, " ");
        text_append_quoted(applier->error, (struct slice){argv[i].data, MIN(argv[i].length, SHOWN_BYTES)});
    }
}

/* The reply's end may repeat arguments, which are users' data. */
static void add_reply(struct applier *applier) {
    struct iovec first;
    if (!output_peek(&applier->replies, &first, 1) || *(char *)first.iov_base != '-')
        return;
    struct slice reply = {(char *)first.iov_base + 1, MIN(first.iov_len - 1, SHOWN_REPLY_BYTES)};
    reply = slice_cut(&reply, '\r');
    reply = slice_cut(&reply, ',');
    text_printf(applier->error, ": %.*s", (int)reply.length, reply.data);
}

static void watch_transaction(struct observer *observer, const struct call *call) {
    struct applier *applier = CONTAINER_OF(observer, struct applier, observer);
    if (call->failed && call->client == applier->client && !applier->error->length) {
        name_command(applier, call->argv, call->argc);
        add_reply(applier);
    }
    output_clear(&applier->replies);
}

static bool run(struct applier *applier, const struct request *request, bool is_exec) {
    struct instance *instance = applier->client->instance;
    if (request->refused)
        return false;
    if (UNLIKELY(slice_is(request->argv[0], "replconf"))) {
        applier->is_asked_for_offset = true;
        return true;
    }
    const struct command *command = command_table_resolve(instance->commands, request->argv, request->argc);
    if (command && !belongs_in_stream(command))
        return false;
    if (is_exec)
        chain_append(&instance->observers, &applier->observer.link);
    bool is_applied = dispatch_request(applier->client, request->argv, request->argc);
    chain_remove(&applier->observer.link);
    return is_applied;
}

/* The request's bytes are in `to`. They join the history first, since a snapshot may be cut as soon as it has run. */
static bool apply(struct applier *applier, const struct request *request, struct output *to) {
    struct history *history = &applier->replication->history;
    bool is_exec = to == &applier->transaction && slice_is(request->argv[0], "exec");
    if (is_exec)
        output_transfer(&history->backlog.fresh, to);
    bool is_applied = run(applier, request, is_exec);
    if (!is_applied && !applier->error->length) {
        name_command(applier, request->argv, request->argc);
        add_reply(applier);
    }
    output_clear(&applier->replies);
    return is_applied;
}

static struct output *destination(struct applier *applier, const struct request *request) {
    bool is_held = applier->client->flags & CLIENT_IN_MULTI || (request && slice_is(request->argv[0], "multi"));
    return is_held ? &applier->transaction : &applier->replication->history.backlog.fresh;
}

/* Takes the whole requests that `input` starts with, up to a batch. */
static bool apply_batch(struct applier *applier, struct slice *input) {
    struct slice arguments[BATCH_ARGUMENTS], bytes[BATCH_REQUESTS];
    struct coming_key keys[BATCH_REQUESTS];
    struct request requests[BATCH_REQUESTS];
    size_t count = 0, used = 0, size, argc;
    while (count < BATCH_REQUESTS && (size = request_parse(*input, arguments + used, BATCH_ARGUMENTS - used, &argc))) {
        requests[count] = (struct request){.argv = arguments + used, .argc = argc};
        keys[count] = (struct coming_key){.key = arguments[used + (argc > 1)], .to_write = true};
        bytes[count++] = (struct slice){input->data, size};
        *input = (struct slice){input->data + size, input->length - size};
        used += argc;
    }
    prefetch_coming(applier->client->instance->keyspace, applier->client->db, keys, count);
    for (size_t i = 0; i < count; i++) {
        struct output *to = destination(applier, &requests[i]);
        output_append(to, bytes[i]);
        if (!apply(applier, &requests[i], to))
            return false;
    }
    return true;
}

static void drop_assembler(struct applier *applier) {
    if (applier->assembler)
        assembler_destroy(applier->assembler);
    applier->assembler = NULL;
    applier->assembled_bytes = 0;
}

/* The request is encoded afresh, which shares a large value where keeping the input would copy it. */
static bool apply_assembled(struct applier *applier, struct slice *input) {
    static const struct assembler_limits no_limits = {.bulk_bytes = SIZE_MAX, .request_bytes = SIZE_MAX};
    size_t length = input->length;
    enum assembler_state state = assembler_feed(applier->assembler, input, &no_limits);
    applier->assembled_bytes += length - input->length;
    if (state == ASSEMBLER_HUNGRY)
        return true;
    if (state != ASSEMBLER_COMPLETE)
        return text_fail(applier->error, "the stream is damaged: %s", assembler_error(applier->assembler));
    const struct request *request = assembler_request(applier->assembler);
    struct output *to = destination(applier, request);
    size_t size = output_size(to);
    reply_array(to, request->argc);
    for (size_t i = 0; i < request->argc; i++)
        reply_bulk(to, request->argv[i]);
    bool is_applied = output_size(to) - size == applier->assembled_bytes || request->refused
                          ? apply(applier, request, to)
                          : text_fail(applier->error, "the stream is damaged: a command is not in plain RESP");
    drop_assembler(applier);
    return is_applied;
}

static bool apply_some(struct applier *applier, struct slice *input) {
    const char *start = input->data;
    if (applier->assembler)
        return apply_assembled(applier, input);
    if (*start == '\n') {
        output_append(destination(applier, NULL), SLICE("\n"));
        *input = (struct slice){start + 1, input->length - 1};
        return true;
    }
    if (*start != '*')
        return text_fail(applier->error, "the stream is damaged: a command is not in plain RESP");
    if (!apply_batch(applier, input))
        return false;
    if (input->data == start)
        applier->assembler = assembler_create(applier->client->instance->memory);
    return true;
}

bool applier_feed(struct applier *applier, struct slice input, struct text *error) {
    applier->error = error;
    applier->client->active_us = applier->client->instance->monotonic_us;
    while (input.length) {
        if (!apply_some(applier, &input))
            return false;
    }
    backlog_note_fresh(&applier->replication->history.backlog);
    return true;
}

int64_t applier_synced_offset(struct applier *applier) {
    const struct replication *replication = applier->replication;
    if (!persistence_is_logging(replication->persistence))
        return applier->pending_offset = applier->synced_offset = -1;
    if (!persistence_has_synced(replication->persistence, applier->pending_position))
        return applier->synced_offset;
    applier->synced_offset = applier->pending_offset;
    applier->pending_offset = replication_offset(replication);
    applier->pending_position = effects_position(replication->instance->effects);
    if (persistence_has_synced(replication->persistence, applier->pending_position))
        applier->synced_offset = applier->pending_offset;
    return applier->synced_offset;
}

void applier_open(struct applier *applier, struct replication *replication, struct client *client) {
    *applier = (struct applier){.replication = replication,
                                .client = client,
                                .observer.ran = watch_transaction,
                                .pending_offset = -1,
                                .synced_offset = -1};
    output_init(&applier->replies, replication->instance->memory);
    output_init(&applier->transaction, replication->instance->memory);
    client->out = &applier->replies;
    client->flags |= CLIENT_REPLAYING;
    client->db = (uint32_t)MAX(replication->history.db, 0);
    client_set_authenticated(client, true);
    replication->history.applier = client;
}

void applier_close(struct applier *applier) {
    if (!applier->client)
        return;
    applier->client->out = connection_output(applier->client->connection);
    applier->replication->history.db = applier->client->db;
    applier->replication->history.applier = applier->client = NULL;
    drop_assembler(applier);
    output_clear(&applier->replies);
    output_clear(&applier->transaction);
}
