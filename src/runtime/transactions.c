#include "runtime/transactions.h"

#include "base/log.h"
#include "runtime/client_lists.h"
#include "runtime/dispatch.h"
#include "runtime/watches.h"

struct transactions {
    struct service service;
    struct instance *instance;
    struct watchers *watchers;
};

struct queued {
    struct command *command;
    struct request *request;
};

/* Made for the first command that is queued. */
struct transaction {
    struct buffer queue; /* of struct queued */
    size_t bytes;
};

size_t transaction_length(const struct client *client) {
    return client->transaction ? client->transaction->queue.length / sizeof(struct queued) : 0;
}

size_t transaction_bytes(const struct client *client) {
    return client->transaction ? client->transaction->bytes : 0;
}

static const struct queued *queued_at(const struct transaction *transaction, size_t index) {
    return (const struct queued *)(const void *)transaction->queue.data + index;
}

const struct request *transaction_request(const struct client *client, size_t index, const struct command **command) {
    *command = queued_at(client->transaction, index)->command;
    return queued_at(client->transaction, index)->request;
}

const struct command *transaction_command_at(const struct client *client, size_t index,
                                             const struct request **request) {
    *request = queued_at(client->transaction, index)->request;
    return queued_at(client->transaction, index)->command;
}

static void free_transaction(struct memory *memory, struct transaction *transaction) {
    if (!transaction)
        return;
    for (size_t i = 0; i < transaction->queue.length / sizeof(struct queued); i++)
        request_free(memory, queued_at(transaction, i)->request);
    buffer_free(&transaction->queue);
    memory_free(memory, transaction);
}

static void discard(struct transactions *transactions, struct client *client) {
    free_transaction(transactions->instance->memory, client->transaction);
    client->transaction = NULL;
    client->flags &= ~(uint32_t)(CLIENT_IN_MULTI | CLIENT_MULTI_FAILED);
    client->queued_flags = client->queued_lacks = 0;
    client->queued_bytes = 0;
    watches_clear(transactions->watchers, client);
}

static size_t size_in_queue(const struct call *call) {
    size_t bytes = sizeof(struct queued) + sizeof(struct request) + call->argc * sizeof *call->argv;
    for (size_t i = 0; i < call->argc; i++)
        bytes += call->argv[i].length;
    return bytes;
}

static void drop_for_size(struct call *call) {
    struct instance *instance = call->instance;
    log_write(instance->log, LOG_LEVEL_WARNING, "Closing client %llu: its transaction passed client-query-buffer-limit",
              (unsigned long long)call->client->id);
    network_stats(instance->network)->dropped_for_input++;
    call->client->flags |= CLIENT_MULTI_FAILED;
    connection_close(call->client->connection);
}

static void keep(struct call *call, size_t bytes) {
    struct client *client = call->client;
    if (!client->transaction) {
        client->transaction = memory_allocate_zeroed(call->memory, sizeof *client->transaction);
        client->transaction->queue.memory = call->memory;
    }
    struct queued queued = {call->command, request_copy(call->memory, call->argv, call->argc)};
    buffer_append(&client->transaction->queue, &queued, sizeof queued);
    client->transaction->bytes += bytes;
    client->queued_flags |= call->command->row.flags;
    client->queued_lacks |= ~call->command->row.flags;
    client->queued_bytes += admission_room_needed(call);
}

static void queue(struct call *call) {
    const struct client *client = call->client;
    size_t bytes = size_in_queue(call), limit = (size_t)network_settings(call->instance->network)->request_max_bytes;
    if (client->connection && !(client->flags & CLIENT_REPLAYING) && transaction_bytes(client) + bytes > limit) {
        drop_for_size(call);
        return;
    }
    /* A transaction that can only be aborted need not be kept. */
    if (!(client->flags & (CLIENT_MULTI_FAILED | CLIENT_WATCH_FAILED))) {
        /* A write has had room made for its arguments already, and the large ones are in place. */
        if (!(call->flags & COMMAND_GROWS) && !call_may_hold(call, transaction_bytes(client), bytes)) {
            call->client->flags |= CLIENT_MULTI_FAILED;
            return;
        }
        keep(call, bytes);
    }
    reply_status(call->out, SLICE("QUEUED"));
}

static void abandon_queue(struct call *call) {
    discard(call->module, call->client);
}

static void run_multi(struct call *call) {
    call->client->flags |= CLIENT_IN_MULTI;
    reply_ok(call->out);
}

