#include "cluster/bus/sending.h"

#include "cluster/bus/nodes.h"
#include "cluster/bus/nodes_file.h"

enum {
    /* With a tenth of the nodes in each, every node hears of every other from most others within the node timeout. */
    GOSSIP_SHARE = 10,
    GOSSIP_LEAST = 3,
    GOSSIP_TRIES = 3,
    KEPT_OUTGOING_BYTES = 64 * KIB,
};

static struct bus_message own_message(struct bus *bus, enum message_type type) {
    struct cluster_node *myself = bus->myself, *head = node_head(myself);
    struct replication_progress progress = bus->host->progress(bus->host);
    struct bus_message message = {.type = type,
                                  .flags = MESSAGE_KNOWS_EXTENSIONS |
                                           (bus->handover.heir && progress.is_final ? MESSAGE_WRITES_HELD : 0),
                                  .node_flags = myself->flags,
                                  .is_down = !bus->is_ok,
                                  .current_epoch = bus->current_epoch,
                                  .config_epoch = head->config_epoch,
                                  .offset = progress.offset,
                                  .slots = &head->slots,
                                  .address = address_to_wire(bus, &myself->address)};
    memcpy(message.sender, myself->id, NODE_ID_SIZE);
    if (myself->primary)
        memcpy(message.primary, myself->primary->id, NODE_ID_SIZE);
    if (!bus->settings.announces_ip)
        message.address.ip[0] = '\0';
    return message;
}

static bool is_usable(const struct bus_link *link) {
    return link && link->is_connected;
}

static void send_outgoing(struct bus *bus, struct bus_link *link, enum message_type type) {
    if (!is_usable(link) || !nodes_file_save(bus, SAVE_FIRST))
        return;
    bus->stats.sent[type]++;
    bus->stats.sent_bytes += bus->outgoing.length;
    bus->host->send(bus->host, link, buffer_slice(&bus->outgoing));
}

static uint32_t unix_seconds(const struct bus *bus, int64_t time_ms) {
    return time_ms ? (uint32_t)((time_ms + bus->unix_offset_ms) / 1000) : 0;
}

static bool add_gossip(struct bus *bus, struct cluster_node *node) {
    if (node->gossip_round == bus->gossip_round || node->flags & (NODE_MYSELF | NODE_HANDSHAKE | NODE_NO_ADDRESS))
        return false;
    struct gossip_entry entry = {.ping_sent_s = unix_seconds(bus, node->ping_sent_ms),
                                 .pong_received_s = unix_seconds(bus, node->pong_received_ms),
                                 .address = address_to_wire(bus, &node->address),
                                 .flags = node->flags};
    memcpy(entry.id, node->id, NODE_ID_SIZE);
    message_add_gossip(&bus->outgoing, &entry);
    node->gossip_round = bus->gossip_round;
    return true;
}

/* Some nodes at random, and all that are suspected, so that a majority forms quickly. */
static void add_all_gossip(struct bus *bus, struct cluster_node *receiver) {
    bus->gossip_round++;
    if (receiver)
        receiver->gossip_round = bus->gossip_round;
    size_t wanted = MAX(bus->node_count / GOSSIP_SHARE, GOSSIP_LEAST);
    for (size_t tries = wanted * GOSSIP_TRIES; tries > 0 && wanted > 0; tries--) {
        struct cluster_node *node = bus->nodes[random_below(&bus->random, bus->node_count)];
        if (is_usable(node->outbound) || node->slot_count)
            wanted -= add_gossip(bus, node);
    }
    for (size_t i = 0; bus->suspect_count && i < bus->node_count; i++) {
        if (bus->nodes[i]->flags & NODE_SUSPECTED)
            add_gossip(bus, bus->nodes[i]);
    }
}

static void add_name(struct bus *bus, enum extension_type type, const char *name) {
    if (*name)
        message_add_extension(&bus->outgoing, type, (struct slice){name, strlen(name) + 1});
}

