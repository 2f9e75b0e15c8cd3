#include "cluster/troubles.h"

#include "audit/wording.h"
#include "cluster/bus/nodes.h"
#include "cluster/bus/nodes_file.h"
#include "runtime/health.h"

static const struct bus *bus_of(struct service *service) {
    return CONTAINER_OF(service, struct cluster, service)->bus;
}

const char *cluster_why_not_ready(struct service *service) {
    return bus_of(service) && !bus_of(service)->is_ok ? "cluster down" : NULL;
}

static const char *why_down(const struct bus *bus, unsigned served_slots) {
    if (bus->cannot_save)
        return "it cannot write its cluster-config-file";
    if (served_slots < HASH_SLOT_COUNT && (bus->settings.needs_full_coverage || !served_slots))
        return "some slots have no working primary";
    return "it cannot reach most of the primaries, or has only just reached them";
}

void cluster_add_findings(struct service *service, struct finding_list *findings) {
    const struct bus *bus = bus_of(service);
    if (!bus)
        return;
    unsigned served_slots = 0, failed = 0;
    EACH_NODE (node, bus) {
        served_slots += node->flags & NODE_FAILED ? 0 : node->slot_count;
        failed += (node->flags & NODE_FAILED) != 0;
    }
    struct finding finding;
    if (!bus->is_ok)
        finding = finding_make(SEVERITY_CRITICAL, "cluster-down", "This node refuses commands (CLUSTERDOWN), as %s.",
                               why_down(bus, served_slots));
    else if (failed)
        finding =
            finding_make(SEVERITY_WARNING, "cluster-node-failed",
                         "Nodes of the cluster have failed: %s. Start them again, or remove them with CLUSTER FORGET.",
                         wording_count(failed).text);
    else
        return;
    finding_add(findings, &finding);
}

static const char *state_of(const struct cluster_node *node) {
    return node->flags & NODE_MYSELF      ? "this node"
           : node->flags & NODE_FAILED    ? "failed"
           : node->flags & NODE_SUSPECTED ? "not answering"
           : node->flags & NODE_HANDSHAKE ? "joining"
                                          : "online";
}

static void write_node(const struct bus *bus, const struct cluster_node *node, struct json *json) {
    struct text address = {0}, role = {0}, slots = {0};
    text_printf(&address, "%s:%u", node->hostname[0] ? node->hostname : node->address.ip,
                node_client_port(node, bus->settings.uses_tls));
    if (node->primary)
        text_printf(&role, "replica of %.8s", node->primary->id);
    else
        text_printf(&role, "%s", node->flags & NODE_REPLICA ? "replica" : "primary");
    text_printf(&slots, "%u", node->slot_count);
    const char *cells[] = {address.data, node->id, role.data, slots.data, state_of(node)};
    health_add_row(json, cells, COUNT_OF(cells));
    text_free(&address);
    text_free(&role);
    text_free(&slots);
}

/* Each primary, and then its replicas. */
void cluster_write_tables(struct service *service, struct json *json) {
    const struct bus *bus = bus_of(service);
    if (!bus)
        return;
    health_open_table(json, "Cluster nodes", (const char *const[]){"Address", "Id", "Role", "Slots", "State", NULL});
    EACH_NODE (node, bus) {
        if (node->primary && !node->primary->primary)
            continue;
        write_node(bus, node, json);
        for (size_t i = 0; node->replica_count && !node->primary && i < bus->node_count; i++) {
            if (bus->nodes[i]->primary == node)
                write_node(bus, bus->nodes[i], json);
        }
    }
    health_close_table(json);
}
