#include "commands/dispatch.h"

#include "base/clock.h"
#include "base/log.h"
#include "commands/effects.h"
#include "commands/unsupported.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/prefetch.h"
#include "keyspace/room.h"
#include "keyspace/rules.h"
#include "memory/blob.h"

enum {
    ARGUMENT_OVERHEAD_BYTES = 8,
    /* A request that stores nothing may be this large whatever the memory, so that reads and deletes always go on. */
    FREE_REQUEST_BYTES = MIB,
    /* One client's replies may take as much as maxmemory, within these bounds. */
    REPLY_LIMIT_MIN_BYTES = 64 * MIB,
    SHOWN_BYTES = 128,
    HTTP_WARNING_PERIOD_US = 60 * 1000000,
};

#define REPLY_LIMIT_MAX_BYTES (4 * GIB)

enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_POSTPONED
};

void dispatch_prepare(struct call *call, struct client *client, struct command *command, const struct slice *argv,
                      size_t argc) {
    struct instance *instance = client->instance;
    *call = (struct call){.instance = instance,
                          .keyspace = instance->keyspace,
                          .memory = instance->memory,
                          .client = client,
                          .out = client->out,
                          .command = command,
                          .module = command ? command->module : NULL,
                          .argv = argv,
                          .argc = argc,
                          .flags = command ? command->row.flags : 0};
}

/* A web page can make a browser post to this port, with commands in the body. */
static bool close_if_http(struct call *call) {
    struct connection *connection = call->client->connection;
    if (!connection || !(slice_is(call->argv[0], "post") || slice_is(call->argv[0], "host:")))
        return false;
    struct instance *instance = call->instance;
    if (instance->monotonic_us >= instance->next_http_warning_us) {
        char address[CONNECTION_ADDRESS_SIZE];
        connection_peer_address(connection, address);
        log_write(
            instance->log, LOG_LEVEL_WARNING,
            "Closing client %s: it speaks HTTP, which belongs on http-port. A web page may be attacking this port",
            address);
        instance->next_http_warning_us = instance->monotonic_us + HTTP_WARNING_PERIOD_US;
    }
    connection_close(connection);
    return true;
}

static void reply_unknown(struct call *call) {
    struct text shown = {0};
    const char *feature = unsupported_feature(call->argv[0]);
    if (feature) {
        call_error(call, "ERR unknown %scommand '%.*s': Ebb does not support %s", call->command ? "sub" : "",
                   CALL_SHOWN(call->argv[call->command ? 1 : 0]), feature);
    } else if (call->command) {
        command_append_capitals(call->command, &shown);
        call_error(call, "ERR unknown subcommand '%.*s'. Try %s HELP.", CALL_SHOWN(call->argv[1]),
                   text_slice(&shown).data);
    } else if (!close_if_http(call)) {
        for (size_t i = 1; i < call->argc && shown.length < SHOWN_BYTES; i++)
            text_printf(&shown, "'%.*s' ", (int)MIN(call->argv[i].length, SHOWN_BYTES - shown.length),
                        call->argv[i].data);
        call_error(call, "ERR unknown command '%.*s', with args beginning with: %s", CALL_SHOWN(call->argv[0]),
                   text_slice(&shown).data);
    }
    text_free(&shown);
}

static bool is_unknown(const struct call *call) {
    return !call->command || (call->command->subcommands && call->argc > 1);
}

static bool is_well_formed(struct call *call) {
    if (UNLIKELY(is_unknown(call)))
        reply_unknown(call);
    else if (UNLIKELY(!command_accepts(call->command, call->argc)))
        call_arity_error(call);
    else
        return true;
    return false;
}

enum verdict dispatch_ask_gates(struct call *call) {
    CHAIN_EACH (link, &call->instance->gates) {
        struct gate *gate = CONTAINER_OF(link, struct gate, link);
        enum verdict verdict = gate->check(gate, call);
        if (verdict == VERDICT_REFUSE || (verdict == VERDICT_POSTPONE && !(call->client->flags & CLIENT_SCRIPT)))
            return verdict;
    }
    return VERDICT_PASS;
}

