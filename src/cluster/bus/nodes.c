#include "cluster/bus/nodes.h"

#include <stdio.h>

void bus_log(struct bus *bus, enum log_level level, const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    bus->host->log(bus->host, level, line);
}

void node_draw_id(struct bus *bus, char id[NODE_ID_SIZE]) {
    for (size_t i = 0; i < NODE_ID_LENGTH; i++)
        id[i] = "0123456789abcdef"[random_below(&bus->random, 16)];
    id[NODE_ID_LENGTH] = '\0';
}

static void enter(struct bus *bus, struct cluster_node *node, const char *id) {
    if (id)
        memcpy(node->id, id, NODE_ID_LENGTH);
    else
        node_draw_id(bus, node->id);
    name_map_add(&bus->by_id, slice_of(node->id))->value = node;
    bus_note_change(bus, SAVE_SOON);
}

struct cluster_node *node_add(struct bus *bus, const char *id, unsigned flags) {
    if (bus->node_count == BUS_NODES_MAX)
        return NULL;
    struct cluster_node *node = memory_allocate_zeroed(bus->memory, sizeof *node);
    node->flags = flags;
    node->created_ms = bus->now_ms;
    node->reports.memory = bus->memory;
    node->index = bus->node_count++;
    node_draw_id(bus, node->shard_id);
    bus->nodes = memory_resize(bus->memory, MEMORY_FIXED, bus->nodes, bus->node_count * sizeof(struct cluster_node *));
    bus->nodes[node->index] = node;
    enter(bus, node, id);
    return node;
}

struct cluster_node *node_find(const struct bus *bus, struct slice id) {
    const struct name_entry *entry = name_map_find(&bus->by_id, id);
    return entry ? entry->value : NULL;
}

void node_rename(struct bus *bus, struct cluster_node *node, const char *id) {
    name_map_remove(&bus->by_id, name_map_find(&bus->by_id, slice_of(node->id)));
    enter(bus, node, id);
}

static void set_primary(struct cluster_node *node, struct cluster_node *primary) {
    if (node->primary)
        node->primary->replica_count--;
    node->primary = primary;
    if (primary) {
        primary->replica_count++;
        primary->wants_replica = true;
    }
}

void node_delete(struct bus *bus, struct cluster_node *node) {
    node_drop_slots(bus, node);
    EACH_HASH_SLOT (slot, &bus->moving) {
        if (bus->partners[slot] == node)
            slot_set_partner(bus, slot, NULL);
    }
    EACH_NODE (other, bus) {
        if (other == node || other->primary == node)
            set_primary(other, NULL);
    }
    if (bus->handover.heir == node)
        bus->handover = (struct bus_handover){0};
    node_set_flags(bus, node, NODE_SUSPECTED, 0);
    link_close(bus, node->outbound);
    link_close(bus, node->inbound);
    name_map_remove(&bus->by_id, name_map_find(&bus->by_id, slice_of(node->id)));
    bus->nodes[node->index] = bus->nodes[--bus->node_count];
    bus->nodes[node->index]->index = node->index;
    bus_note_change(bus, SAVE_SOON);
    buffer_free(&node->reports);
    memory_free(bus->memory, node);
}

static struct node_ban *find_ban(const struct bus *bus, const char *id) {
    struct node_ban *bans = (struct node_ban *)(void *)bus->bans.data;
    for (size_t i = 0; i < bus->bans.length / sizeof *bans; i++) {
        if (memcmp(bans[i].id, id, NODE_ID_LENGTH) == 0)
            return &bans[i];
    }
    return NULL;
}

void node_ban(struct bus *bus, const char *id, int64_t duration_ms) {
    struct node_ban *ban = find_ban(bus, id);
    if (!ban && bus->bans.length == BUS_NODES_MAX * sizeof *ban)
        return;
    if (!ban)
        ban = buffer_extend(&bus->bans, sizeof *ban);
    *ban = (struct node_ban){.end_ms = bus->now_ms + duration_ms};
    memcpy(ban->id, id, NODE_ID_LENGTH);
}

bool node_is_banned(const struct bus *bus, const char *id) {
    return find_ban(bus, id);
}

void nodes_lift_old_bans(struct bus *bus) {
    struct node_ban *bans = (struct node_ban *)(void *)bus->bans.data;
    size_t kept = 0;
    for (size_t i = 0; i < bus->bans.length / sizeof *bans; i++) {
        if (bans[i].end_ms > bus->now_ms)
            bans[kept++] = bans[i];
    }
    bus->bans.length = kept * sizeof *bans;
}

void link_detach(struct bus_link *link) {
    if (link->node)
        *(link->is_inbound ? &link->node->inbound : &link->node->outbound) = NULL;
    link->node = NULL;
    link->is_connected = false;
}

void link_close(struct bus *bus, struct bus_link *link) {
    if (!link)
        return;
    link_detach(link);
    bus->host->close(bus->host, link);
}

