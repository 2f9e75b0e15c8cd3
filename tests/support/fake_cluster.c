#include "support/fake_cluster.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cluster/bus/nodes.h"
#include "support/testing.h"

#define UNIX_START_MS INT64_C(1800000000000)

struct fake_packet {
    struct chain link;
    int64_t due_ms;
    size_t length;
    char bytes[];
};

/* One end of a connection. */
struct fake_end {
    struct bus_link link;
    struct chain member, inbox;
    struct fake_node *owner, *peer;
    struct fake_end *other; /* NULL before it is connected, and after the other end has gone */
    bool is_dialling, is_closed;
};

static struct fake_node *node_of(struct bus_host *host) {
    return CONTAINER_OF(host, struct fake_node, host);
}

struct node_address fake_node_address(const struct fake_node *node) {
    uint16_t index = (uint16_t)(node - node->cluster->nodes);
    struct node_address address = {.tcp_port = 7000 + index, .bus_port = 17000 + index};
    snprintf(address.ip, sizeof address.ip, "10.0.0.%d", index + 1);
    return address;
}

static struct fake_end *add_end(struct fake_node *owner, struct fake_node *peer) {
    struct fake_end *end = calloc(1, sizeof *end);
    end->owner = owner;
    end->peer = peer;
    memcpy(end->link.local_ip, fake_node_address(owner).ip, NODE_IP_SIZE);
    memcpy(end->link.peer_ip, fake_node_address(peer).ip, NODE_IP_SIZE);
    chain_init(&end->inbox);
    chain_append(&owner->cluster->ends, &end->member);
    return end;
}

static struct bus_link *open_link(struct bus_host *host, const struct node_address *address) {
    struct fake_node *node = node_of(host);
    struct fake_end *end = add_end(node, &node->cluster->nodes[address->bus_port - 17000]);
    end->is_dialling = true;
    return &end->link;
}

static void close_link(struct bus_host *host, struct bus_link *link) {
    (void)host;
    struct fake_end *end = CONTAINER_OF(link, struct fake_end, link);
    end->is_closed = true;
    if (end->other)
        end->other->other = NULL;
    end->other = NULL;
}

static void check_promises(struct fake_node *node, struct slice bytes) {
    struct bus_message message;
    assert_true(message_decode(&message, bytes));
    char line[64];
    snprintf(line, sizeof line, "currentEpoch %" PRIu64 " ", message.current_epoch);
    assert_non_null(strstr(node->disk.data, line));
    if (message.type != MESSAGE_VOTE)
        return;
    snprintf(line, sizeof line, "lastVoteEpoch %" PRIu64 "\n", message.current_epoch);
    assert_non_null(strstr(node->disk.data, line));
    assert_true(message.current_epoch > node->voted_epoch);
    node->voted_epoch = message.current_epoch;
}

static void send_bytes(struct bus_host *host, struct bus_link *link, struct slice bytes) {
    struct fake_cluster *cluster = node_of(host)->cluster;
    struct fake_end *to = CONTAINER_OF(link, struct fake_end, link)->other;
    check_promises(node_of(host), bytes);
    if (!to || random_below(&cluster->random, 1000) < cluster->loss_per_thousand)
        return;
    if (random_below(&cluster->random, 10000) < cluster->loss_per_thousand) {
        to->other = to->other->other = NULL;
        return;
    }
    struct fake_packet *packet = malloc(sizeof *packet + bytes.length);
    packet->due_ms = cluster->now_ms + (int64_t)random_below(&cluster->random, (uint64_t)cluster->delay_max_ms + 1);
    packet->length = bytes.length;
    memcpy(packet->bytes, bytes.data, bytes.length);
    chain_append(&to->inbox, &packet->link);
}

static bool save(struct bus_host *host, struct slice contents) {
    struct fake_node *node = node_of(host);
    if (node->disk_fails)
        return false;
    text_free(&node->disk);
    text_append(&node->disk, contents);
    return true;
}

static struct replication_progress progress(struct bus_host *host) {
    (void)host;
    return (struct replication_progress){.offset = 1, .is_final = true, .is_in_sync = true};
}

static void write_log(struct bus_host *host, enum log_level level, const char *line) {
    (void)level;
    const struct fake_node *node = node_of(host);
    if (getenv("EBB_VERBOSE"))
        printf("%8" PRId64 " %.6s %s\n", node->cluster->now_ms, node->bus->myself->id, line);
}

static void set_time(struct fake_node *node) {
    bus_set_time(node->bus, node->cluster->now_ms, UNIX_START_MS + node->cluster->now_ms + node->clock_skew_ms);
}

