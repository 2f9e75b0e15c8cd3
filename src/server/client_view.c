#include "server/client_view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/number.h"
#include "commands/pubsub.h"
#include "commands/transactions.h"
#include "commands/watches.h"

enum client_class client_class_of(const struct client *client) {
    if (client->flags & CLIENT_REPLAYING)
        return CLIENT_CLASS_PRIMARY;
    if (client->flags & CLIENT_REPLICA)
        return CLIENT_CLASS_REPLICA;
    return client->flags & CLIENT_SUBSCRIBED ? CLIENT_CLASS_PUBSUB : CLIENT_CLASS_NORMAL;
}

enum client_class client_class_named(struct slice name) {
    if (slice_is(name, "normal"))
        return CLIENT_CLASS_NORMAL;
    if (slice_is(name, "replica") || slice_is(name, "slave"))
        return CLIENT_CLASS_REPLICA;
    if (slice_is(name, "master") || slice_is(name, "primary"))
        return CLIENT_CLASS_PRIMARY;
    return slice_is(name, "pubsub") ? CLIENT_CLASS_PUBSUB : CLIENT_CLASS_NONE;
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static int64_t seconds_since(const struct client *client, int64_t time_us) {
    return (client->instance->monotonic_us - time_us) / 1000000;
}

static int64_t idle_s(const struct client *client) {
    const struct call *call = client->instance->call;
    return call && call->client == client ? 0 : seconds_since(client, client->active_us);
}

static void append_flags(const struct client *client, const char *local_address, struct text *to) {
    const struct {
        char letter;
        bool holds;
    } flags[] = {
        {'O', client->flags & CLIENT_MONITOR},
        {'S', client->flags & CLIENT_REPLICA},
        {'M', client->flags & CLIENT_REPLAYING},
        {'P', client->flags & CLIENT_SUBSCRIBED},
        {'x', client->flags & CLIENT_IN_MULTI},
        {'b', client->suspension || chain_is_linked(&client->postponed_link)},
        {'d', client->flags & CLIENT_WATCH_FAILED},
        {'c', connection_is_closing(client->connection)},
        {'U', slice_is(slice_of(or_empty(strrchr(local_address, ':'))), ":0")},
        {'r', client->flags & CLIENT_READONLY},
        {'e', client->flags & CLIENT_NO_EVICT},
        {'T', client->flags & CLIENT_NO_TOUCH},
    };
    size_t start = to->length;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i].holds)
            text_printf(to, "%c", flags[i].letter);
    }
    if (to->length == start)
        text_printf(to, "N");
}

/* The fields for buffers that Ebb does not have are 0: client libraries fail without them. */
void client_describe(const struct client *client, struct text *to) {
    char peer[CONNECTION_ADDRESS_SIZE], local[CONNECTION_ADDRESS_SIZE];
    connection_peer_address(client->connection, peer);
    connection_local_address(client->connection, local);
    size_t input_bytes = connection_input_size(client->connection),
           output_bytes = output_size(client->out) + client->spooled_bytes;
    size_t queued_bytes = transaction_bytes(client);
    text_printf(to, "id=%" PRIu64 " addr=%s laddr=%s fd=%d name=%s age=%" PRId64 " idle=%" PRId64 " flags=", client->id,
                peer, local, connection_fd(client->connection), or_empty(client->name),
                seconds_since(client, client->created_us), idle_s(client));
    append_flags(client, local, to);
    text_printf(to, " db=%" PRIu32 " sub=%zu psub=%zu ssub=%zu multi=%" PRId64 " watch=%zu", client->db,
                pubsub_subscription_count(client, SUBSCRIPTION_CHANNEL),
                pubsub_subscription_count(client, SUBSCRIPTION_PATTERN),
                pubsub_subscription_count(client, SUBSCRIPTION_SHARD),
                client->flags & CLIENT_IN_MULTI ? (int64_t)transaction_length(client) : -1, watches_count(client));
    text_printf(to, " qbuf=%zu qbuf-free=0 argv-mem=0 multi-mem=%zu rbs=0 rbp=0 obl=0 oll=0 omem=%zu tot-mem=%zu",
                input_bytes, queued_bytes, output_bytes, sizeof *client + input_bytes + queued_bytes + output_bytes);
    text_printf(to, " events=%s cmd=%s user=default redir=-1 resp=%d lib-name=%s lib-ver=%s\n",
                client->out->sealed_bytes ? "rw" : "r", client->last_command ? client->last_command->row.name : "NULL",
                client->out->protocol, or_empty(client->library_name), or_empty(client->library_version));
}

