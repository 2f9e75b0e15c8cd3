/* MONITOR: a line for each command that runs. */
#include <inttypes.h>

#include "memory/buffer.h"
#include "protocol/broadcast.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    LINE_MAX_BYTES = 256 * KIB, /* of arguments, before they are escaped */
    HELD_MAX_BYTES = MIB
};

struct monitor {
    struct module module;
    struct observer observer;
    struct buffer clients; /* of struct client * */
    /* A script is observed after its commands but is to be shown before them, so their lines wait here. */
    struct buffer held;
    struct broadcast broadcast;
};

static struct client **clients_of(const struct monitor *monitor, size_t *count) {
    *count = monitor->clients.length / sizeof(struct client *);
    return (struct client **)(void *)monitor->clients.data;
}

static void show(struct monitor *monitor, struct slice lines) {
    if (!lines.length)
        return;
    size_t count;
    struct client **clients = clients_of(monitor, &count);
    struct broadcast_message shared;
    broadcast_store(&monitor->broadcast, monitor->clients.memory, &lines, 1, &shared);
    for (size_t i = 0; i < count; i++) {
        broadcast_append(call_push_output(clients[i]), &shared);
        connection_push_soon(clients[i]->connection);
    }
    broadcast_message_free(&shared, monitor->clients.memory);
}

static void write_line(const struct call *call, struct text *line) {
    const struct client *client = call->client;
    char address[CONNECTION_ADDRESS_SIZE];
    const char *source = client->flags & CLIENT_SCRIPT ? "lua" : "replay";
    if (client->connection) {
        connection_peer_address(client->connection, address);
        source = address;
    }
    int64_t now_us = call->instance->wall_us;
    text_printf(line, "+%" PRId64 ".%06" PRId64 " [%" PRIu32 " %s]", now_us / 1000000, now_us % 1000000, client->db,
                source);
    for (size_t i = 0, room = LINE_MAX_BYTES; i < call->argc; i++) {
        struct slice argument = call->secret_from && i >= call->secret_from ? SLICE("(redacted)") : call->argv[i];
        text_append(line, SLICE(" "));
        text_append_quoted(line, (struct slice){argument.data, MIN(argument.length, room)});
        if (argument.length >= room) {
            text_append(line, SLICE(" \"(truncated)\""));
            break;
        }
        room -= argument.length + 1;
    }
    text_append(line, SLICE("\r\n"));
}

static void observe(struct observer *observer, const struct call *call) {
    struct monitor *monitor = CONTAINER_OF(observer, struct monitor, observer);
    bool in_script = call->client->flags & CLIENT_SCRIPT;
    struct text line = {0};
    if (!(call->flags & (COMMAND_ADMIN | COMMAND_SKIP_MONITOR)))
        write_line(call, &line);
    if (in_script)
        buffer_append(&monitor->held, text_slice(&line).data, line.length);
    else
        show(monitor, text_slice(&line));
    text_free(&line);
    if (!in_script || monitor->held.length > HELD_MAX_BYTES) {
        show(monitor, buffer_slice(&monitor->held));
        buffer_free(&monitor->held);
    }
}

static void run_monitor(struct call *call) {
    struct monitor *monitor = call->module;
    struct client *client = call->client;
    if (call->nested || !client->connection) {
        call_error(call, "ERR MONITOR isn't allowed for DENY BLOCKING client");
        return;
    }
    if (client->flags & (CLIENT_MONITOR | CLIENT_REPLICA))
        return;
    client->flags |= CLIENT_MONITOR;
    if (!monitor->clients.length)
        chain_append(&call->instance->observers, &monitor->observer.link);
    buffer_append(&monitor->clients, &client, sizeof(struct client *));
    reply_ok(call->out);
}

static void forget_client(struct service *service, struct client *client) {
    if (!(client->flags & CLIENT_MONITOR))
        return;
    struct monitor *monitor = module_of(service);
    size_t count, place = 0;
    struct client **clients = clients_of(monitor, &count);
    while (clients[place] != client)
        place++;
    clients[place] = clients[count - 1];
    monitor->clients.length -= sizeof(struct client *);
    if (monitor->clients.length)
        return;
    chain_remove(&monitor->observer.link);
    broadcast_clear(&monitor->broadcast, monitor->clients.memory);
    buffer_free(&monitor->clients);
    buffer_free(&monitor->held);
}

static const struct command_row command_rows[] = {
    {"monitor", run_monitor, 1, COMMAND_OPERATOR, NO_KEYS, "", "Streams every command that runs, without passwords."},
};

void monitor_install(struct instance *instance) {
    struct monitor *monitor =
        module_create(instance, sizeof *monitor, (struct service){.forget_client = forget_client});
    monitor->observer.ran = observe;
    monitor->clients.memory = instance->memory;
    monitor->held = (struct buffer){.memory = instance->memory, .kind = MEMORY_BUFFER};
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), monitor);
}
