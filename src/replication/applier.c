#include "replication/applier.h"

#include "base/clock.h"
#include "keyspace/prefetch.h"
#include "replication/audience.h"

enum {
    BATCH_REQUESTS = PREFETCH_KEYS_MAX,
    BATCH_ARGUMENTS = 1024,
    /* Readers get their turn after this long, however heavy the commands are. */
    SLICE_US = 1000,
};

static const struct command *resolve(const struct applier *applier, const struct request *request) {
    return command_table_resolve_real(applier->client->instance->commands, request->argv, request->argc);
}

static bool may_wait(const struct applier *applier, const struct command *command) {
    return command && command->row.flags & COMMAND_GROWS && !replay_is_in_transaction(&applier->replay);
}

static struct output *destination(struct applier *applier, const struct command *command) {
    bool is_held = replay_is_in_transaction(&applier->replay) || (command && command->row.flags & COMMAND_OPENS_QUEUE);
    return is_held ? &applier->transaction : &applier->replication->history.backlog.fresh;
}

/* The request's bytes are in its destination. They join the history first, since a snapshot may be cut as soon as it
   has run. */
static bool apply(struct applier *applier, const struct command *command, const struct request *request) {
    if (command && command->row.flags & COMMAND_RUNS_QUEUE)
        output_transfer(&applier->replication->history.backlog.fresh, &applier->transaction);
    if (!replay_apply(&applier->replay, command, request))
        return text_fail(applier->error, "%s", applier->replay.failure.data);
    audience_note_relayed(applier->replication, command, output_size(&applier->transaction));
    return true;
}

static void record(struct observer *observer, const struct call *call) {
    struct applier *applier = CONTAINER_OF(observer, struct applier, recorder);
    struct output *fresh = &applier->replication->history.backlog.fresh;
    if (call->client != applier->client || call->nested)
        return;
    if (applier->unrecorded.length)
        output_append(fresh, applier->unrecorded);
    else
        output_transfer(fresh, &applier->transaction);
}

/* A snapshot may also be cut while it waits, so its bytes join the history only as it ends. */
static bool apply_or_wait(struct applier *applier, const struct command *command, const struct request *request,
                          struct slice bytes) {
    applier->unrecorded = bytes;
    chain_append(&applier->client->instance->observers, &applier->recorder.link);
    bool is_applied = replay_apply(&applier->replay, command, request);
    chain_remove(&applier->recorder.link);
    if (LIKELY(is_applied)) {
        audience_note_relayed(applier->replication, command, 0);
        return true;
    }
    output_clear(&applier->transaction);
    return replay_is_waiting(&applier->replay) || text_fail(applier->error, "%s", applier->replay.failure.data);
}

static bool is_out_of_time(const struct applier *applier) {
    return (double)(clock_ticks() - applier->start_ticks) * applier->client->instance->us_per_tick > SLICE_US;
}

/* Takes the whole requests that `input` starts with, up to a batch. */
static bool apply_batch(struct applier *applier, struct slice *input) {
    struct slice arguments[BATCH_ARGUMENTS], bytes[BATCH_REQUESTS];
    struct coming_key keys[BATCH_REQUESTS];
    struct request requests[BATCH_REQUESTS];
    struct slice rest = *input;
    size_t count = 0, used = 0, size, argc;
    while (count < BATCH_REQUESTS && (size = request_parse(rest, arguments + used, BATCH_ARGUMENTS - used, &argc))) {
        requests[count] = (struct request){.argv = arguments + used, .argc = argc};
        keys[count] = (struct coming_key){.key = arguments[used + (argc > 1)], .to_write = true};
        bytes[count++] = (struct slice){rest.data, size};
        rest = (struct slice){rest.data + size, rest.length - size};
        used += argc;
    }
    prefetch_coming(applier->client->instance->keyspace, applier->client->db, keys, count);
    for (size_t i = 0; i < count && !(i && is_out_of_time(applier)); i++) {
        const struct command *command = resolve(applier, &requests[i]);
        bool can_wait = may_wait(applier, command);
        if (!can_wait)
            output_append(destination(applier, command), bytes[i]);
        if (!(can_wait ? apply_or_wait(applier, command, &requests[i], bytes[i])
                       : apply(applier, command, &requests[i])))
            return false;
        if (UNLIKELY(replay_is_waiting(&applier->replay)))
            break;
        *input = (struct slice){input->data + bytes[i].length, input->length - bytes[i].length};
    }
    return true;
}

