#include "tool/nodes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/wording.h"
#include "base/number.h"
#include "tool/queries.h"

static void name_place(struct node *node) {
    const struct server_address *endpoint = &node->endpoint;
    bool is_ipv6 = strchr(endpoint->host.data, ':');
    if (endpoint->socket_path.data)
        text_printf(&node->place, "%s", wording_name(text_slice(&endpoint->socket_path)).text);
    else
        text_printf(&node->place, "%s%s%s:%" PRId64, is_ipv6 ? "[" : "", wording_name(text_slice(&endpoint->host)).text,
                    is_ipv6 ? "]" : "", endpoint->port);
}

static bool connect_node(struct node *node, const struct server_address *endpoint, struct slice host) {
    *node = (struct node){.endpoint = *endpoint, .holds_keys = true};
    node->endpoint.host = (struct text){0};
    text_append(&node->endpoint.host, host);
    name_place(node);
    remote_open(&node->remote, &node->endpoint);
    query_info(&node->remote, "all", &node->info);
    return remote_is_ok(&node->remote);
}

static void close_node(struct node *node) {
    remote_close(&node->remote);
    text_free(&node->endpoint.host);
    text_free(&node->place);
    text_free(&node->info);
}

static bool has_flag(struct slice flags, const char *flag) {
    while (flags.length) {
        if (slice_is(slice_cut(&flags, ','), flag))
            return true;
    }
    return false;
}

/* A line of CLUSTER NODES is: id ip:port@bus[,hostname] flags primary ping pong epoch link slot... */
static void add_node(struct nodes *nodes, const struct server_address *endpoint, struct slice line) {
    struct slice fields[8];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = slice_cut(&line, ' ');
    bool holds_keys = has_flag(fields[2], "master") && line.length;
    struct slice address = slice_cut(&fields[1], '@');
    const char *colon = memrchr(address.data, ':', address.length);
    if (has_flag(fields[2], "myself"))
        nodes->items[0].holds_keys = holds_keys;
    if (!colon || has_flag(fields[2], "myself") || has_flag(fields[2], "handshake"))
        return;
    struct slice host = {address.data, (size_t)(colon - address.data)};
    struct server_address other = *endpoint;
    other.socket_path = (struct text){0};
    if (!number_parse_integer((struct slice){colon + 1, address.length - host.length - 1}, &other.port))
        other.port = 0;
    struct node *node = &nodes->items[nodes->count];
    bool is_connected = connect_node(node, &other, host.length ? host : text_slice(&endpoint->host));
    node->holds_keys = holds_keys;
    if (is_connected || holds_keys || node->remote.stop_signal) {
        nodes->count++;
        return;
    }
    text_printf(&nodes->unreachable, "%s%s", nodes->unreachable.length ? ", " : "", node->place.data);
    close_node(node);
}

static void add_cluster(struct nodes *nodes, const struct server_address *endpoint) {
    remote_send(&nodes->items->remote, "CLUSTER NODES");
    if (!remote_expect(&nodes->items->remote, REDIS_REPLY_STRING, "CLUSTER NODES"))
        return;
    redisReply *reply = remote_keep(&nodes->items->remote);
    size_t lines = 1;
    for (struct slice rest = remote_slice(reply); rest.length; lines++)
        slice_cut(&rest, '\n');
    struct node *grown = reallocarray(nodes->items, lines, sizeof *grown);
    CHECK(grown);
    nodes->items = grown;
    nodes->is_cluster = true;
    for (struct slice rest = remote_slice(reply); rest.length && nodes_are_ok(nodes);)
        add_node(nodes, endpoint, slice_cut(&rest, '\n'));
    freeReplyObject(reply);
}

bool nodes_open(struct nodes *nodes, struct server_address *endpoint) {
    *nodes = (struct nodes){malloc(sizeof *nodes->items), .count = 1};
    CHECK(nodes->items);
    if (!endpoint->password.data && isatty(STDIN_FILENO) && remote_wants_password(endpoint))
        endpoint_ask_password(endpoint);
    if (connect_node(nodes->items, endpoint, text_slice(&endpoint->host)) && !endpoint->is_one_node &&
        info_number(&nodes->items->info, "cluster_enabled"))
        add_cluster(nodes, endpoint);
    return nodes_are_ok(nodes);
}

void nodes_close(struct nodes *nodes) {
    NODES_EACH (node, nodes)
        close_node(node);
    free(nodes->items);
    text_free(&nodes->unreachable);
    *nodes = (struct nodes){0};
}

static const struct node *find_failure(const struct nodes *nodes) {
    NODES_EACH (node, nodes) {
        if (!remote_is_ok(&node->remote))
            return node;
    }
    return NULL;
}

bool nodes_are_ok(const struct nodes *nodes) {
    return !find_failure(nodes);
}

int nodes_status(const struct nodes *nodes, const struct subcommand *subcommand) {
    const struct node *node = find_failure(nodes);
    if (node && nodes->is_cluster && node->remote.failed)
        subcommand_fail(subcommand, "the work stopped at the node %s", node->place.data);
    return node ? remote_status(&node->remote, subcommand) : EXIT_SUCCESS;
}

void nodes_describe(const struct nodes *nodes, struct text *to) {
    char product[AUDIT_WORD_SIZE];
    info_name_product(&nodes->items->info, product);
    text_printf(to, "%s at %s", wording_name(slice_of(product)).text, nodes->items->place.data);
    if (nodes->is_cluster)
        text_printf(to, ", in a cluster of %s", wording_counted(nodes->count, "node").text);
}
