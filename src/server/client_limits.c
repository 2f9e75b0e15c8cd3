/* What a client may take: idle time, the size of requests, and unsent replies. */
#include <inttypes.h>

#include "base/log.h"
#include "base/metric.h"
#include "base/number.h"
#include "base/option.h"
#include "runtime/module.h"
#include "server/client_view.h"
#include "server/modules.h"

enum {
    LIMITED_CLASSES = CLIENT_CLASS_PRIMARY,
    IDLENESS_PERIOD_US = 1000000
};

/* A size of 0 is no limit. */
struct output_limit {
    int64_t hard_bytes, soft_bytes, soft_s;
};

struct client_limits {
    struct module module;
    int64_t timeout_s;
    struct output_limit outputs[LIMITED_CLASSES];
    uint64_t dropped;
    int64_t next_idleness_us;
    bool is_any_over_soft_limit;
};

static bool passes_output_limit(struct client_limits *limits, struct client *client) {
    enum client_class class = client_class_of(client);
    const struct output_limit *limit = &limits->outputs[class == CLIENT_CLASS_PRIMARY ? CLIENT_CLASS_NORMAL : class];
    int64_t bytes = (int64_t)(connection_unsent_bytes(client->connection) + client->spooled_bytes),
            now_us = client->instance->monotonic_us;
    if (!limit->soft_bytes || bytes < limit->soft_bytes)
        client->over_soft_limit_since_us = 0;
    else if (!client->over_soft_limit_since_us)
        client->over_soft_limit_since_us = now_us;
    else if (now_us - client->over_soft_limit_since_us > limit->soft_s * 1000000)
        return true;
    limits->is_any_over_soft_limit |= client->over_soft_limit_since_us != 0;
    return limit->hard_bytes && bytes >= limit->hard_bytes;
}

static void check_output(void *context, void *owner) {
    struct client_limits *limits = context;
    struct client *client = owner;
    if (!passes_output_limit(limits, client))
        return;
    char address[CONNECTION_ADDRESS_SIZE];
    connection_peer_address(client->connection, address);
    log_write(client->instance->log, LOG_LEVEL_WARNING,
              "Closing client %" PRIu64 " at %s: its %zu unsent bytes pass client-output-buffer-limit", client->id,
              address, connection_unsent_bytes(client->connection) + (size_t)client->spooled_bytes);
    connection_close(client->connection);
    limits->dropped++;
}

/* A client that waits for the server is not idle, nor is one in the middle of a long transfer. */
static void check_idleness(const struct client_limits *limits, struct client *client) {
    int64_t now_us = client->instance->monotonic_us;
    size_t buffered_bytes = connection_input_size(client->connection) + connection_unsent_bytes(client->connection);
    bool waits = client->suspension || chain_is_linked(&client->postponed_link);
    if (buffered_bytes != client->last_buffered_bytes)
        client->active_us = now_us;
    client->last_buffered_bytes = buffered_bytes;
    if (waits || client->flags & CLIENT_MONITOR || client_class_of(client) != CLIENT_CLASS_NORMAL ||
        now_us - client->active_us <= limits->timeout_s * 1000000)
        return;
    log_write(client->instance->log, LOG_LEVEL_VERBOSE, "Closing idle client %" PRIu64, client->id);
    connection_close(client->connection);
}

/* A walk over thousands of silent clients is all cache misses, so it is made only when it can find something. */
static void tick(struct service *service) {
    struct client_limits *limits = module_of(service);
    struct instance *instance = limits->module.instance;
    bool checks_idleness = limits->timeout_s && instance->monotonic_us >= limits->next_idleness_us;
    if (checks_idleness)
        limits->next_idleness_us = instance->monotonic_us + IDLENESS_PERIOD_US;
    else if (!limits->is_any_over_soft_limit)
        return;
    limits->is_any_over_soft_limit = false;
    CHAIN_EACH (link, &instance->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->over_soft_limit_since_us && !connection_is_closing(client->connection))
            check_output(limits, client);
        if (checks_idleness)
            check_idleness(limits, client);
    }
}

static void destroy(struct service *service) {
    struct client_limits *limits = module_of(service);
    network_settings(limits->module.instance->network)->backed_up = NULL;
    module_free(service);
}

static bool parse_outputs(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct client_limits *limits = owner;
    if (count % 4)
        return text_fail(error, "Wrong number of arguments in buffer limit configuration.");
    for (; count; count -= 4, words += 4) {
        enum client_class class = client_class_named(words[0]);
        struct output_limit limit;
        if ((int)class >= LIMITED_CLASSES)
            return text_fail(error, "Invalid client class specified in buffer limit configuration.");
        if (!number_parse_size(words[1], &limit.hard_bytes) || !number_parse_size(words[2], &limit.soft_bytes) ||
            !number_parse_integer(words[3], &limit.soft_s) || limit.soft_s < 0 || limit.soft_s > INT32_MAX)
            return text_fail(error, "Error in hard, soft or soft_seconds setting in buffer limit configuration.");
        limits->outputs[class] = limit;
    }
    return true;
}

static void format_outputs(void *owner, struct text *to) {
    static const char *const names[LIMITED_CLASSES] = {"normal", "slave", "pubsub"};
    const struct output_limit *outputs = ((struct client_limits *)owner)->outputs;
    for (size_t i = 0; i < LIMITED_CLASSES; i++)
        text_printf(to, "%s%s %" PRId64 " %" PRId64 " %" PRId64, i ? "\n" : "", names[i], outputs[i].hard_bytes,
                    outputs[i].soft_bytes, outputs[i].soft_s);
}

static const struct option_row option_rows[] = {
    {"timeout", .type = OPTION_INTEGER, .offset = offsetof(struct client_limits, timeout_s), .most = INT32_MAX,
     .initial = "0", .help = "Seconds after which an idle client is closed; 0 for never."},
    {"client-output-buffer-limit", .type = OPTION_CUSTOM, .flags = OPTION_WORDS | OPTION_REPEATS,
     .parse = parse_outputs, .format = format_outputs,
     .initial = "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60",
     .help = "A class of clients, the unsent bytes that close one at once, and those that do after so many seconds."},
};

static const struct option_row network_rows[] = {
    {"proto-max-bulk-len", .type = OPTION_SIZE, .offset = offsetof(struct network_settings, bulk_max_bytes),
     .least = MIB, .initial = "512mb", .help = "The longest argument, and the longest string, in bytes."},
    {"client-query-buffer-limit", .type = OPTION_SIZE, .offset = offsetof(struct network_settings, request_max_bytes),
     .least = MIB, .initial = "1gb", .help = "The bytes of input that one client may have waiting."},
};

static const struct metric_row metric_rows[] = {
    {"stats", "client_output_buffer_limit_disconnections", METRIC_COUNTER,
     .offset = offsetof(struct client_limits, dropped),
     .help = "Clients dropped for passing client-output-buffer-limit."},
};

void client_limits_install(struct instance *instance) {
    struct client_limits *limits =
        module_create(instance, sizeof *limits, (struct service){.tick = tick, .destroy = destroy});
    struct network_settings *network = network_settings(instance->network);
    network->backed_up = check_output;
    network->backed_up_context = limits;
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), limits);
    options_declare(instance->options, network_rows, COUNT_OF(network_rows), network);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), limits);
}
