#include "cluster/bus/failures.h"

#include "cluster/bus/nodes.h"
#include "cluster/bus/sending.h"

enum {
    /* In node timeouts. */
    REPORT_LIFE = 2,
    FAILURE_LIFE = 2,
    /* A primary that was cut off, or has just started, waits for news of its own replacement. */
    REJOIN_LEAST_MS = 500,
    REJOIN_MOST_MS = 2000,
};

struct failure_report {
    char reporter[NODE_ID_SIZE];
    int64_t time_ms;
};

/* Removes the reporter's report, and those that are too old. */
static void withdraw(struct bus *bus, struct cluster_node *node, const char *reporter) {
    struct failure_report *reports = (struct failure_report *)(void *)node->reports.data;
    size_t kept = 0;
    for (size_t i = 0; i < node->reports.length / sizeof *reports; i++) {
        if (strcmp(reports[i].reporter, reporter) != 0 &&
            bus_since(bus, reports[i].time_ms) <= bus->settings.node_timeout_ms * REPORT_LIFE)
            reports[kept++] = reports[i];
    }
    node->reports.length = kept * sizeof *reports;
    if (!kept)
        buffer_free(&node->reports);
}

size_t failures_count_reports(struct bus *bus, struct cluster_node *node) {
    withdraw(bus, node, "");
    const struct failure_report *reports = (const struct failure_report *)(const void *)node->reports.data;
    size_t count = 0;
    for (size_t i = 0; i < node->reports.length / sizeof *reports; i++) {
        const struct cluster_node *reporter = node_find(bus, slice_of(reports[i].reporter));
        count += reporter && node_is_voter(reporter);
    }
    return count;
}

static bool is_silent(const struct bus *bus, const struct cluster_node *node) {
    return bus_since(bus, MAX(node->heard_ms, node->pong_received_ms)) > bus->settings.node_timeout_ms;
}

static bool deserves_suspicion(const struct bus *bus, const struct cluster_node *node) {
    int64_t timeout_ms = bus->settings.node_timeout_ms;
    if (!node->ping_sent_ms || bus_since(bus, node->heard_ms) <= timeout_ms)
        return false;
    bool is_accused = bus_since(bus, node->accused_ms) <= timeout_ms && node->pong_received_ms && is_silent(bus, node);
    return bus_since(bus, node->ping_sent_ms) > (is_accused ? timeout_ms / 4 : timeout_ms);
}

static void mark_failed(struct bus *bus, struct cluster_node *node) {
    node_set_flags(bus, node, NODE_SUSPECTED | NODE_FAILED, NODE_FAILED);
    node->failed_ms = bus->now_ms;
}

void failures_judge(struct bus *bus, struct cluster_node *node) {
    if (!node_is_failing(node) && deserves_suspicion(bus, node)) {
        bus_log(bus, LOG_LEVEL_VERBOSE, "Node %s does not answer", node->id);
        node_set_flags(bus, node, NODE_SUSPECTED, NODE_SUSPECTED);
        if (node_is_voter(node) && (node_is_voter(bus->myself) || bus->myself->primary == node))
            broadcast_pong(bus, AUDIENCE_VOTERS);
    }
    if (!(node->flags & NODE_SUSPECTED) ||
        failures_count_reports(bus, node) + node_is_voter(bus->myself) <= nodes_count_voters(bus) / 2)
        return;
    bus_log(bus, LOG_LEVEL_NOTICE, "Node %s has failed: most primaries cannot reach it", node->id);
    mark_failed(bus, node);
    broadcast_failure(bus, node);
}

void failures_hear_opinion(struct bus *bus, const struct cluster_node *sender, struct cluster_node *node,
                           bool is_failing) {
    if (node->reports.length)
        withdraw(bus, node, sender->id);
    if (!is_failing)
        return;
    node->accused_ms = bus->now_ms;
    if (node_is_voter(sender)) {
        struct failure_report *report = buffer_extend(&node->reports, sizeof *report);
        memcpy(report->reporter, sender->id, NODE_ID_SIZE);
        report->time_ms = bus->now_ms;
    }
    failures_judge(bus, node);
}

void failures_hear_verdict(struct bus *bus, const struct cluster_node *sender, struct cluster_node *node) {
    if (node->flags & (NODE_FAILED | NODE_MYSELF | NODE_HANDSHAKE))
        return;
    bus_log(bus, LOG_LEVEL_NOTICE, "Node %s has failed, says %s", node->id, sender->id);
    mark_failed(bus, node);
}

/* A primary that still owns slots stays failed for a while, so that an election that has begun can end. */
void failures_hear_pong(struct bus *bus, struct cluster_node *node) {
    node->pong_received_ms = bus->now_ms;
    node->ping_sent_ms = node->accused_ms = 0;
    node_set_flags(bus, node, NODE_SUSPECTED, 0);
    if (node->flags & NODE_FAILED &&
        (!node_is_voter(node) || bus_since(bus, node->failed_ms) > bus->settings.node_timeout_ms * FAILURE_LIFE)) {
        bus_log(bus, LOG_LEVEL_NOTICE, "Node %s is back", node->id);
        node_set_flags(bus, node, NODE_FAILED, 0);
    }
}

/* Silence counts here without any ping, so a primary that is cut off stops before the others can replace it. */
void failures_judge_cluster(struct bus *bus) {
    size_t voters = 0, reached = 0, served_slots = 0;
    EACH_NODE (node, bus) {
        served_slots += node->flags & NODE_FAILED ? 0 : node->slot_count;
        voters += node_is_voter(node);
        reached += node_is_voter(node) && (node == bus->myself || !(node_is_failing(node) || is_silent(bus, node)));
    }
    bool has_majority = reached > voters / 2;
    if (!has_majority && node_is_voter(bus->myself))
        bus->serves_from_ms = bus->now_ms + MIN(MAX(bus->settings.node_timeout_ms, REJOIN_LEAST_MS), REJOIN_MOST_MS);
    bool is_ok = has_majority && (served_slots == HASH_SLOT_COUNT || !bus->settings.needs_full_coverage) &&
                 (bus->now_ms >= bus->serves_from_ms || !node_is_primary(bus->myself)) &&
                 !(bus->cannot_save && bus->save_need == SAVE_FIRST);
    if (is_ok != bus->is_ok) {
        bus_log(bus, is_ok ? LOG_LEVEL_NOTICE : LOG_LEVEL_WARNING, "Cluster state changed: %s", is_ok ? "ok" : "fail");
        bus->is_ok = is_ok;
        bus->version++;
    }
    bus->judged_version = bus->version;
}