static void run_discard(struct call *call) {
    if (!(call->client->flags & CLIENT_IN_MULTI)) {
        call_error(call, "ERR DISCARD without MULTI");
        return;
    }
    discard(call->module, call->client);
    reply_ok(call->out);
}

static void run_queued(struct call *call) {
    struct client *client = call->client;
    struct transactions *transactions = call->module;
    size_t count = transaction_length(client);
    /* Taken from the client, which one of the commands may reset. */
    struct transaction *transaction = client->transaction;
    client->transaction = NULL;
    watches_clear(transactions->watchers, client);
    reply_array(call->out, count);
    for (size_t i = 0; i < count && !call->instance->execution->is_aborted; i++) {
        const struct queued *queued = queued_at(transaction, i);
        struct call inner;
        dispatch_prepare(&inner, client, queued->command, queued->request->argv, queued->request->argc);
        inner.out = call->out;
        inner.nested = true;
        dispatch_run_admitted(&inner);
        if (inner.failed && client->flags & CLIENT_REPLAYING)
            call->failed = true;
    }
    free_transaction(call->memory, transaction);
}

static void run_exec(struct call *call) {
    struct client *client = call->client;
    if (!(client->flags & CLIENT_IN_MULTI)) {
        call_error(call, "ERR EXEC without MULTI");
        return;
    }
    if (client->flags & CLIENT_MULTI_FAILED)
        call_error(call, "EXECABORT Transaction discarded because of previous errors.");
    else if (!watches_hold(client))
        reply_null_array(call->out);
    else
        run_queued(call);
    discard(call->module, client);
}

static void run_watch(struct call *call) {
    struct transactions *transactions = call->module;
    if (!call_may_hold(call, watches_bytes(call->client), client_lists_bytes_for(call->argv + 1, call->argc - 1)))
        return;
    for (size_t i = 1; i < call->argc; i++)
        watches_add(transactions->watchers, call->client, call->argv[i]);
    reply_ok(call->out);
}

static void run_unwatch(struct call *call) {
    struct transactions *transactions = call->module;
    watches_clear(transactions->watchers, call->client);
    reply_ok(call->out);
}

enum {
    CONTROLS = COMMAND_NO_SCRIPT | COMMAND_ANY_TIME | COMMAND_FAST | COMMAND_WHILE_BUSY,
    EXECUTES = COMMAND_NO_SCRIPT | COMMAND_ANY_TIME | COMMAND_SKIP_SLOWLOG | COMMAND_NEVER_QUEUED | COMMAND_RUNS_QUEUE,
};

static const struct command_row command_rows[] = {
    {"multi", run_multi, 1,
     CONTROLS | COMMAND_NEVER_QUEUED | COMMAND_NO_MULTI | COMMAND_OPENS_QUEUE | COMMAND_REPLAYABLE, NO_KEYS, "",
     "Starts a transaction."},
    {"exec", run_exec, 1, EXECUTES | COMMAND_REPLAYABLE, NO_KEYS, "",
     "Runs the queued commands, unless a watched key has changed."},
    {"discard", run_discard, 1, CONTROLS | COMMAND_NEVER_QUEUED, NO_KEYS, "", "Abandons a transaction."},
    {"watch",
     run_watch,
     -2,
     CONTROLS | COMMAND_NO_MULTI,
     {KEY_RANGE(1, -1, 1, KEY_INSPECTED)},
     "key [key ...]",
     "Makes the next EXEC fail if one of the keys changes, expires or is evicted."},
    {"unwatch", run_unwatch, 1, CONTROLS, NO_KEYS, "", "Forgets all watched keys."},
};

static void forget_client(struct service *service, struct client *client) {
    discard(CONTAINER_OF(service, struct transactions, service), client);
}

static void destroy(struct service *service) {
    struct transactions *transactions = CONTAINER_OF(service, struct transactions, service);
    watchers_destroy(transactions->watchers);
    memory_free(transactions->instance->memory, transactions);
}

void transactions_install(struct instance *instance) {
    struct transactions *transactions = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *transactions);
    *transactions = (struct transactions){.service = {.forget_client = forget_client, .destroy = destroy},
                                          .instance = instance,
                                          .watchers = watchers_create(instance)};
    instance->queue = queue;
    instance->abandon_queue = abandon_queue;
    instance_add_service(instance, &transactions->service);
    command_table_add(instance->commands, "transactions", command_rows, COUNT_OF(command_rows), transactions);
}
