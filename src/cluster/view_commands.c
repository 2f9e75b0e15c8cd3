#include <inttypes.h>

#include "cluster/answers.h"
#include "cluster/bus/failures.h"
#include "cluster/bus/nodes.h"
#include "cluster/bus/nodes_file.h"
#include "cluster/commands.h"
#include "cluster/duties.h"
#include "cluster/links.h"
#include "persistence/persistence.h"

static void reply_text(struct call *call, struct text *text) {
    reply_verbatim(call->out, text_slice(text));
    text_free(text);
}

static void describe_traffic(const uint64_t counts[MESSAGE_TYPE_COUNT], const char *direction, struct text *to) {
    uint64_t total = 0;
    for (size_t type = 0; type < MESSAGE_TYPE_COUNT; type++) {
        total += counts[type];
        if (counts[type])
            text_printf(to, "cluster_stats_messages_%s_%s:%" PRIu64 "\r\n", message_type_names[type], direction,
                        counts[type]);
    }
    text_printf(to, "cluster_stats_messages_%s:%" PRIu64 "\r\n", direction, total);
}

static void run_info(struct call *call) {
    struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    unsigned assigned = 0, suspected = 0, failed = 0;
    EACH_NODE (node, bus) {
        assigned += node->slot_count;
        suspected += node->flags & NODE_SUSPECTED ? node->slot_count : 0;
        failed += node->flags & NODE_FAILED ? node->slot_count : 0;
    }
    struct text text = {0};
    text_printf(&text, "cluster_state:%s\r\ncluster_slots_assigned:%u\r\ncluster_slots_ok:%u\r\n",
                bus->is_ok ? "ok" : "fail", assigned, assigned - suspected - failed);
    text_printf(&text,
                "cluster_slots_pfail:%u\r\ncluster_slots_fail:%u\r\ncluster_known_nodes:%zu\r\ncluster_size:%zu\r\n",
                suspected, failed, bus->node_count, nodes_count_voters(bus));
    text_printf(&text, "cluster_current_epoch:%" PRIu64 "\r\ncluster_my_epoch:%" PRIu64 "\r\n", bus->current_epoch,
                node_head(bus->myself)->config_epoch);
    describe_traffic(bus->stats.sent, "sent", &text);
    describe_traffic(bus->stats.received, "received", &text);
    text_printf(&text, "cluster_stats_bytes_sent:%" PRIu64 "\r\ncluster_stats_bytes_received:%" PRIu64 "\r\n",
                bus->stats.sent_bytes, bus->stats.received_bytes);
    text_printf(&text, "cluster_stats_malformed_messages:%" PRIu64 "\r\n", bus->stats.malformed);
    text_printf(&text, "total_cluster_links_buffer_limit_exceeded:%" PRIu64 "\r\n",
                links_overflow_count(((struct cluster *)call->module)->links));
    reply_text(call, &text);
}

static bool wants_tls(const struct call *call) {
    return client_uses_tls(call_caller(call));
}

static void run_nodes(struct call *call) {
    struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    struct text text = {0};
    EACH_NODE (node, bus) {
        nodes_file_describe(bus, node, wants_tls(call) ? NODE_LINE_TLS : NODE_LINE_PLAIN, &text);
        text_append(&text, SLICE("\n"));
    }
    reply_text(call, &text);
}

static void run_replicas(struct call *call) {
    struct bus *bus = cluster_bus(call);
    const struct cluster_node *primary = bus ? answers_find_node(call, call->argv[2]) : NULL;
    if (!primary)
        return;
    if (primary->flags & NODE_REPLICA) {
        call_error(call, "ERR The specified node is not a master");
        return;
    }
    reply_array(call->out, primary->replica_count);
    EACH_NODE (node, bus) {
        if (node->primary != primary)
            continue;
        struct text line = {0};
        nodes_file_describe(bus, node, wants_tls(call) ? NODE_LINE_TLS : NODE_LINE_PLAIN, &line);
        reply_bulk(call->out, text_slice(&line));
        text_free(&line);
    }
}

static void reply_text_field(struct output *out, const char *name, const char *value) {
    reply_bulk_text(out, name);
    reply_bulk_text(out, value);
}

static void reply_number_field(struct output *out, const char *name, int64_t value) {
    reply_bulk_text(out, name);
    reply_integer(out, value);
}

