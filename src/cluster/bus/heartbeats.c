#include "cluster/bus/heartbeats.h"

#include "cluster/bus/claims.h"
#include "cluster/bus/failures.h"
#include "cluster/bus/nodes.h"
#include "cluster/bus/sending.h"

enum {
    CLOCK_TOLERANCE_MS = 500,
    BAN_MAX_S = 24 * 3600,
};

struct cluster_node *heartbeat_start_handshake(struct bus *bus, const struct node_address *address) {
    EACH_NODE (node, bus) {
        if (node->flags & NODE_HANDSHAKE && node->address.bus_port == address->bus_port &&
            strcmp(node->address.ip, address->ip) == 0)
            return node;
    }
    struct cluster_node *node = node_add(bus, NULL, NODE_HANDSHAKE);
    if (node)
        node->address = *address;
    return node;
}

static struct node_address address_of_sender(const struct bus *bus, const struct bus_link *link,
                                             const struct bus_message *message) {
    struct node_address address = address_from_wire(bus, &message->address);
    if (!address.ip[0])
        memcpy(address.ip, link->peer_ip, NODE_IP_SIZE);
    return address;
}

/* A node learns its own address from those who reach it. */
static void hear_call(struct bus *bus, struct bus_link *link, const struct cluster_node *sender,
                      const struct bus_message *message) {
    struct node_address own = bus->myself->address;
    if (!bus->settings.announces_ip && link->is_inbound && (message->type == MESSAGE_MEET || !own.ip[0])) {
        memcpy(own.ip, link->local_ip, NODE_IP_SIZE);
        node_set_address(bus, bus->myself, &own);
    }
    if (!sender && message->type == MESSAGE_MEET) {
        struct node_address address = address_of_sender(bus, link, message);
        heartbeat_start_handshake(bus, &address);
    }
}

/* Who answers on a link that this node opened. Returns the node, or NULL if it is not the one that was dialled. */
static struct cluster_node *identify(struct bus *bus, struct bus_link *link, const struct bus_message *message) {
    struct cluster_node *dialled = link->node, *known = node_find(bus, slice_of(message->sender));
    if (!(dialled->flags & NODE_HANDSHAKE) && known == dialled)
        return known;
    if (!(dialled->flags & NODE_HANDSHAKE)) {
        bus_log(bus, LOG_LEVEL_NOTICE, "Another node answers at the address of %s", dialled->id);
        node_set_address(bus, dialled, &(struct node_address){0});
        node_set_flags(bus, dialled, NODE_NO_ADDRESS, NODE_NO_ADDRESS);
        return NULL;
    }
    struct node_address address = address_of_sender(bus, link, message);
    if (known) {
        if (!(known->flags & (NODE_MYSELF | NODE_HANDSHAKE))) {
            node_set_address(bus, known, &address);
            known->awaits_meet |= dialled->awaits_meet && !known->inbound;
        }
        node_delete(bus, dialled);
        return NULL;
    }
    node_rename(bus, dialled, message->sender);
    node_set_flags(bus, dialled, NODE_HANDSHAKE, 0);
    dialled->address.tcp_port = address.tcp_port;
    dialled->address.tls_port = address.tls_port;
    dialled->heard_ms = bus->now_ms;
    dialled->knows_extensions = link->knows_extensions;
    bus->current_epoch = MAX(bus->current_epoch, message->current_epoch);
    return dialled;
}

static void hear_role(struct bus *bus, struct cluster_node *sender, const struct bus_message *message) {
    if (!message->primary[0]) {
        node_make_primary(bus, sender);
        if (message->config_epoch > sender->config_epoch) {
            sender->config_epoch = message->config_epoch;
            bus_note_change(bus, SAVE_FIRST);
        }
        return;
    }
    struct cluster_node *primary = node_find(bus, slice_of(message->primary));
    node_make_replica(bus, sender, primary == sender ? NULL : primary);
    /* Its slots stay with it for a moment, as their new owner's claim is on its way. */
    EACH_HASH_SLOT (slot, &sender->slots)
        slot_set_add(&bus->unclaimed, slot);
}

static bool has_unclaimed_slots(const struct bus *bus, const struct cluster_node *node) {
    uint8_t any = 0;
    for (size_t i = 0; i < sizeof node->slots.bytes; i++)
        any |= node->slots.bytes[i] & bus->unclaimed.bytes[i];
    return any;
}

static void hear_slots(struct bus *bus, struct bus_link *link, struct cluster_node *sender,
                       const struct bus_message *message) {
    struct cluster_node *head = node_head(sender);
    bool differs = !slot_set_equal(&head->slots, message->slots);
    if (node_is_primary(sender) && (differs || has_unclaimed_slots(bus, sender)))
        claims_accept(bus, sender, message->config_epoch, message->slots);
    const struct cluster_node *newer =
        differs ? claims_find_newer(bus, message->config_epoch, message->slots, sender) : NULL;
    if (newer)
        send_update(bus, link, newer);
    else if (message->config_epoch == sender->config_epoch)
        claims_settle_tie(bus, sender);
}

