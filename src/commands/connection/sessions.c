/* The commands by which a client sets up its connection and logs in. */
#include "commands/connection/sessions.h"
#include "access/access.h"
#include "base/number.h"
#include "base/option.h"
#include "commands/installers.h"
#include "runtime/call.h"

static void ping(struct call *call) {
    if (call->argc > 2) {
        call_arity_error(call);
    } else if (call->client->flags & CLIENT_SUBSCRIBED && call->out->protocol == 2) {
        reply_array(call->out, 2);
        reply_bulk(call->out, SLICE("pong"));
        reply_bulk(call->out, call->argc == 2 ? call->argv[1] : SLICE(""));
    } else if (call->argc == 2) {
        reply_bulk(call->out, call->argv[1]);
    } else {
        reply_status(call->out, SLICE("PONG"));
    }
}

static void echo(struct call *call) {
    reply_bulk(call->out, call->argv[1]);
}

static void select_database(struct call *call) {
    uint32_t db;
    if (!call_database(call, call->argv[1], &db) || (db && call_refuse_in_cluster(call, "SELECT is")))
        return;
    call->client->db = db;
    reply_ok(call->out);
}

static void auth(struct call *call) {
    call->secret_from = 1;
    if (call->argc > 3)
        call_syntax_error(call);
    else if (call->argc == 2 && call->instance->access->default_user->needs_no_password)
        call_error(call, "ERR AUTH <password> called without any password configured for the default user. "
                         "Are you sure your configuration is correct?");
    else if (access_log_in(call, call->argc == 3 ? call->argv[1] : SLICE("default"), call->argv[call->argc - 1]))
        reply_ok(call->out);
}

bool session_check_label(struct call *call, struct slice label, struct slice what) {
    if (label.length > SESSION_LABEL_MAX) {
        call_error(call, "ERR %.*s cannot be longer than %d bytes.", CALL_SHOWN(what), SESSION_LABEL_MAX);
        return false;
    }
    for (size_t i = 0; i < label.length; i++) {
        if (label.data[i] < '!' || label.data[i] > '~') {
            call_error(call, "ERR %.*s cannot contain spaces, newlines or special characters.", CALL_SHOWN(what));
            return false;
        }
    }
    return true;
}

struct greeting {
    int64_t protocol;
    const struct slice *credentials, *name;
};

static bool parse_greeting(struct call *call, struct greeting *greeting) {
    if (call->argc < 2)
        return true;
    if (!call_integer(call, call->argv[1], &greeting->protocol,
                      "ERR Protocol version is not an integer or out of range"))
        return false;
    if (greeting->protocol < 2 || greeting->protocol > 3) {
        call_error(call, "NOPROTO unsupported protocol version");
        return false;
    }
    for (size_t i = 2; i < call->argc; i++) {
        if (slice_is(call->argv[i], "auth") && i + 2 < call->argc) {
            greeting->credentials = &call->argv[i + 1];
            i += 2;
        } else if (slice_is(call->argv[i], "setname") && i + 1 < call->argc) {
            greeting->name = &call->argv[++i];
            if (!session_check_label(call, *greeting->name, SLICE("Client names")))
                return false;
        } else {
            call_error(call, "ERR Syntax error in HELLO option '%.*s'", CALL_SHOWN(call->argv[i]));
            return false;
        }
    }
    return true;
}

static void reply_greeting(struct call *call) {
    struct output *out = call->out;
    struct text zone = {0};
    options_get(call->instance->options, SLICE("availability-zone"), &zone);
    reply_map(out, zone.length ? 8 : 7);
    reply_bulk_text(out, "server");
    reply_bulk_text(out, "redis");
    reply_bulk_text(out, "version");
    reply_bulk_text(out, SESSION_REDIS_VERSION);
    reply_bulk_text(out, "proto");
    reply_integer(out, out->protocol);
    reply_bulk_text(out, "id");
    reply_integer(out, (int64_t)call->client->id);
    reply_bulk_text(out, "mode");
    reply_bulk_text(out, call->instance->sharding ? "cluster" : "standalone");
    reply_bulk_text(out, "role");
    reply_bulk_text(out, call->instance->is_replica ? "replica" : "master");
    reply_bulk_text(out, "modules");
    reply_array(out, 0);
    if (zone.length) {
        reply_bulk_text(out, "availability_zone");
        reply_bulk(out, text_slice(&zone));
    }
    text_free(&zone);
}