static uint64_t offset_of(struct cluster *cluster, const struct cluster_node *node) {
    return node == cluster->bus->myself ? duties_progress(cluster).offset : node->offset;
}

static void reply_slot_server(struct call *call, const struct cluster_node *node) {
    const struct cluster *cluster = call->module;
    int type = cluster->settings.endpoint_type;
    bool shows_hostname = type != ENDPOINT_HOSTNAME && node->hostname[0];
    reply_array(call->out, 4);
    if (type == ENDPOINT_UNKNOWN)
        reply_null(call->out);
    else
        reply_bulk_text(call->out, cluster_endpoint(cluster, node));
    reply_integer(call->out, node_client_port(node, wants_tls(call)));
    reply_bulk_text(call->out, node->id);
    reply_map(call->out, (size_t)(type != ENDPOINT_IP) + shows_hostname);
    if (type != ENDPOINT_IP)
        reply_text_field(call->out, "ip", node->address.ip);
    if (shows_hostname)
        reply_text_field(call->out, "hostname", node->hostname);
}

/* A replica that has yet to get any data is of no use to readers. */
static void reply_slot_range(struct call *call, unsigned first, unsigned end) {
    struct cluster *cluster = call->module;
    const struct cluster_node *owner = cluster->bus->owners[first];
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 3;
    reply_integer(call->out, first);
    reply_integer(call->out, end - 1);
    reply_slot_server(call, owner);
    EACH_NODE (node, cluster->bus) {
        if (node->primary == owner && !(node->flags & NODE_FAILED) && offset_of(cluster, node)) {
            reply_slot_server(call, node);
            count++;
        }
    }
    reply_array_at(call->out, mark, count);
}

static void run_slots(struct call *call) {
    const struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    for (unsigned slot = 0, end; slot < HASH_SLOT_COUNT; slot = end) {
        end = bus->owners[slot] ? slot_set_run_end(&bus->owners[slot]->slots, slot) : slot + 1;
        if (bus->owners[slot]) {
            reply_slot_range(call, slot, end);
            count++;
        }
    }
    reply_array_at(call->out, mark, count);
}

static void reply_shard_member(struct call *call, const struct cluster_node *node) {
    struct cluster *cluster = call->module;
    const struct node_address *address = &node->address;
    uint64_t offset = offset_of(cluster, node);
    bool is_loading =
        (node->primary && !offset) || (node == cluster->bus->myself && persistence_is_loading(cluster->persistence));
    reply_map(call->out, (size_t)6 + !!address->tcp_port + !!address->tls_port + !!node->hostname[0]);
    reply_text_field(call->out, "id", node->id);
    if (address->tcp_port)
        reply_number_field(call->out, "port", address->tcp_port);
    if (address->tls_port)
        reply_number_field(call->out, "tls-port", address->tls_port);
    reply_text_field(call->out, "ip", address->ip);
    reply_text_field(call->out, "endpoint", cluster_endpoint(cluster, node));
    if (node->hostname[0])
        reply_text_field(call->out, "hostname", node->hostname);
    reply_text_field(call->out, "role", node->flags & NODE_REPLICA ? "replica" : "master");
    reply_number_field(call->out, "replication-offset", (int64_t)offset);
    reply_text_field(call->out, "health", node->flags & NODE_FAILED ? "fail" : is_loading ? "loading" : "online");
}

/* The primary that stands for the node's shard. One that failed and was replaced still belongs to its successor's. */
static const struct cluster_node *shard_head(const struct bus *bus, const struct cluster_node *node) {
    for (size_t hops = 0; node->primary && hops < bus->node_count; hops++)
        node = node->primary;
    if (node->slot_count || !(node->flags & NODE_FAILED))
        return node;
    EACH_NODE (other, bus) {
        if (node_is_voter(other) && strcmp(other->shard_id, node->shard_id) == 0)
            return other;
    }
    return node;
}

static void reply_shard(struct call *call, const struct bus *bus, const struct cluster_node *head,
                        const struct cluster_node *const *heads) {
    reply_map(call->out, 2);
    reply_bulk_text(call->out, "slots");
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    EACH_SLOT_RANGE (first, end, &head->slots) {
        reply_integer(call->out, first);
        reply_integer(call->out, end - 1);
        count += 2;
    }
    reply_array_at(call->out, mark, count);
    reply_bulk_text(call->out, "nodes");
    mark = output_leave_mark(call->out);
    reply_shard_member(call, head);
    count = 1;
    EACH_NODE (node, bus) {
        if (node != head && heads[node->index] == head) {
            reply_shard_member(call, node);
            count++;
        }
    }
    reply_array_at(call->out, mark, count);
}

