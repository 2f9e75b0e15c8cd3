/* What the parts of cluster mode share. Private to cluster/. */
#pragma once

#include "cluster/bus/state.h"
#include "net/endpoint.h"
#include "persistence/files.h"
#include "runtime/admission.h"
#include "runtime/sharding.h"

enum endpoint_type {
    ENDPOINT_IP,
    ENDPOINT_HOSTNAME,
    ENDPOINT_UNKNOWN
};

struct cluster_settings {
    bool is_enabled;
    char *file_name;
    int64_t bus_port, link_limit_bytes, databases;
    struct bus_settings bus;
    bool reads_when_down, publishes_when_down;
    char *announced_ip, *hostname, *nodename;
    int64_t announced_port, announced_tls_port, announced_bus_port;
    int endpoint_type; /* enum endpoint_type */
};

struct cluster {
    struct bus *bus; /* NULL outside cluster mode */
    struct instance *instance;
    struct gate routing_gate, holding_gate;
    int64_t trusted_until_us; /* after this, `is_ok` has to be worked out anew */
    struct cluster_settings settings;
    struct service service, late_service;
    struct sharding sharding;
    struct bus_host host;
    struct persistence *persistence;
    struct replication *replication;
    struct cluster_links *links;
    struct transfers *transfers;

    int directory;
    struct file_lock lock;
    bool is_running;                                                  /* the data has been loaded */
    bool (*reconfigure)(struct cluster *cluster, struct text *error); /* after CONFIG SET */
    int64_t next_configuring_us;

    struct task applying;
    uint64_t applied_version;
    bool was_ok;
    bool awaits_flush; /* a replica has been reset */
    char followed_id[NODE_ID_SIZE];
    int64_t in_sync_us;     /* when the link to that primary was last seen up, or 0 */
    struct slot_set served; /* by this shard, when the state was last applied */
    unsigned purged_slot;
    uint64_t purge_cursor;

    struct observer asking_observer;
    size_t asking_clients;
};

/* The bus with its clock set, or NULL after replying that cluster mode is off. */
static inline struct bus *cluster_bus(struct call *call) {
    struct cluster *cluster = call->module;
    if (!cluster->bus) {
        call_error(call, "ERR This instance has cluster support disabled");
        return NULL;
    }
    cluster->bus->now_ms = cluster->instance->monotonic_us / 1000;
    return cluster->bus;
}

static inline bool client_uses_tls(const struct client *client) {
    return client->connection && connection_transport(client->connection)->layer;
}

/* As cluster-preferred-endpoint-type says. Empty for "the host that you are talking to". */
static inline const char *cluster_endpoint(const struct cluster *cluster, const struct cluster_node *node) {
    if (cluster->settings.endpoint_type == ENDPOINT_HOSTNAME)
        return node->hostname[0] ? node->hostname : "?";
    return cluster->settings.endpoint_type == ENDPOINT_IP ? node->address.ip : "";
}