void fake_node_start(struct fake_node *node) {
    struct fake_cluster *cluster = node->cluster;
    struct text error = {0};
    node->bus = bus_create(cluster->memory, &node->host, random_next(&cluster->random));
    node->bus->settings = cluster->settings;
    node->next_tick_ms = cluster->now_ms + (int64_t)random_below(&cluster->random, BUS_TICK_MS);
    set_time(node);
    if (!bus_load(node->bus, text_slice(&node->disk), &error))
        fail_msg("%s in\n%s", error.data, node->disk.data);
    struct node_address address = fake_node_address(node);
    node_set_address(node->bus, node->bus->myself, &address);
    bus_settle(node->bus);
}

void fake_node_kill(struct fake_node *node) {
    bus_destroy(node->bus);
    node->bus = NULL;
    CHAIN_EACH (member, &node->cluster->ends) {
        struct fake_end *end = CONTAINER_OF(member, struct fake_end, member);
        if (end->owner == node)
            close_link(&node->host, &end->link);
    }
}

static void connect_end(struct fake_end *end) {
    end->is_dialling = false;
    if (!end->peer->bus)
        return;
    end->other = add_end(end->peer, end->owner);
    end->other->other = end;
    end->other->link.is_inbound = true;
    bus_link_connected(end->peer->bus, &end->other->link);
    bus_link_connected(end->owner->bus, &end->link);
}

static void serve_end(struct fake_cluster *cluster, struct fake_end *end) {
    if (end->owner->side != end->peer->side || end->owner->frozen_until_ms > cluster->now_ms)
        return;
    if (end->is_dialling)
        connect_end(end);
    while (!end->is_closed && !chain_is_empty(&end->inbox) &&
           CONTAINER_OF(end->inbox.next, struct fake_packet, link)->due_ms <= cluster->now_ms) {
        struct fake_packet *packet = CONTAINER_OF(chain_pop(&end->inbox), struct fake_packet, link);
        bus_receive(end->owner->bus, &end->link, (struct slice){packet->bytes, packet->length});
        free(packet);
    }
    if (!end->is_closed && !end->other && chain_is_empty(&end->inbox)) {
        bus_link_lost(end->owner->bus, &end->link);
        end->is_closed = true;
    }
}

static void sweep_ends(struct fake_cluster *cluster) {
    CHAIN_EACH (member, &cluster->ends) {
        struct fake_end *end = CONTAINER_OF(member, struct fake_end, member);
        if (!end->is_closed)
            continue;
        CHAIN_EACH (link, &end->inbox)
            free(CONTAINER_OF(link, struct fake_packet, link));
        chain_remove(member);
        free(end);
    }
}

void fake_cluster_step(struct fake_cluster *cluster) {
    cluster->now_ms += FAKE_STEP_MS;
    for (struct fake_node *node = cluster->nodes; node < cluster->nodes + cluster->count; node++) {
        if (node->bus)
            set_time(node);
    }
    CHAIN_EACH (member, &cluster->ends) {
        struct fake_end *end = CONTAINER_OF(member, struct fake_end, member);
        if (!end->is_closed)
            serve_end(cluster, end);
    }
    for (struct fake_node *node = cluster->nodes; node < cluster->nodes + cluster->count; node++) {
        if (node->bus && cluster->now_ms >= MAX(node->next_tick_ms, node->frozen_until_ms)) {
            node->next_tick_ms = cluster->now_ms + BUS_TICK_MS;
            bus_tick(node->bus);
        }
    }
    sweep_ends(cluster);
}

void fake_cluster_open(struct fake_cluster *cluster, size_t count, int64_t node_timeout_ms, uint64_t seed) {
    *cluster = (struct fake_cluster){.memory = memory_create(),
                                     .random = {seed},
                                     .settings = {.node_timeout_ms = node_timeout_ms,
                                                  .validity_factor = 10,
                                                  .migration_barrier = 1,
                                                  .needs_full_coverage = true,
                                                  .allows_migration = true},
                                     .now_ms = 1000,
                                     .count = count};
    chain_init(&cluster->ends);
    for (struct fake_node *node = cluster->nodes; node < cluster->nodes + count; node++) {
        node->cluster = cluster;
        node->host = (struct bus_host){open_link, send_bytes, close_link, save, progress, NULL, write_log};
        node->clock_skew_ms = (int64_t)random_below(&cluster->random, 200);
        fake_node_start(node);
    }
}

void fake_cluster_close(struct fake_cluster *cluster) {
    for (struct fake_node *node = cluster->nodes; node < cluster->nodes + cluster->count; node++) {
        if (node->bus)
            fake_node_kill(node);
        text_free(&node->disk);
    }
    sweep_ends(cluster);
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        assert_int_equal(memory_usage(cluster->memory)->block_bytes[kind], 0);
    memory_destroy(cluster->memory);
}