static void run_shards(struct call *call) {
    const struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    const struct cluster_node **heads = memory_allocate(call->memory, MEMORY_BUFFER, bus->node_count * sizeof *heads);
    size_t count = 0;
    EACH_NODE (node, bus) {
        heads[node->index] = node->flags & NODE_HANDSHAKE ? NULL : shard_head(bus, node);
        count += heads[node->index] == node;
    }
    reply_array(call->out, count);
    EACH_NODE (node, bus) {
        if (heads[node->index] == node)
            reply_shard(call, bus, node, heads);
    }
    memory_free(call->memory, heads);
}

static size_t reply_link(struct call *call, const struct bus *bus, const struct bus_link *link) {
    if (!link)
        return 0;
    int64_t backlog_bytes = (int64_t)links_backlog_bytes(link);
    reply_map(call->out, 6);
    reply_text_field(call->out, "direction", link->is_inbound ? "from" : "to");
    reply_text_field(call->out, "node", link->node->id);
    reply_number_field(call->out, "create-time", link->created_ms + bus->unix_offset_ms);
    reply_text_field(call->out, "events", !link->is_connected ? "w" : backlog_bytes ? "rw" : "r");
    reply_number_field(call->out, "send-buffer-allocated", backlog_bytes);
    reply_number_field(call->out, "send-buffer-used", backlog_bytes);
    return 1;
}

static void run_links(struct call *call) {
    const struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    EACH_NODE (node, bus) {
        count += reply_link(call, bus, node->outbound);
        count += reply_link(call, bus, node->inbound);
    }
    reply_array_at(call->out, mark, count);
}

static void run_myid(struct call *call) {
    const struct bus *bus = cluster_bus(call);
    if (bus)
        reply_bulk_text(call->out, bus->myself->id);
}

static void run_myshardid(struct call *call) {
    const struct bus *bus = cluster_bus(call);
    if (bus)
        reply_bulk_text(call->out, node_head(bus->myself)->shard_id);
}

static void run_count_failure_reports(struct call *call) {
    struct bus *bus = cluster_bus(call);
    struct cluster_node *node = bus ? answers_find_node(call, call->argv[2]) : NULL;
    if (node)
        reply_integer(call->out, (int64_t)failures_count_reports(bus, node));
}

static const struct command_row command_rows[] = {
    {"cluster|info", run_info, 2, CLUSTER_VIEW, NO_KEYS, "", "The cluster's state, as this node sees it."},
    {"cluster|nodes", run_nodes, 2, CLUSTER_VIEW, NO_KEYS, "", "Lists the nodes, a line each."},
    {"cluster|slots", run_slots, 2, CLUSTER_VIEW, NO_KEYS, "", "Lists the ranges of slots, and who serves them."},
    {"cluster|shards", run_shards, 2, CLUSTER_VIEW, NO_KEYS, "", "Lists the shards, with their slots and nodes."},
    {"cluster|myid", run_myid, 2, CLUSTER_VIEW, NO_KEYS, "", "This node's id."},
    {"cluster|myshardid", run_myshardid, 2, CLUSTER_VIEW, NO_KEYS, "", "The id of this node's shard."},
    {"cluster|links", run_links, 2, CLUSTER_VIEW, NO_KEYS, "", "Lists the bus's connections."},
    {"cluster|replicas", run_replicas, 3, CLUSTER_VIEW | COMMAND_ADMIN, NO_KEYS, "node-id",
     "Lists a primary's replicas."},
    {"cluster|slaves", run_replicas, 3, CLUSTER_VIEW | COMMAND_ADMIN, NO_KEYS, "node-id",
     "The same as CLUSTER REPLICAS."},
    {"cluster|count-failure-reports", run_count_failure_reports, 3, CLUSTER_VIEW | COMMAND_ADMIN, NO_KEYS, "node-id",
     "Counts the other primaries that cannot reach a node."},
};

void view_commands_install(struct cluster *cluster) {
    command_table_add(cluster->instance->commands, "cluster", command_rows, COUNT_OF(command_rows), cluster);
}