size_t dispatch_room_needed(const struct call *call) {
    if (!(call->command->row.flags & COMMAND_GROWS))
        return 0;
    size_t bytes = 0;
    for (size_t i = 1; i < call->argc; i++) {
        bool is_kept = call->flags & COMMAND_KEEPS_BLOBS && blob_behind(call->memory, call->argv[i]);
        bytes += ARGUMENT_OVERHEAD_BYTES + (is_kept ? 0 : call->argv[i].length);
    }
    return bytes;
}

bool dispatch_admit(void *owner, const struct request_growth *growth) {
    const struct client *client = owner;
    struct keyspace *keyspace = client->instance->keyspace;
    if (!room_limit(keyspace) || client->flags & CLIENT_REPLAYING)
        return true;
    const struct command *command = command_table_find(client->instance->commands, growth->name);
    bool stores = command && command->row.flags & COMMAND_GROWS;
    if (!stores && growth->held_bytes + growth->declared_bytes <= FREE_REQUEST_BYTES)
        return true;
    /* Nothing may move while another client's script runs. */
    return room_could_fit(keyspace, growth->declared_bytes) &&
           (client->instance->call || room_make(keyspace, growth->more_bytes));
}

static void send_effects(struct call *call, bool is_outermost) {
    struct effects *effects = call->instance->effects;
    struct effect own = {.db = call->client->db, .argv = call->argv, .argc = call->argc};
    bool has_own = call->changed && !call->propagated;
    if (UNLIKELY(rules_await_enforcement(call->keyspace))) {
        if (has_own)
            effects_emit(effects, &own);
        has_own = false;
        rules_enforce(call->keyspace);
    }
    if (is_outermost)
        effects_finish(effects, has_own ? &own : NULL);
    else if (has_own)
        effects_emit(effects, &own);
}

static void tell_observers(struct call *call) {
    struct instance *instance = call->instance;
    if (UNLIKELY(call->duration_us >= instance->slow_us) && instance->slow_us >= 0 && instance->slow_observer)
        instance->slow_observer->ran(instance->slow_observer, call);
    CHAIN_EACH (link, &instance->observers) {
        struct observer *observer = CONTAINER_OF(link, struct observer, link);
        observer->ran(observer, call);
    }
}

/* Takes the ticks of the start and returns those of the end: a pipeline then reads the counter once a command. */
static inline uint64_t run(struct call *call, uint64_t start_ticks) {
    struct instance *instance = call->instance;
    struct command *command = call->command;
    bool is_outermost = !instance->call;
    uint64_t first_effect = effects_position(instance->effects);
    if (is_outermost)
        instance->call = call;
    command->row.run(call);
    send_effects(call, is_outermost);
    if (effects_position(instance->effects) != first_effect)
        call->client->last_effect = effects_position(instance->effects);
    if (is_outermost)
        instance->call = NULL;
    if (UNLIKELY(call->pushes)) {
        output_transfer(call->client->out, call->pushes);
        memory_free(call->memory, call->pushes);
        call->pushes = NULL;
    }
    uint64_t end_ticks = clock_ticks();
    int64_t ticks = MAX((int64_t)(end_ticks - start_ticks), 0);
    command->ticks += (uint64_t)ticks;
    command->calls++;
    command->failed_calls += call->failed;
    instance->stats.commands++;
    call->duration_us = (int64_t)((double)ticks * instance->us_per_tick);
    tell_observers(call);
    return end_ticks;
}

void dispatch_run(struct call *call) {
    run(call, clock_ticks());
}

static bool is_allowed_in_session(struct call *call) {
    struct client *client = call->client;
    if (!(call->flags & COMMAND_NO_AUTH) && !client_check_authenticated(client))
        call_error(call, "NOAUTH Authentication required.");
    else if (client->flags & CLIENT_IN_MULTI && call->command->row.flags & COMMAND_NO_MULTI)
        call_error(call, "ERR Command '%s' not allowed inside a transaction", call->command->row.name);
    else if (client->flags & CLIENT_SUBSCRIBED && client->out->protocol == 2 &&
             !(call->flags & COMMAND_WHILE_SUBSCRIBED))
        call_error(
            call,
            "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in "
            "this context",
            call->command->row.name);
    else if (client->flags & (CLIENT_REPLICA | CLIENT_MONITOR) &&
             call->flags & (COMMAND_WRITE | COMMAND_READONLY | COMMAND_MAY_REPLICATE))
        call_error(call, "ERR Replica can't interact with the keyspace");
    return !call->failed;
}

