#include "cluster/options.h"

#include "base/metric.h"
#include "base/option.h"

bool cluster_options_check(const struct cluster *cluster, struct text *error) {
    const struct cluster_settings *settings = &cluster->settings;
    const char *hostname = settings->hostname;
    size_t length = strspn(hostname, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.");
    if (hostname[length] || length >= NODE_NAME_SIZE)
        return text_fail(error, "Hostnames may only contain alphanumeric characters, hyphens or dots, and at most 255");
    if (!node_name_is_valid(slice_of(settings->nodename)))
        return text_fail(error, "Announced human node name contained invalid character, or is longer than 255");
    if (!node_name_is_valid(slice_of(settings->announced_ip)) || strlen(settings->announced_ip) >= NODE_IP_SIZE)
        return text_fail(error, "cluster-announce-ip is no address");
    return true;
}

static bool apply(void *owner, struct text *error) {
    struct cluster *cluster = owner;
    return cluster_options_check(cluster, error) && cluster->reconfigure(cluster, error);
}

static const char *const endpoint_types[] = {"ip", "hostname", "unknown-endpoint", NULL};

#define FIELD(name) .offset = offsetof(struct cluster, settings.name), .apply = apply
#define PORT(name) .type = OPTION_INTEGER, FIELD(name), .most = UINT16_MAX, .initial = "0"

static const struct option_row option_rows[] = {
    {"cluster-enabled", .type = OPTION_BOOL, .flags = OPTION_AT_START, FIELD(is_enabled), .initial = "no",
     .help = "Whether the server is a node of a cluster."},
    {"cluster-config-file", .type = OPTION_TEXT, .flags = OPTION_AT_START, FIELD(file_name), .initial = "nodes.conf",
     .help = "Where a node keeps its id and what it knows of the cluster. Each node needs its own."},
    {"cluster-port", .flags = OPTION_AT_START, PORT(bus_port),
     .help = "The port of the cluster bus; 0 for the clients' port plus 10000."},
    {"cluster-databases", .type = OPTION_INTEGER, .flags = OPTION_AT_START, FIELD(databases), .least = 1, .most = 1,
     .initial = "1", .help = "Always 1: a cluster has only database 0. valkey-cli asks for it."},
    {"cluster-node-timeout", .type = OPTION_INTEGER, FIELD(bus.node_timeout_ms), .most = INT32_MAX, .initial = "15000",
     .help = "Milliseconds of silence after which a node counts as failing."},
    {"cluster-replica-validity-factor", "cluster-slave-validity-factor", OPTION_INTEGER, FIELD(bus.validity_factor),
     .most = INT32_MAX, .initial = "10",
     .help = "Node timeouts without its primary after which a replica is too stale to take over; 0 for never."},
    {"cluster-replica-no-failover", "cluster-slave-no-failover", OPTION_BOOL, FIELD(bus.never_fails_over),
     .initial = "no", .help = "Whether a replica takes over only on CLUSTER FAILOVER."},
    {"cluster-allow-replica-migration", .type = OPTION_BOOL, FIELD(bus.allows_migration), .initial = "yes",
     .help =
         "Whether a spare replica moves to a primary that has none, and a primary without slots becomes a replica."},
    {"cluster-migration-barrier", .type = OPTION_INTEGER, FIELD(bus.migration_barrier), .most = INT32_MAX,
     .initial = "1", .help = "Replicas that must stay with a primary when another moves away."},
    {"cluster-require-full-coverage", .type = OPTION_BOOL, FIELD(bus.needs_full_coverage), .initial = "yes",
     .help = "Whether the cluster is down while any slot has no working owner."},
    {"cluster-allow-reads-when-down", .type = OPTION_BOOL, FIELD(reads_when_down), .initial = "no",
     .help = "Whether a node serves reads of its slots while the cluster is down."},
    {"cluster-allow-pubsubshard-when-down", .type = OPTION_BOOL, FIELD(publishes_when_down), .initial = "yes",
     .help = "Whether a node serves its shard channels while the cluster is down."},
    {"cluster-link-sendbuf-limit", .type = OPTION_SIZE, FIELD(link_limit_bytes), .initial = "0",
     .help = "Bytes that may wait for another node before the link to it is closed; 0 for 64 MiB."},
    {"cluster-announce-ip", .type = OPTION_TEXT, FIELD(announced_ip), .initial = "",
     .help = "The address at which others reach this node, if not the one that they see."},
    {"cluster-announce-port", PORT(announced_port), .help = "The port at which clients reach this node; 0 for `port`."},
    {"cluster-announce-tls-port", PORT(announced_tls_port), .help = "The same for TLS; 0 for `tls-port`."},
    {"cluster-announce-bus-port", PORT(announced_bus_port), .help = "The same for the bus; 0 for its own port."},
    {"cluster-announce-hostname", .type = OPTION_TEXT, FIELD(hostname), .initial = "",
     .help = "A host name for clients, as TLS needs."},
    {"cluster-announce-human-nodename", .type = OPTION_TEXT, FIELD(nodename), .initial = "",
     .help = "A name for this node in other nodes' logs."},
    {"cluster-preferred-endpoint-type", .type = OPTION_CHOICE, FIELD(endpoint_type), .choices = endpoint_types,
     .initial = "ip", .help = "How redirections and CLUSTER SLOTS name a node."},
};

static double read_enabled(void *owner) {
    return ((const struct cluster *)owner)->bus != NULL;
}

static const struct metric_row metric_rows[] = {
    {"cluster", "cluster_enabled", METRIC_GAUGE, .read = read_enabled, .help = "1 in cluster mode."},
};

void cluster_options_declare(struct cluster *cluster) {
    options_declare(cluster->instance->options, option_rows, COUNT_OF(option_rows), cluster);
    metrics_declare(cluster->instance->metrics, metric_rows, COUNT_OF(metric_rows), cluster);
}