static void hear_of_known(struct bus *bus, struct cluster_node *sender, struct cluster_node *node,
                          const struct gossip_entry *entry) {
    bool is_failing = entry->flags & (NODE_SUSPECTED | NODE_FAILED);
    failures_hear_opinion(bus, sender, node, is_failing);
    if (is_failing)
        return;
    /* Another's pong saves a ping. */
    int64_t pong_ms = (int64_t)entry->pong_received_s * 1000 - bus->unix_offset_ms;
    if (!node->ping_sent_ms && !node->reports.length && !node_is_failing(node) && node != bus->myself->primary &&
        node->pong_received_ms && pong_ms > node->pong_received_ms && pong_ms <= bus->now_ms + CLOCK_TOLERANCE_MS)
        node->pong_received_ms = MIN(pong_ms, bus->now_ms);
    struct node_address address = address_from_wire(bus, &entry->address);
    if (node->flags & (NODE_SUSPECTED | NODE_FAILED | NODE_NO_ADDRESS) && address.ip[0] &&
        !(entry->flags & NODE_NO_ADDRESS))
        node_set_address(bus, node, &address);
}

static void hear_gossip(struct bus *bus, struct cluster_node *sender, const struct bus_message *message) {
    for (size_t i = 0; i < message->gossip_count; i++) {
        struct gossip_entry entry = message_gossip_at(message, i);
        struct cluster_node *node = node_find(bus, slice_of(entry.id));
        if (node && node != sender && !(node->flags & (NODE_MYSELF | NODE_HANDSHAKE)))
            hear_of_known(bus, sender, node, &entry);
        if (node || entry.flags & (NODE_NO_ADDRESS | NODE_HANDSHAKE) || !entry.address.ip[0] ||
            node_is_banned(bus, entry.id))
            continue;
        node = node_add(bus, entry.id, entry.flags & NODE_REPLICA ? NODE_REPLICA : NODE_PRIMARY);
        if (node)
            node->address = address_from_wire(bus, &entry.address);
    }
}

static void hear_forgotten(struct bus *bus, const struct cluster_node *sender, struct slice data) {
    char id[NODE_ID_SIZE];
    uint64_t seconds = message_read_forgotten(data, id);
    struct cluster_node *node = node_find(bus, slice_of(id));
    if (!node || node == sender || node == bus->myself || node == bus->myself->primary)
        return;
    node_ban(bus, id, (int64_t)MIN(seconds, BAN_MAX_S) * 1000);
    node_delete(bus, node);
}

static void hear_extensions(struct bus *bus, struct cluster_node *sender, const struct bus_message *message) {
    struct slice rest = message->extensions,
                 names[] = {[EXTENSION_HOSTNAME] = SLICE(""), [EXTENSION_NODENAME] = SLICE("")};
    if (!message->extension_count)
        return;
    while (rest.length) {
        unsigned type;
        struct slice data = message_next_extension(&rest, &type);
        if (type < COUNT_OF(names)) {
            names[type] = slice_cut(&data, '\0');
        } else if (type == EXTENSION_FORGOTTEN) {
            hear_forgotten(bus, sender, data);
        } else if (type == EXTENSION_SHARD_ID && memcmp(sender->shard_id, data.data, NODE_ID_LENGTH) != 0) {
            memcpy(sender->shard_id, data.data, NODE_ID_LENGTH);
            bus_note_change(bus, SAVE_SOON);
        }
    }
    node_set_name(bus, sender->hostname, names[EXTENSION_HOSTNAME]);
    node_set_name(bus, sender->nodename, names[EXTENSION_NODENAME]);
}

static void hear_known(struct bus *bus, struct bus_link *link, struct cluster_node *sender,
                       const struct bus_message *message) {
    node_set_flags(bus, sender, NODE_NO_FAILOVER, message->node_flags);
    if (link->is_inbound && message->type != MESSAGE_PONG) {
        struct node_address address = address_of_sender(bus, link, message);
        node_set_address(bus, sender, &address);
    }
    /* A node speaks over two links, so an older message can come after a newer one. */
    bool is_outdated = message->current_epoch < sender->config_epoch ||
                       (!message->primary[0] && message->config_epoch < sender->config_epoch && sender->slot_count);
    if (!is_outdated) {
        hear_role(bus, sender, message);
        hear_slots(bus, link, sender, message);
    }
    if (!link->is_inbound && message->type == MESSAGE_PONG)
        failures_hear_pong(bus, sender);
    hear_gossip(bus, sender, message);
    hear_extensions(bus, sender, message);
}

void heartbeat_hear(struct bus *bus, struct bus_link *link, struct cluster_node *sender,
                    const struct bus_message *message) {
    if (message->type != MESSAGE_PONG)
        hear_call(bus, link, sender, message);
    if (!link->is_inbound)
        sender = identify(bus, link, message);
    if (sender)
        hear_known(bus, link, sender, message);
    /* After any UPDATE, so that a node which counts this one as reached has learned that it was replaced. */
    if (message->type != MESSAGE_PONG)
        send_heartbeat(bus, link, MESSAGE_PONG);
}