static bool has_room(struct call *call) {
    if (!(call->flags & COMMAND_GROWS) || !room_limit(call->keyspace))
        return true;
    size_t bytes = call->flags & COMMAND_RUNS_QUEUE ? call->client->queued_bytes : dispatch_room_needed(call);
    /* Nothing may move while another client's script runs. */
    return call->instance->call ? room_could_fit(call->keyspace, bytes) : room_make(call->keyspace, bytes);
}

static inline enum verdict check(struct call *call, bool was_refused) {
    const uint32_t special = CLIENT_IN_MULTI | CLIENT_SUBSCRIBED | CLIENT_REPLICA | CLIENT_MONITOR;
    const struct client *client = call->client;
    if (UNLIKELY(was_refused)) {
        call_memory_error(call);
        return VERDICT_REFUSE;
    }
    if (!is_well_formed(call))
        return VERDICT_REFUSE;
    if (UNLIKELY(client->flags & CLIENT_REPLAYING))
        return VERDICT_PASS;
    if (UNLIKELY((client->flags & (special | CLIENT_AUTHENTICATED)) != CLIENT_AUTHENTICATED) &&
        !is_allowed_in_session(call))
        return VERDICT_REFUSE;
    enum verdict verdict = dispatch_ask_gates(call);
    if (verdict != VERDICT_PASS || has_room(call))
        return verdict;
    call_memory_error(call);
    return VERDICT_REFUSE;
}

static void reject(struct call *call) {
    if (!is_unknown(call))
        call->command->rejected_calls++;
    if (call->aborts_queue)
        call->instance->abandon_queue(call);
    else if (call->client->flags & CLIENT_IN_MULTI)
        call->client->flags |= CLIENT_MULTI_FAILED;
}

static inline enum outcome check_and_run(struct call *call, bool was_refused, uint64_t *ticks) {
    struct client *client = call->client;
    if (UNLIKELY(call->flags & COMMAND_RUNS_QUEUE)) {
        /* Some flags permit, and those must not pass from a queued command to the whole transaction. */
        call->flags |=
            client->queued_flags & (COMMAND_WRITE | COMMAND_READONLY | COMMAND_GROWS | COMMAND_MAY_REPLICATE);
        call->flags &= ~(client->queued_lacks & COMMAND_ANY_TIME);
        call->aborts_queue = true;
    }
    client->last_command = call->command;
    enum verdict verdict = check(call, was_refused);
    if (UNLIKELY(verdict == VERDICT_POSTPONE))
        return OUTCOME_POSTPONED;
    if (UNLIKELY(verdict == VERDICT_REFUSE)) {
        reject(call);
        return OUTCOME_FAILED;
    }
    call->aborts_queue = false;
    if (UNLIKELY(client->flags & CLIENT_IN_MULTI) && !(call->flags & COMMAND_NEVER_QUEUED))
        call->instance->queue(call);
    else
        *ticks = run(call, *ticks);
    return call->failed ? OUTCOME_FAILED : OUTCOME_DONE;
}

/* For a client whose replies are off, or for which nothing is due. */
static enum outcome serve_specially(struct call *call, bool was_refused, uint64_t *ticks) {
    struct client *client = call->client;
    uint32_t flags = client->flags;
    struct output muted;
    output_init(&muted, call->memory);
    muted.protocol = client->out->protocol;
    muted.limit_bytes = MIB;
    if (flags & (CLIENT_REPLY_OFF | CLIENT_REPLY_SKIP))
        call->out = &muted;
    client->flags &= ~(uint32_t)CLIENT_REPLY_SKIP;
    if (flags & CLIENT_REPLAYING)
        timeline_set_replaying(call->keyspace, true);
    enum outcome outcome = check_and_run(call, was_refused, ticks);
    if (flags & CLIENT_REPLAYING)
        timeline_set_replaying(call->keyspace, false);
    if (outcome == OUTCOME_POSTPONED)
        client->flags |= flags & CLIENT_REPLY_SKIP;
    if (flags & CLIENT_REPLY_OFF && !(client->flags & CLIENT_REPLY_OFF))
        output_transfer(client->out, &muted);
    output_clear(&muted);
    call->out = client->out;
    return outcome;
}

