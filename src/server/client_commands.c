/* CLIENT, but for PAUSE and UNPAUSE. */
#include "commands/connection/sessions.h"
#include "runtime/module.h"
#include "server/client_view.h"
#include "server/modules.h"

static void tell_id(struct call *call) {
    reply_integer(call->out, (int64_t)call->client->id);
}

static void get_name(struct call *call) {
    if (call->client->name)
        reply_bulk_text(call->out, call->client->name);
    else
        reply_null(call->out);
}

static void set_label(struct call *call, char **field, struct slice what) {
    struct slice label = call->argv[call->argc - 1];
    if (!session_check_label(call, label, what))
        return;
    client_set_text(call->client, field, label);
    reply_ok(call->out);
}

static void set_name(struct call *call) {
    set_label(call, &call->client->name, SLICE("Client names"));
}

static void set_info(struct call *call) {
    struct slice attribute = call->argv[2];
    if (slice_is(attribute, "lib-name"))
        set_label(call, &call->client->library_name, attribute);
    else if (slice_is(attribute, "lib-ver"))
        set_label(call, &call->client->library_version, attribute);
    else
        call_error(call, "ERR Unrecognized option '%.*s'", CALL_SHOWN(attribute));
}

/* Capabilities that are unknown are ignored, so that a client can offer them to any server. */
static void note_capabilities(struct call *call) {
    for (size_t i = 2; i < call->argc; i++) {
        if (slice_is(call->argv[i], "redirect"))
            call->client->flags |= CLIENT_FOLLOWS_REDIRECTS;
    }
    reply_ok(call->out);
}

static void info(struct call *call) {
    struct text line = {0};
    if (call->client->connection)
        client_describe(call->client, &line);
    reply_verbatim(call->out, text_slice(&line));
    text_free(&line);
}

static void list(struct call *call) {
    struct client_filter filter = {0};
    struct buffer lines = {.memory = call->memory, .kind = MEMORY_BUFFER};
    struct text line = {0};
    if (client_filter_parse(&filter, call)) {
        CHAIN_EACH (link, &call->instance->clients) {
            const struct client *client = CONTAINER_OF(link, struct client, link);
            if (!client_filter_matches(&filter, client, call))
                continue;
            line.length = 0;
            client_describe(client, &line);
            buffer_append(&lines, line.data, line.length);
        }
        reply_verbatim(call->out, buffer_slice(&lines));
    }
    text_free(&line);
    buffer_free(&lines);
    client_filter_free(&filter);
}

static int64_t kill_matching(struct call *call, const struct client_filter *filter) {
    int64_t killed = 0;
    CHAIN_EACH (link, &call->instance->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (connection_is_closing(client->connection) || !client_filter_matches(filter, client, call))
            continue;
        killed++;
        if (client == call->client)
            connection_close_after_replies(client->connection);
        else
            connection_close(client->connection);
    }
    return killed;
}

static void kill_clients(struct call *call) {
    struct client_filter filter = {.skips_caller = call->argc > 3};
    if (call->argc == 3) {
        filter.required[CRITERION_ADDRESS] = (struct client_condition){.given = true, .text = call->argv[2]};
        if (kill_matching(call, &filter))
            reply_ok(call->out);
        else
            call_error(call, "ERR No such client");
    } else if (client_filter_parse(&filter, call)) {
        reply_integer(call->out, kill_matching(call, &filter));
    }
    client_filter_free(&filter);
}

static void unblock(struct call *call) {
    bool with_error = call->argc == 4 && slice_is(call->argv[3], "error");
    int64_t id;
    if (call->argc > 4) {
        call_subcommand_error(call);
        return;
    }
    if (call->argc == 4 && !with_error && !slice_is(call->argv[3], "timeout")) {
        call_error(call, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
        return;
    }
    if (!call_integer(call, call->argv[2], &id, NULL))
        return;
    struct suspension *suspension = NULL;
    CHAIN_EACH (link, &call->instance->clients) {
        const struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->id == (uint64_t)id)
            suspension = client->suspension;
    }
    if (suspension)
        suspension->interrupt(suspension, with_error ? WAKE_ERROR : WAKE_TIMEOUT);
    reply_integer(call->out, suspension != NULL);
}

