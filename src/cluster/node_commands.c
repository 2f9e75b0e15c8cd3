#include <arpa/inet.h>
#include <inttypes.h>

#include "base/number.h"
#include "cluster/answers.h"
#include "cluster/bus/bus.h"
#include "cluster/bus/claims.h"
#include "cluster/bus/failover.h"
#include "cluster/bus/nodes.h"
#include "cluster/commands.h"
#include "keyspace/database.h"

/* In its usual spelling, so that one address is one handshake. */
static bool parse_ip(struct slice text, char ip[NODE_IP_SIZE]) {
    struct in6_addr binary;
    if (text.length >= NODE_IP_SIZE || memchr(text.data, '\0', text.length))
        return false;
    *(char *)mempcpy(ip, text.data, text.length) = '\0';
    int family = strchr(ip, ':') ? AF_INET6 : AF_INET;
    return inet_pton(family, ip, &binary) == 1 && inet_ntop(family, &binary, ip, NODE_IP_SIZE);
}

static void run_meet(struct call *call) {
    struct bus *bus = cluster_bus(call);
    struct node_address address = {0};
    int64_t port, bus_port = 0;
    if (!bus)
        return;
    if (call->argc > 5) {
        call_subcommand_error(call);
    } else if (!number_parse_integer(call->argv[3], &port)) {
        call_error(call, "ERR Invalid base port specified: %.*s", CALL_SHOWN(call->argv[3]));
    } else if (call->argc == 5 && !number_parse_integer(call->argv[4], &bus_port)) {
        call_error(call, "ERR Invalid bus port specified: %.*s", CALL_SHOWN(call->argv[4]));
    } else if (!parse_ip(call->argv[2], address.ip) || port <= 0 || port > UINT16_MAX ||
               (bus_port = call->argc == 5 ? bus_port : port + BUS_PORT_OFFSET) <= 0 || bus_port > UINT16_MAX) {
        call_error(call, "ERR Invalid node address specified: %.*s:%.*s", CALL_SHOWN(call->argv[2]),
                   CALL_SHOWN(call->argv[3]));
    } else {
        *(bus->settings.uses_tls ? &address.tls_port : &address.tcp_port) = (uint16_t)port;
        address.bus_port = (uint16_t)bus_port;
        if (bus_meet(bus, &address))
            reply_ok(call->out);
        else
            call_error(call, "ERR A cluster can have at most %d nodes", BUS_NODES_MAX);
    }
}

static void run_forget(struct call *call) {
    struct bus *bus = cluster_bus(call);
    struct slice id = call->argv[2];
    if (!bus)
        return;
    /* Gossip may have done it already. */
    if (!node_find(bus, id) && id.length == NODE_ID_LENGTH && node_is_banned(bus, id.data)) {
        reply_ok(call->out);
        return;
    }
    struct cluster_node *node = answers_find_node(call, id);
    if (node == bus->myself) {
        call_error(call, "ERR I tried hard but I can't forget myself...");
    } else if (node && node == bus->myself->primary) {
        call_error(call, "ERR Can't forget my master!");
    } else if (node) {
        bus_forget(bus, node);
        answers_confirm(call);
    }
}

static void run_replicate(struct call *call) {
    struct bus *bus = cluster_bus(call);
    struct cluster_node *primary = bus ? answers_find_node(call, call->argv[2]) : NULL;
    if (!primary)
        return;
    if (primary == bus->myself) {
        call_error(call, "ERR Can't replicate myself");
    } else if (!node_is_primary(primary)) {
        call_error(call, "ERR I can only replicate a master, not a replica.");
    } else if (node_is_primary(bus->myself) && (bus->myself->slot_count || database_size(call->keyspace, 0).keys)) {
        call_error(call, "ERR To set a master the node must be empty and without assigned slots.");
    } else {
        if (primary != bus->myself->primary)
            claims_follow(bus, primary);
        answers_confirm(call);
    }
}