static int compare_ids(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* Takes the ids from `*at` on, and leaves `*at` on the last of them. */
static bool parse_ids(struct client_filter *filter, struct call *call, size_t *at) {
    int64_t id;
    const char *message =
        slice_is(call->argv[1], "list") ? "ERR Invalid client ID" : "ERR client-id should be greater than 0";
    do {
        if (!call_integer_between(call, call->argv[*at], 1, INT64_MAX, &id, message))
            return false;
        buffer_append(&filter->ids, &id, sizeof id);
    } while (*at + 1 < call->argc && number_parse_integer(call->argv[*at + 1], &id) && ++*at);
    return true;
}

static bool parse_value(struct client_filter *filter, struct call *call, enum client_criterion criterion, size_t *at) {
    struct slice text = call->argv[*at];
    int64_t *number = &filter->values[criterion].number;
    filter->values[criterion].given = true;
    filter->values[criterion].text = text;
    switch (criterion) {
    case CRITERION_ID:
        return parse_ids(filter, call, at);
    case CRITERION_TYPE:
        *number = client_class_named(text);
        if (*number == CLIENT_CLASS_NONE)
            call_error(call, "ERR Unknown client type '%.*s'", CALL_SHOWN(text));
        return !call->failed;
    case CRITERION_USER:
        if (!slice_equal(text, SLICE("default")))
            call_error(call, "ERR No such user '%.*s'", CALL_SHOWN(text));
        return !call->failed;
    case CRITERION_DB:
        return call_integer_between(call, text, 0, UINT32_MAX, number, NULL);
    case CRITERION_AGE:
        return call_integer(call, text, number, "ERR maxage is not an integer or out of range") &&
               call_integer_between(call, text, 1, INT64_MAX, number, "ERR maxage should be greater than 0");
    case CRITERION_IDLE:
        return call_integer_between(call, text, 1, INT64_MAX, number, "ERR idle should be greater than 0");
    default:
        return true;
    }
}

bool client_filter_parse(struct client_filter *filter, struct call *call) {
    static const char *const words[CRITERION_COUNT] = {"id",       "type",    "addr", "laddr",  "user", "name",
                                                       "lib-name", "lib-ver", "db",   "maxage", "idle"};
    filter->ids.memory = call->memory;
    for (size_t at = 2; at < call->argc; at++) {
        struct slice word = call->argv[at++];
        enum client_criterion criterion = 0;
        while (criterion < CRITERION_COUNT && !slice_is(word, words[criterion]))
            criterion++;
        bool has_value = at < call->argc;
        if (has_value && slice_is(word, "skipme") &&
            (slice_is(call->argv[at], "yes") || slice_is(call->argv[at], "no"))) {
            filter->skips_caller = slice_is(call->argv[at], "yes");
        } else if (!has_value || criterion == CRITERION_COUNT) {
            call_syntax_error(call);
            return false;
        } else if (!parse_value(filter, call, criterion, &at)) {
            return false;
        }
    }
    if (filter->ids.length)
        qsort(filter->ids.data, filter->ids.length / sizeof(uint64_t), sizeof(uint64_t), compare_ids);
    return true;
}

static bool meets(const struct client_filter *filter, enum client_criterion criterion, const struct client *client) {
    struct slice text = filter->values[criterion].text;
    int64_t number = filter->values[criterion].number;
    char address[CONNECTION_ADDRESS_SIZE];
    switch (criterion) {
    case CRITERION_ID:
        return bsearch(&client->id, filter->ids.data, filter->ids.length / sizeof(uint64_t), sizeof(uint64_t),
                       compare_ids);
    case CRITERION_TYPE:
        return client_class_of(client) == number;
    case CRITERION_ADDRESS:
        connection_peer_address(client->connection, address);
        return slice_equal(text, slice_of(address));
    case CRITERION_LOCAL_ADDRESS:
        connection_local_address(client->connection, address);
        return slice_equal(text, slice_of(address));
    case CRITERION_NAME:
        return slice_equal(text, slice_of(or_empty(client->name)));
    case CRITERION_LIBRARY_NAME:
        return slice_equal(text, slice_of(or_empty(client->library_name)));
    case CRITERION_LIBRARY_VERSION:
        return slice_equal(text, slice_of(or_empty(client->library_version)));
    case CRITERION_DB:
        return client->db == number;
    case CRITERION_AGE:
        return seconds_since(client, client->created_us) >= number;
    case CRITERION_IDLE:
        return idle_s(client) >= number;
    default:
        return true;
    }
}

bool client_filter_matches(const struct client_filter *filter, const struct client *client, const struct call *call) {
    for (enum client_criterion criterion = 0; criterion < CRITERION_COUNT; criterion++) {
        if (filter->values[criterion].given && !meets(filter, criterion, client))
            return false;
    }
    return !filter->skips_caller || client != call->client;
}