static void choose_replies(struct call *call) {
    struct client *client = call->client;
    if (slice_is(call->argv[2], "on")) {
        client->flags &= ~(uint32_t)(CLIENT_REPLY_OFF | CLIENT_REPLY_SKIP);
        reply_ok(client->out); /* even if this command's reply was to be dropped */
    } else if (slice_is(call->argv[2], "off")) {
        client->flags |= CLIENT_REPLY_OFF;
    } else if (slice_is(call->argv[2], "skip")) {
        client->flags |= client->flags & CLIENT_REPLY_OFF ? 0 : CLIENT_REPLY_SKIP;
    } else {
        call_syntax_error(call);
    }
}

static void switch_flag(struct call *call, uint32_t flag) {
    if (!slice_is(call->argv[2], "on") && !slice_is(call->argv[2], "off")) {
        call_syntax_error(call);
        return;
    }
    call->client->flags = slice_is(call->argv[2], "on") ? call->client->flags | flag : call->client->flags & ~flag;
    reply_ok(call->out);
}

static void no_evict(struct call *call) {
    switch_flag(call, CLIENT_NO_EVICT);
    if (call->client->connection)
        connection_set_spared(call->client->connection, call->client->flags & CLIENT_NO_EVICT);
}

static void no_touch(struct call *call) {
    switch_flag(call, CLIENT_NO_TOUCH);
}

#define OWN (COMMAND_NO_SCRIPT | COMMAND_ANY_TIME)
#define FILTERS                                                                                                     \
    "[ID id [id ...]] [TYPE type] [ADDR address] [LADDR address] [USER user] [NAME name] [LIB-NAME name] [LIB-VER " \
    "version] [DB index] [FLAGS flags] [IP ip] [CAPA capabilities] [MAXAGE seconds] [IDLE seconds] [SKIPME YES|NO]"

static const struct command_row command_rows[] = {
    {"client|id", tell_id, 2, OWN, NO_KEYS, "", "The connection's id."},
    {"client|getname", get_name, 2, OWN, NO_KEYS, "", "The connection's name."},
    {"client|setname", set_name, 3, OWN, NO_KEYS, "name", "Names the connection."},
    {"client|setinfo", set_info, 4, OWN, NO_KEYS, "LIB-NAME|LIB-VER value", "Says which library the client uses."},
    {"client|capa", note_capabilities, -3, OWN, NO_KEYS, "capability [capability ...]",
     "Says what the client can do. Ebb never redirects."},
    {"client|info", info, 2, OWN, NO_KEYS, "", "Describes the connection."},
    {"client|list", list, -2, COMMAND_OPERATOR, NO_KEYS, FILTERS,
     "Describes the connections that match. NOT- before a filter reverses it."},
    {"client|kill", kill_clients, -3, COMMAND_OPERATOR, NO_KEYS, FILTERS,
     "Closes the connections that match, or the one at a lone address."},
    {"client|unblock", unblock, -3, COMMAND_OPERATOR, NO_KEYS, "id [TIMEOUT|ERROR]",
     "Ends another client's blocking wait."},
    {"client|reply", choose_replies, 3, OWN | COMMAND_NO_MULTI, NO_KEYS, "ON|OFF|SKIP",
     "Turns replies on or off, or skips the next."},
    {"client|no-evict", no_evict, 3, COMMAND_OPERATOR, NO_KEYS, "ON|OFF", "Keeps the connection when memory is short."},
    {"client|no-touch", no_touch, 3, OWN, NO_KEYS, "ON|OFF",
     "Keeps the connection's commands from counting as uses of keys."},
};

void client_commands_install(struct instance *instance) {
    command_table_add(instance->commands, "connection", command_rows, COUNT_OF(command_rows), NULL);
}