static void hello(struct call *call) {
    for (size_t i = 1; i < call->argc && !call->secret_from; i++) {
        if (slice_is(call->argv[i], "auth"))
            call->secret_from = i + 1;
    }
    struct client *client = call->client;
    struct greeting greeting = {.protocol = call->out->protocol};
    if (!parse_greeting(call, &greeting) ||
        (greeting.credentials && !access_log_in(call, greeting.credentials[0], greeting.credentials[1])))
        return;
    if (!client_check_authenticated(client)) {
        call_error(call, "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
                         "<proto> AUTH <user> <pass> option can be used to authenticate the client and select the "
                         "RESP protocol version at the same time");
        return;
    }
    if (greeting.name)
        client_set_text(client, &client->name, *greeting.name);
    client->out->protocol = call->out->protocol = (int)greeting.protocol;
    reply_greeting(call);
}

static void reset(struct call *call) {
    if (call->client->flags & (CLIENT_REPLICA | CLIENT_REPLAYING)) {
        call_error(call, "ERR can only reset normal client connections");
        return;
    }
    client_reset(call->client);
    reply_status(call->client->out, SLICE("RESET"));
}

static void quit(struct call *call) {
    reply_ok(call->out);
    if (call->client->connection)
        connection_close_after_replies(call->client->connection);
}

static void tell_time(struct call *call) {
    reply_array(call->out, 2);
    reply_bulk_integer(call->out, call->instance->wall_us / 1000000);
    reply_bulk_integer(call->out, call->instance->wall_us % 1000000);
}

static void readonly(struct call *call) {
    call->client->flags |= CLIENT_READONLY;
    reply_ok(call->out);
}

static void readwrite(struct call *call) {
    call->client->flags &= ~(uint32_t)CLIENT_READONLY;
    reply_ok(call->out);
}

#define QUICK (COMMAND_FAST | COMMAND_ANY_TIME)
#define HANDSHAKE (QUICK | COMMAND_NO_SCRIPT | COMMAND_NO_AUTH | COMMAND_WHILE_BUSY)
#define LEAVING (HANDSHAKE | COMMAND_WHILE_SUBSCRIBED | COMMAND_NEVER_QUEUED)

static const struct command_row connection_rows[] = {
    {"ping", ping, -1, COMMAND_FAST | COMMAND_WHILE_SUBSCRIBED | COMMAND_REPLAYABLE, NO_KEYS, "[message]",
     "Answers PONG, or the message."},
    {"echo", echo, 2, QUICK, NO_KEYS, "message", "Answers the message."},
    {"select", select_database, 2, QUICK | CONCERNS(SUBJECT_NEXT_DATABASE) | COMMAND_REPLAYABLE, NO_KEYS, "index",
     "Switches the connection to another database."},
    {"auth", auth, -2, HANDSHAKE, NO_KEYS, "[username] password", "Logs in, as `default` unless a user is named."},
    {"hello", hello, -1, HANDSHAKE, NO_KEYS, "[protover [AUTH username password] [SETNAME clientname]]",
     "Picks the protocol's version and describes the server."},
    {"reset", reset, 1, LEAVING, NO_KEYS, "", "Makes the connection as new."},
    {"quit", quit, -1, LEAVING, NO_KEYS, "", "Closes the connection once its replies are sent."},
    {"readonly", readonly, 1, QUICK, NO_KEYS, "",
     "Accepted for clients that always send it; replicas serve reads anyway."},
    {"readwrite", readwrite, 1, QUICK, NO_KEYS, "", "Undoes READONLY."},
};

static const struct command_row server_rows[] = {
    {"time", tell_time, 1, QUICK, NO_KEYS, "", "The server's clock, in seconds and microseconds."},
};

void sessions_install(struct instance *instance) {
    access_install(instance);
    command_table_add(instance->commands, "connection", connection_rows, COUNT_OF(connection_rows), NULL);
    command_table_add(instance->commands, "server", server_rows, COUNT_OF(server_rows), NULL);
}