static void add_extensions(struct bus *bus) {
    add_name(bus, EXTENSION_HOSTNAME, bus->myself->hostname);
    add_name(bus, EXTENSION_NODENAME, bus->myself->nodename);
    const struct node_ban *bans = (const struct node_ban *)(const void *)bus->bans.data;
    for (size_t i = 0; i < bus->bans.length / sizeof *bans; i++) {
        if (bans[i].end_ms - bus->now_ms >= 1000)
            message_add_forgotten(&bus->outgoing, bans[i].id, (uint64_t)(bans[i].end_ms - bus->now_ms) / 1000);
    }
    message_add_extension(&bus->outgoing, EXTENSION_SHARD_ID, slice_of(node_head(bus->myself)->shard_id));
}

void send_heartbeat(struct bus *bus, struct bus_link *link, enum message_type type) {
    if (!is_usable(link))
        return;
    struct bus_message message = own_message(bus, type);
    message_encode(&bus->outgoing, &message);
    add_all_gossip(bus, link->node);
    if (link->knows_extensions || (link->node && link->node->knows_extensions))
        add_extensions(bus);
    send_outgoing(bus, link, type);
}

void send_ping(struct bus *bus, struct cluster_node *node) {
    if (!node->ping_sent_ms)
        node->ping_sent_ms = bus->now_ms;
    send_heartbeat(bus, node->outbound, node->awaits_meet ? MESSAGE_MEET : MESSAGE_PING);
}

void send_plain(struct bus *bus, struct bus_link *link, enum message_type type) {
    struct bus_message message = own_message(bus, type);
    message_encode(&bus->outgoing, &message);
    send_outgoing(bus, link, type);
}

void send_update(struct bus *bus, struct bus_link *link, const struct cluster_node *owner) {
    struct slot_set claimed = owner->slots;
    for (size_t i = 0; i < sizeof claimed.bytes; i++)
        claimed.bytes[i] &= (uint8_t)~bus->unclaimed.bytes[i];
    struct bus_message message = own_message(bus, MESSAGE_UPDATE);
    memcpy(message.subject, owner->id, NODE_ID_SIZE);
    message.subject_epoch = owner->config_epoch;
    message.subject_slots = &claimed;
    message_encode(&bus->outgoing, &message);
    send_outgoing(bus, link, MESSAGE_UPDATE);
}

static bool belongs(struct bus *bus, struct cluster_node *node, enum audience audience) {
    if (node->flags & (NODE_MYSELF | NODE_HANDSHAKE))
        return false;
    return audience == AUDIENCE_VOTERS  ? node_is_voter(node)
           : audience == AUDIENCE_SHARD ? node_head(node) == node_head(bus->myself)
                                        : true;
}

void broadcast_pong(struct bus *bus, enum audience audience) {
    EACH_NODE (node, bus) {
        if (belongs(bus, node, audience))
            send_heartbeat(bus, node->outbound, MESSAGE_PONG);
    }
}

static void broadcast(struct bus *bus, const struct bus_message *message, enum audience audience) {
    message_encode(&bus->outgoing, message);
    EACH_NODE (node, bus) {
        if (belongs(bus, node, audience))
            send_outgoing(bus, node->outbound, message->type);
    }
    if (bus->outgoing.capacity > KEPT_OUTGOING_BYTES)
        buffer_free(&bus->outgoing);
}

void broadcast_failure(struct bus *bus, const struct cluster_node *failed) {
    struct bus_message message = own_message(bus, MESSAGE_FAIL);
    memcpy(message.subject, failed->id, NODE_ID_SIZE);
    broadcast(bus, &message, AUDIENCE_ALL);
}

/* Replicas hear it too, and so do not stand in the same epoch. */
void broadcast_vote_request(struct bus *bus, bool is_forced) {
    struct bus_message message = own_message(bus, MESSAGE_VOTE_REQUEST);
    message.flags |= is_forced ? MESSAGE_FORCES_VOTE : 0;
    broadcast(bus, &message, AUDIENCE_ALL);
}

void broadcast_publication(struct bus *bus, struct slice channel, struct slice payload, bool is_sharded) {
    struct bus_message message = own_message(bus, is_sharded ? MESSAGE_SHARD_PUBLISH : MESSAGE_PUBLISH);
    message.channel = channel;
    message.payload = payload;
    broadcast(bus, &message, is_sharded ? AUDIENCE_SHARD : AUDIENCE_ALL);
}
