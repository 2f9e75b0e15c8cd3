#include "server/client_view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "access/access.h"
#include "base/number.h"
#include "runtime/pubsub.h"
#include "runtime/tracking.h"
#include "runtime/transactions.h"
#include "runtime/watches.h"

enum {
    FILTER_LETTERS_MAX = 64
};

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
    const struct call *call = client->instance->execution ? client->instance->execution->call : NULL;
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
        {'t', client->tracker},
        {'R', client->tracker && client->tracker->is_redirect_broken},
        {'B', client->tracker && client->tracker->mode & TRACK_BROADCAST},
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

static const char *capabilities_of(const struct client *client) {
    return client->flags & CLIENT_FOLLOWS_REDIRECTS ? "r" : "";
}

/* The fields for buffers that Ebb does not have are 0: client libraries fail without them. */
void client_describe(const struct client *client, struct text *to) {
    char peer[CONNECTION_ADDRESS_SIZE], local[CONNECTION_ADDRESS_SIZE];
    connection_peer_address(client->connection, peer);
    connection_local_address(client->connection, local);
    size_t input_bytes = connection_input_size(client->connection),
           output_bytes = connection_unsent_bytes(client->connection) + client->spooled_bytes;
    size_t queued_bytes = transaction_bytes(client);
    struct slice user = access_user_name(client);
    text_printf(to, "id=%" PRIu64 " addr=%s laddr=%s fd=%d name=%s age=%" PRId64 " idle=%" PRId64 " flags=", client->id,
                peer, local, connection_fd(client->connection), or_empty(client->name),
                seconds_since(client, client->created_us), idle_s(client));
    append_flags(client, local, to);
    text_printf(to, " capa=%s", capabilities_of(client));
    text_printf(to, " db=%" PRIu32 " sub=%zu psub=%zu ssub=%zu multi=%" PRId64 " watch=%zu", client->db,
                pubsub_subscription_count(client, SUBSCRIPTION_CHANNEL),
                pubsub_subscription_count(client, SUBSCRIPTION_PATTERN),
                pubsub_subscription_count(client, SUBSCRIPTION_SHARD),
                client->flags & CLIENT_IN_MULTI ? (int64_t)transaction_length(client) : -1, watches_count(client));
    text_printf(to, " qbuf=%zu qbuf-free=0 argv-mem=0 multi-mem=%zu rbs=0 rbp=0 obl=0 oll=0 omem=%zu tot-mem=%zu",
                input_bytes, queued_bytes, output_bytes, sizeof *client + input_bytes + queued_bytes + output_bytes);
    text_printf(to, " events=%s cmd=%s user=%.*s redir=%" PRId64 " resp=%d lib-name=%s lib-ver=%s",
                client->out->sealed_bytes ? "rw" : "r", client->last_command ? client->last_command->row.name : "NULL",
                (int)user.length, user.data, tracking_redirect_of(client), client->out->protocol,
                or_empty(client->library_name), or_empty(client->library_version));
    struct connection_totals totals = connection_totals(client->connection);
    text_printf(to, " tot-net-in=%" PRIu64 " tot-net-out=%" PRIu64 " tot-cmds=%" PRIu64 "\n", totals.input_bytes,
                totals.output_bytes, client->commands);
}

