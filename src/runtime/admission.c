#include "runtime/admission.h"

#include "base/log.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "keyspace/tenants/quotas.h"
#include "memory/blob.h"
#include "runtime/flights.h"
#include "runtime/quota_check.h"
#include "runtime/rights.h"
#include "runtime/room_queue.h"
#include "runtime/unsupported.h"

enum {
    ARGUMENT_OVERHEAD_BYTES = 8,
    /* A request that stores nothing may be this large whatever the memory, so that reads and deletes always go on. */
    FREE_REQUEST_BYTES = MIB,
    SHOWN_BYTES = 128,
    HTTP_WARNING_PERIOD_US = 60 * 1000000,
};

static struct gate *gate_of(struct chain *link) {
    return CONTAINER_OF(link, struct gate, link);
}

void admission_add_gate(struct instance *instance, struct gate *gate) {
    if (chain_is_linked(&gate->link))
        return;
    struct chain *before = instance->gates.previous;
    while (before != &instance->gates && gate_of(before)->place > gate->place)
        before = before->previous;
    chain_insert_after(before, &gate->link);
}

void admission_remove_gate(struct gate *gate) {
    chain_remove(&gate->link);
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

static bool is_well_formed(struct call *call) {
    if (UNLIKELY(admission_is_unknown(call)))
        reply_unknown(call);
    else if (UNLIKELY(!command_accepts(call->command, call->argc)))
        call_arity_error(call);
    else
        return true;
    return false;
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

static inline enum verdict ask_gates(struct call *call, enum gate_place first, enum gate_place last) {
    CHAIN_EACH (link, &call->instance->gates) {
        struct gate *gate = gate_of(link);
        if (gate->place > last || call_is_replayed(call))
            break;
        enum verdict verdict = gate->place < first ? VERDICT_PASS : gate->check(gate, call);
        if (UNLIKELY(verdict == VERDICT_POSTPONE) && gate->place >= GATE_LOG && gate->place != GATE_PAUSE)
            connection_outlast_input(call->client->connection);
        if (verdict == VERDICT_REFUSE || (verdict == VERDICT_POSTPONE && !(call->client->flags & CLIENT_SCRIPT)))
            return verdict;
    }
    return VERDICT_PASS;
}

enum verdict admission_ask_gates(struct call *call) {
    return ask_gates(call, GATE_ACCESS, GATE_REPLICAS);
}

bool admission_recheck(struct call *call) {
    return ask_gates(call, GATE_ACCESS, GATE_CLUSTER) == VERDICT_PASS;
}

/* The first two gates read the arguments that the command's arity promises, and this call has none. */
static enum verdict ask_gates_by_name(struct call *call) {
    if (call->command->subcommands)
        return VERDICT_PASS;
    return rights_require_command(call) ? ask_gates(call, GATE_CLUSTER + 1, GATE_REPLICAS) : VERDICT_REFUSE;
}

size_t admission_room_needed(const struct call *call) {
    if (!(call->command->row.flags & COMMAND_GROWS))
        return 0;
    size_t bytes = 0;
    for (size_t i = 1; i < call->argc; i++) {
        bool is_kept = call->flags & COMMAND_KEEPS_BLOBS && blob_behind(call->memory, call->argv[i]);
        bytes += ARGUMENT_OVERHEAD_BYTES + (is_kept ? 0 : call->argv[i].length);
    }
    return bytes;
}

/* Only its name is known so far, which is enough for most gates. The error comes when it has arrived. */
static enum verdict foresee_verdict(struct client *client, struct command *command, const struct slice *name) {
    struct instance *instance = client->instance;
    struct call call = {.instance = instance,
                        .keyspace = instance->keyspace,
                        .memory = instance->memory,
                        .client = client,
                        .out = &instance->dropped_replies,
                        .command = command,
                        .argv = name,
                        .argc = 1,
                        .flags = (unsigned)command->row.flags,
                        .is_probe = true};
    output_clear(call.out);
    return ask_gates_by_name(&call);
}

bool admission_allow_growth(void *owner, const struct request_growth *growth) {
    struct client *client = owner;
    struct instance *instance = client->instance;
    if (!room_limit(instance->keyspace) || client->flags & CLIENT_REPLAYING)
        return true;
    struct command *command = command_table_find(instance->commands, growth->name);
    bool stores = command && command->row.flags & COMMAND_GROWS;
    if ((!stores && growth->held_bytes + growth->declared_bytes <= FREE_REQUEST_BYTES) ||
        room_free_bytes(instance->keyspace) >= growth->declared_bytes)
        return true;
    enum verdict verdict = command ? foresee_verdict(client, command, &growth->name) : VERDICT_REFUSE;
    if (verdict == VERDICT_PASS && !room_could_fit(instance->keyspace, growth->declared_bytes) &&
        (instance->execution || room_make_some(instance->keyspace, growth->declared_bytes) == ROOM_NEVER))
        verdict = VERDICT_REFUSE;
    /* Nothing may move while another client's script runs. */
    if (verdict == VERDICT_PASS && !instance->execution) {
        enum room_answer answer = room_queue_ask(client, growth->more_bytes);
        verdict = answer == ROOM_READY ? VERDICT_PASS : answer == ROOM_LATER ? VERDICT_POSTPONE : VERDICT_REFUSE;
    }
    client->flags &= ~(uint32_t)CLIENT_WAITED_FOR_ROOM;
    if (verdict == VERDICT_POSTPONE)
        client_postpone(client);
    return verdict == VERDICT_PASS;
}

static enum verdict reserve(struct call *call) {
    if (UNLIKELY(quotas_are_in_force(call->keyspace)) && call->command->row.flags & COMMAND_GROWS) {
        bool may_wait =
            !call->instance->execution && call->client->connection && !(call->client->flags & CLIENT_IN_MULTI);
        enum quota_verdict verdict = quota_admit(call, may_wait);
        if (verdict == QUOTA_LATER)
            connection_outlast_input(call->client->connection);
        if (verdict != QUOTA_FITS)
            return verdict == QUOTA_LATER ? VERDICT_POSTPONE : VERDICT_REFUSE;
    }
    if (!(call->flags & COMMAND_GROWS) || !room_limit(call->keyspace))
        return VERDICT_PASS;
    size_t bytes = call->flags & COMMAND_RUNS_QUEUE ? call->client->queued_bytes : admission_room_needed(call);
    /* Nothing may move while another client's script runs. */
    enum room_answer answer = !call->instance->execution              ? room_queue_ask(call->client, bytes)
                              : room_could_fit(call->keyspace, bytes) ? ROOM_READY
                                                                      : ROOM_NEVER;
    if (LIKELY(answer != ROOM_NEVER))
        return answer == ROOM_READY ? VERDICT_PASS : VERDICT_POSTPONE;
    call_memory_error(call);
    return VERDICT_REFUSE;
}

static inline bool has_plain_session(const struct client *client) {
    const uint32_t special = CLIENT_IN_MULTI | CLIENT_SUBSCRIBED | CLIENT_REPLICA | CLIENT_MONITOR | CLIENT_REPLAYING;
    return (client->flags & (special | CLIENT_AUTHENTICATED)) == CLIENT_AUTHENTICATED;
}

static NEVER_INLINE enum verdict take_every_step(struct call *call, bool was_refused) {
    const struct client *client = call->client;
    if (UNLIKELY(was_refused) && call->command) {
        if (ask_gates_by_name(call) != VERDICT_REFUSE)
            call_memory_error(call);
        return VERDICT_REFUSE;
    }
    if (!is_well_formed(call))
        return VERDICT_REFUSE;
    if (UNLIKELY(client->flags & CLIENT_REPLAYING)) {
        room_recover(call->keyspace, admission_room_needed(call));
        return VERDICT_PASS;
    }
    if (UNLIKELY(!has_plain_session(client)) && !is_allowed_in_session(call))
        return VERDICT_REFUSE;
    enum verdict verdict = admission_ask_gates(call);
    if (UNLIKELY(rules_have_flights(call->keyspace)) && verdict == VERDICT_PASS &&
        call->flags & COMMAND_JOINS_FLIGHTS && !flights_admit(call->instance->flights, call))
        return VERDICT_POSTPONE;
    return verdict == VERDICT_PASS ? reserve(call) : verdict;
}

ALWAYS_INLINE enum verdict admission_check(struct call *call, bool was_refused) {
    if (UNLIKELY(was_refused || admission_is_unknown(call) || !command_accepts(call->command, call->argc) ||
                 !has_plain_session(call->client) || !chain_is_empty(&call->instance->gates) ||
                 rules_have_flights(call->keyspace)))
        return take_every_step(call, was_refused);
    bool needs_room =
        call->flags & COMMAND_GROWS && (room_limit(call->keyspace) || quotas_are_in_force(call->keyspace));
    return needs_room ? reserve(call) : VERDICT_PASS;
}