static void run_failover(struct call *call) {
    struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    const struct cluster_node *primary = bus->myself->primary;
    enum failover_mode mode = call->argc == 2                    ? FAILOVER_AGREED
                              : slice_is(call->argv[2], "force") ? FAILOVER_FORCED
                                                                 : FAILOVER_TAKEOVER;
    if (call->argc > 3) {
        call_subcommand_error(call);
    } else if (mode == FAILOVER_TAKEOVER && !slice_is(call->argv[2], "takeover")) {
        call_syntax_error(call);
    } else if (!primary) {
        call_error(call, "ERR You should send CLUSTER FAILOVER to a replica");
    } else if (mode == FAILOVER_AGREED &&
               (primary->flags & NODE_FAILED || !primary->outbound || !primary->outbound->is_connected)) {
        call_error(call, "ERR Master is down or failed, please use CLUSTER FAILOVER FORCE");
    } else {
        failover_request(bus, mode);
        answers_confirm(call);
    }
}

static void run_reset(struct call *call) {
    struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    bool is_hard = call->argc == 3 && slice_is(call->argv[2], "hard");
    if (call->argc > 3) {
        call_subcommand_error(call);
    } else if (call->argc == 3 && !is_hard && !slice_is(call->argv[2], "soft")) {
        call_syntax_error(call);
    } else if (node_is_primary(bus->myself) && database_size(call->keyspace, 0).keys) {
        call_error(call, "ERR CLUSTER RESET can't be called with master nodes containing keys");
    } else {
        /* Not before it is a primary, or the flush would miss its own replicas. */
        ((struct cluster *)call->module)->awaits_flush = !node_is_primary(bus->myself);
        bus_reset(bus, is_hard);
        answers_confirm(call);
    }
}

static void run_set_config_epoch(struct call *call) {
    struct bus *bus = cluster_bus(call);
    int64_t epoch;
    if (!bus || !call_integer(call, call->argv[2], &epoch, NULL))
        return;
    if (epoch < 0 || epoch > INT64_MAX / 4) {
        call_error(call, "ERR Invalid config epoch specified: %" PRId64, epoch);
    } else if (bus->node_count > 1) {
        call_error(call, "ERR The user can assign a config epoch only when the node does not know any other node.");
    } else if (bus->myself->config_epoch) {
        call_error(call, "ERR Node config epoch is already non-zero");
    } else {
        bus->myself->config_epoch = (uint64_t)epoch;
        bus->current_epoch = MAX(bus->current_epoch, (uint64_t)epoch);
        bus_note_change(bus, SAVE_FIRST);
        answers_confirm(call);
    }
}

static void run_bumpepoch(struct call *call) {
    struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    struct text reply = {0};
    bool has_risen = claims_raise_epoch(bus);
    text_printf(&reply, "%s %" PRIu64, has_risen ? "BUMPED" : "STILL", bus->myself->config_epoch);
    if (answers_settle(call))
        reply_status(call->out, text_slice(&reply));
    text_free(&reply);
}

static void run_saveconfig(struct call *call) {
    struct bus *bus = cluster_bus(call);
    if (!bus)
        return;
    bus_note_change(bus, SAVE_FIRST);
    answers_confirm(call);
}

static const struct command_row command_rows[] = {
    {"cluster|meet", run_meet, -4, CLUSTER_ADMIN, NO_KEYS, "ip port [bus-port]",
     "Joins this node's cluster with another's."},
    {"cluster|forget", run_forget, 3, CLUSTER_ADMIN, NO_KEYS, "node-id", "Removes a node from the cluster."},
    {"cluster|replicate", run_replicate, 3, CLUSTER_ADMIN, NO_KEYS, "node-id",
     "Makes this node a replica of a primary."},
    {"cluster|failover", run_failover, -2, CLUSTER_ADMIN, NO_KEYS, "[FORCE|TAKEOVER]",
     "Makes this replica change places with its primary."},
    {"cluster|reset", run_reset, -2, CLUSTER_ADMIN, NO_KEYS, "[HARD|SOFT]",
     "Forgets all slots and other nodes; a replica also drops its keys."},
    {"cluster|set-config-epoch", run_set_config_epoch, 3, CLUSTER_ADMIN, NO_KEYS, "epoch",
     "Gives a new node its epoch."},
    {"cluster|bumpepoch", run_bumpepoch, 2, CLUSTER_ADMIN, NO_KEYS, "",
     "Gives this node the highest epoch, without a vote."},
    {"cluster|saveconfig", run_saveconfig, 2, CLUSTER_ADMIN, NO_KEYS, "", "Writes nodes.conf now."},
};

void node_commands_install(struct cluster *cluster) {
    command_table_add(cluster->instance->commands, "cluster", command_rows, COUNT_OF(command_rows), cluster);
}