static int compare_ids(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

static bool refuse_syntax(struct call *call) {
    call_syntax_error(call);
    return false;
}

/* Takes the ids from `*at` on, and leaves `*at` on the last of them. */
static bool parse_ids(struct buffer *ids, struct call *call, size_t *at) {
    int64_t id;
    if (!number_parse_integer(call->argv[*at], &id))
        return refuse_syntax(call);
    ids->memory = call->memory;
    do {
        if (!call_integer_between(call, call->argv[*at], 1, INT64_MAX, &id, "ERR client-id should be greater than 0"))
            return false;
        buffer_append(ids, &id, sizeof id);
    } while (*at + 1 < call->argc && number_parse_integer(call->argv[*at + 1], &id) && ++*at);
    return true;
}

static bool has_all_letters(struct slice present, struct slice wanted) {
    for (size_t i = 0; i < wanted.length; i++) {
        if (!memchr(present.data, wanted.data[i], present.length))
            return false;
    }
    return true;
}

/* Letters that Ebb never shows are known all the same, and match no client. */
static bool check_letters(struct call *call, struct slice letters, const char *known, const char *what) {
    if (letters.length > FILTER_LETTERS_MAX || !has_all_letters(slice_of(known), letters))
        call_error(call, "ERR Unknown %s found in the provided filter: %.*s", what, CALL_SHOWN(letters));
    return !call->failed;
}

static bool parse_value(struct client_condition *condition, struct call *call, enum client_criterion criterion,
                        size_t *at) {
    struct slice text = call->argv[*at];
    int64_t *number = &condition->number;
    condition->given = true;
    condition->text = text;
    switch (criterion) {
    case CRITERION_ID:
        return parse_ids(&condition->ids, call, at);
    case CRITERION_TYPE:
        *number = client_class_named(text);
        if (*number == CLIENT_CLASS_NONE)
            call_error(call, "ERR Unknown client type '%.*s'", CALL_SHOWN(text));
        return !call->failed;
    case CRITERION_USER:
        if (!access_find_user(call->instance->access, text))
            call_error(call, "ERR No such user '%.*s'", CALL_SHOWN(text));
        return !call->failed;
    case CRITERION_DB:
        return call_integer_between(call, text, 0, UINT32_MAX, number, NULL);
    case CRITERION_FLAGS:
        return check_letters(call, text, "OSMPxbtRBdcuAUreTIiEN", "flags");
    case CRITERION_CAPABILITIES:
        return check_letters(call, text, "r", "capa");
    case CRITERION_AGE:
        return call_integer(call, text, number, "ERR maxage is not an integer or out of range") &&
               call_integer_between(call, text, 1, INT64_MAX, number, "ERR maxage should be greater than 0");
    case CRITERION_IDLE:
        return call_integer_between(call, text, 1, INT64_MAX, number, "ERR idle should be greater than 0");
    default:
        return true;
    }
}

/* The filter's word is at `*at`, which ends on its last value. */
static bool parse_condition(struct client_filter *filter, struct call *call, size_t *at) {
    static const char *const words[CRITERION_COUNT] = {"id",   "type",     "addr",    "laddr", "user",
                                                       "name", "lib-name", "lib-ver", "db",    "flags",
                                                       "ip",   "capa",     "maxage",  "idle"};
    struct slice word = call->argv[(*at)++], rest = word;
    if (*at == call->argc)
        return refuse_syntax(call);
    if (slice_is(word, "skipme")) {
        filter->skips_caller = slice_is(call->argv[*at], "yes");
        return filter->skips_caller || slice_is(call->argv[*at], "no") || refuse_syntax(call);
    }
    bool excludes = slice_is(slice_cut(&rest, '-'), "not");
    for (enum client_criterion criterion = 0; criterion < CRITERION_COUNT; criterion++) {
        if (slice_is(excludes ? rest : word, words[criterion]))
            return parse_value(&(excludes ? filter->excluded : filter->required)[criterion], call, criterion, at);
    }
    return refuse_syntax(call);
}

static void sort_ids(struct buffer *ids) {
    if (ids->length)
        qsort(ids->data, ids->length / sizeof(uint64_t), sizeof(uint64_t), compare_ids);
}

bool client_filter_parse(struct client_filter *filter, struct call *call) {
    for (size_t at = 2; at < call->argc; at++) {
        if (!parse_condition(filter, call, &at))
            return false;
    }
    sort_ids(&filter->required[CRITERION_ID].ids);
    sort_ids(&filter->excluded[CRITERION_ID].ids);
    return true;
}

void client_filter_free(struct client_filter *filter) {
    buffer_free(&filter->required[CRITERION_ID].ids);
    buffer_free(&filter->excluded[CRITERION_ID].ids);
}

static bool has_flags(const struct client *client, struct slice letters) {
    char local[CONNECTION_ADDRESS_SIZE];
    struct text flags = {0};
    connection_local_address(client->connection, local);
    append_flags(client, local, &flags);
    bool has_all = has_all_letters(text_slice(&flags), letters);
    text_free(&flags);
    return has_all;
}

/* Of "host:port" or "[host]:port". */
static struct slice host_of(const char *address) {
    const char *colon = strrchr(address, ':');
    size_t length = colon ? (size_t)(colon - address) : 0;
    return length > 1 && address[0] == '[' ? (struct slice){address + 1, length - 2} : (struct slice){address, length};
}

static bool meets(const struct client_condition *condition, enum client_criterion criterion,
                  const struct client *client) {
    struct slice text = condition->text;
    int64_t number = condition->number;
    char address[CONNECTION_ADDRESS_SIZE];
    switch (criterion) {
    case CRITERION_ID:
        return bsearch(&client->id, condition->ids.data, condition->ids.length / sizeof(uint64_t), sizeof(uint64_t),
                       compare_ids);
    case CRITERION_TYPE:
        return client_class_of(client) == number;
    case CRITERION_ADDRESS:
    case CRITERION_IP:
        connection_peer_address(client->connection, address);
        return slice_equal(text, criterion == CRITERION_IP ? host_of(address) : slice_of(address));
    case CRITERION_LOCAL_ADDRESS:
        connection_local_address(client->connection, address);
        return slice_equal(text, slice_of(address));
    case CRITERION_USER:
        return slice_equal(text, access_user_name(client));
    case CRITERION_NAME:
        return slice_equal(text, slice_of(or_empty(client->name)));
    case CRITERION_LIBRARY_NAME:
        return slice_equal(text, slice_of(or_empty(client->library_name)));
    case CRITERION_LIBRARY_VERSION:
        return slice_equal(text, slice_of(or_empty(client->library_version)));
    case CRITERION_DB:
        return client->db == number;
    case CRITERION_FLAGS:
        return has_flags(client, text);
    case CRITERION_CAPABILITIES:
        return has_all_letters(slice_of(capabilities_of(client)), text);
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
        const struct client_condition *required = &filter->required[criterion],
                                      *excluded = &filter->excluded[criterion];
        if ((required->given && !meets(required, criterion, client)) ||
            (excluded->given && meets(excluded, criterion, client)))
            return false;
    }
    return !filter->skips_caller || client != call->client;
}