static void drop_assembler(struct applier *applier) {
    if (applier->assembler)
        assembler_destroy(applier->assembler);
    applier->assembler = NULL;
    applier->assembled_bytes = 0;
    applier->is_assembled = false;
}

/* The request is encoded afresh, which shares a large value where keeping the input would copy it. */
static bool apply_assembled(struct applier *applier) {
    const struct request *request = assembler_request(applier->assembler);
    const struct command *command = resolve(applier, request);
    bool can_wait = may_wait(applier, command);
    struct output *to = can_wait ? &applier->transaction : destination(applier, command);
    size_t size = output_size(to);
    reply_array(to, request->argc);
    for (size_t i = 0; i < request->argc; i++)
        reply_bulk(to, request->argv[i]);
    if (output_size(to) - size != applier->assembled_bytes && !request->refused)
        return text_fail(applier->error, "the stream is damaged: a command is not in plain RESP");
    if (!(can_wait ? apply_or_wait(applier, command, request, SLICE("")) : apply(applier, command, request)))
        return false;
    if (!replay_is_waiting(&applier->replay))
        drop_assembler(applier);
    return true;
}

static bool assemble(struct applier *applier, struct slice *input) {
    static const struct assembler_limits no_limits = {.bulk_bytes = SIZE_MAX, .request_bytes = SIZE_MAX};
    size_t length = input->length;
    enum assembler_state state = assembler_feed(applier->assembler, input, &no_limits);
    applier->assembled_bytes += length - input->length;
    if (state == ASSEMBLER_HUNGRY)
        return true;
    if (state != ASSEMBLER_COMPLETE)
        return text_fail(applier->error, "the stream is damaged: %s", assembler_error(applier->assembler));
    applier->is_assembled = true;
    return apply_assembled(applier);
}

static bool apply_some(struct applier *applier, struct slice *input) {
    const char *start = input->data;
    if (applier->assembler)
        return applier->is_assembled ? apply_assembled(applier) : assemble(applier, input);
    if (*start == '\n') {
        output_append(destination(applier, NULL), SLICE("\n"));
        *input = (struct slice){start + 1, input->length - 1};
        return true;
    }
    if (*start != '*')
        return text_fail(applier->error, "the stream is damaged: a command is not in plain RESP");
    if (!apply_batch(applier, input))
        return false;
    if (input->data == start && !replay_is_waiting(&applier->replay))
        applier->assembler = assembler_create(applier->client->instance->memory);
    return true;
}

bool applier_feed(struct applier *applier, struct slice *input, struct text *error) {
    applier->error = error;
    applier->client->active_us = applier->client->instance->monotonic_us;
    applier->start_ticks = clock_ticks();
    while ((input->length || applier->is_assembled) && !replay_is_waiting(&applier->replay) &&
           !is_out_of_time(applier)) {
        if (!apply_some(applier, input))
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
    *applier =
        (struct applier){.replication = replication, .client = client, .pending_offset = -1, .synced_offset = -1};
    applier->recorder.ran = record;
    output_init(&applier->transaction, replication->instance->memory);
    replay_open(&applier->replay, client);
    client->db = (uint32_t)MAX(replication->history.db, 0);
    replication->history.applier = client;
}

void applier_close(struct applier *applier) {
    if (!applier->client)
        return;
    replay_close(&applier->replay);
    applier->replication->history.db = applier->client->db;
    applier->replication->history.applier = applier->client = NULL;
    drop_assembler(applier);
    output_clear(&applier->transaction);
}