struct node_address address_from_wire(const struct bus *bus, const struct wire_address *wire) {
    bool tls = bus->settings.uses_tls;
    struct node_address address = {.tcp_port = tls ? wire->other_port : wire->port,
                                   .tls_port = tls ? wire->port : wire->other_port,
                                   .bus_port = wire->bus_port};
    memcpy(address.ip, wire->ip, NODE_IP_SIZE);
    return address;
}

struct wire_address address_to_wire(const struct bus *bus, const struct node_address *address) {
    bool tls = bus->settings.uses_tls;
    struct wire_address wire = {.port = tls ? address->tls_port : address->tcp_port,
                                .other_port = tls ? address->tcp_port : address->tls_port,
                                .bus_port = address->bus_port};
    memcpy(wire.ip, address->ip, NODE_IP_SIZE);
    return wire;
}

bool node_set_address(struct bus *bus, struct cluster_node *node, const struct node_address *address) {
    const struct node_address *old = &node->address;
    bool has_moved = strcmp(old->ip, address->ip) != 0 || old->bus_port != address->bus_port;
    if (!has_moved && old->tcp_port == address->tcp_port && old->tls_port == address->tls_port)
        return false;
    if (has_moved)
        link_close(bus, node->outbound);
    node->address = *address;
    if (address->ip[0])
        node->flags &= ~(unsigned)NODE_NO_ADDRESS;
    bus_note_change(bus, SAVE_SOON);
    return true;
}

void node_set_name(struct bus *bus, char field[NODE_NAME_SIZE], struct slice name) {
    if (!node_name_is_valid(name) || slice_equal(slice_of(field), name))
        return;
    memcpy(field, name.data, name.length);
    field[name.length] = '\0';
    bus_note_change(bus, SAVE_SOON);
}

void node_set_flags(struct bus *bus, struct cluster_node *node, unsigned mask, unsigned flags) {
    unsigned changed = (node->flags ^ flags) & mask;
    if (!changed)
        return;
    node->flags ^= changed;
    if (changed & NODE_SUSPECTED)
        bus->suspect_count += node->flags & NODE_SUSPECTED ? 1 : (size_t)-1;
    bus_note_change(bus, changed == NODE_SUSPECTED ? SAVE_NOT_NEEDED : SAVE_SOON);
}

void node_make_primary(struct bus *bus, struct cluster_node *node) {
    if (node_is_primary(node))
        return;
    if (node->primary) {
        node->wants_replica = true;
        memcpy(node->shard_id, node->primary->shard_id, NODE_ID_SIZE);
    }
    set_primary(node, NULL);
    node_set_flags(bus, node, NODE_PRIMARY | NODE_REPLICA, NODE_PRIMARY);
    bus_note_change(bus, SAVE_FIRST);
}

void node_make_replica(struct bus *bus, struct cluster_node *node, struct cluster_node *primary) {
    if (node->flags & NODE_REPLICA && node->primary == primary)
        return;
    if (node_is_primary(node))
        node->demoted_ms = bus->now_ms;
    set_primary(node, primary);
    node->wants_replica = false;
    node_set_flags(bus, node, NODE_PRIMARY | NODE_REPLICA, NODE_REPLICA);
    bus_note_change(bus, node == bus->myself ? SAVE_FIRST : SAVE_SOON);
}

size_t node_count_sound_replicas(const struct bus *bus, const struct cluster_node *primary) {
    size_t count = 0;
    EACH_NODE (node, bus)
        count += node->primary == primary && !(node->flags & NODE_FAILED);
    return count;
}

size_t nodes_count_voters(const struct bus *bus) {
    size_t count = 0;
    EACH_NODE (node, bus)
        count += node_is_voter(node);
    return count;
}

void slot_set_owner(struct bus *bus, unsigned slot, struct cluster_node *owner) {
    struct cluster_node *old = bus->owners[slot];
    slot_set_remove(&bus->unclaimed, slot);
    if (old == owner)
        return;
    if (old == bus->myself || owner == bus->myself)
        slot_set_partner(bus, slot, NULL);
    if (old) {
        slot_set_remove(&old->slots, slot);
        old->slot_count--;
    }
    if (owner) {
        slot_set_add(&owner->slots, slot);
        owner->slot_count++;
    }
    bus->owners[slot] = owner;
    bus_note_change(bus, SAVE_FIRST);
}

void slot_set_partner(struct bus *bus, unsigned slot, struct cluster_node *partner) {
    if (bus->partners[slot] == partner)
        return;
    bus->partners[slot] = partner;
    if (partner)
        slot_set_add(&bus->moving, slot);
    else
        slot_set_remove(&bus->moving, slot);
    bus_note_change(bus, SAVE_FIRST);
}

void node_drop_slots(struct bus *bus, struct cluster_node *node) {
    EACH_HASH_SLOT (slot, &node->slots)
        slot_set_owner(bus, slot, NULL);
}