static inline enum outcome serve(struct client *client, struct command *command, const struct request *request,
                                 uint64_t *ticks) {
    struct instance *instance = client->instance;
    struct call call;
    instance_refresh_clock(instance, *ticks);
    dispatch_prepare(&call, client, command, request->argv, request->argc);
    enum outcome outcome = UNLIKELY(client->flags & (CLIENT_REPLY_OFF | CLIENT_REPLY_SKIP | CLIENT_REPLAYING))
                               ? serve_specially(&call, request->refused, ticks)
                               : check_and_run(&call, request->refused, ticks);
    if (UNLIKELY(!chain_is_empty(&instance->tasks)))
        instance_run_tasks(instance);
    return outcome;
}

bool dispatch_request(struct client *client, const struct slice *argv, size_t argc) {
    uint64_t ticks = clock_ticks();
    struct command *command = command_table_resolve(client->instance->commands, argv, argc);
    return serve(client, command, &(struct request){.argv = argv, .argc = argc}, &ticks) == OUTCOME_DONE;
}

/* Finds each request's command, and starts loading its first key. */
static void preview(const struct client *client, const struct request *requests, size_t count,
                    struct command **commands, struct coming_key *keys) {
    for (size_t i = 0; i < count; i++) {
        struct command *command = command_table_resolve(client->instance->commands, requests[i].argv, requests[i].argc);
        size_t first = command ? (size_t)command->row.keys.first : 0;
        bool has_key = first && first < requests[i].argc;
        commands[i] = command;
        keys[i].key = has_key ? requests[i].argv[first] : (struct slice){0};
        keys[i].to_write = has_key && command->row.flags & COMMAND_WRITE;
    }
    prefetch_coming(client->instance->keyspace, client->db, keys, count);
}

/* Clients nearly always share a database. One that does not only loses the head start. */
void dispatch_foresee(void *const *owners, const struct request *requests, size_t count) {
    struct command *commands[CONNECTION_BATCH_MAX];
    struct coming_key keys[CONNECTION_BATCH_MAX];
    CHECK(count > 0 && count <= CONNECTION_BATCH_MAX);
    preview(owners[0], requests, count, commands, keys);
}

size_t dispatch_batch(void *owner, const struct request *requests, size_t count) {
    struct client *client = owner;
    struct instance *instance = client->instance;
    struct command *commands[CONNECTION_BATCH_MAX];
    struct coming_key keys[CONNECTION_BATCH_MAX];
    CHECK(count <= CONNECTION_BATCH_MAX);
    preview(client, requests, count, commands, keys);
    size_t limit_bytes = room_limit(instance->keyspace), taken = 0;
    if (!(client->flags & CLIENT_REPLICA))
        client->out->limit_bytes = limit_bytes ? MAX(limit_bytes, REPLY_LIMIT_MIN_BYTES) : REPLY_LIMIT_MAX_BYTES;
    uint64_t ticks = clock_ticks();
    for (; taken < count && connection_is_ready(client->connection); taken++) {
        prefetch_offer_hash(instance->keyspace, keys[taken].key.data ? &keys[taken] : NULL);
        if (UNLIKELY(instance->stopping) ||
            serve(client, commands[taken], &requests[taken], &ticks) == OUTCOME_POSTPONED) {
            chain_append(&instance->postponed, &client->postponed_link);
            connection_pause(client->connection);
            break;
        }
    }
    prefetch_offer_hash(instance->keyspace, NULL);
    client->active_us = instance->monotonic_us;
    return taken;
}
