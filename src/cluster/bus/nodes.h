/* The table of nodes, their roles, and who owns which slot. Each change here is noted for nodes.conf. */
#pragma once

#include "cluster/bus/state.h"

struct node_ban {
    char id[NODE_ID_SIZE];
    int64_t end_ms;
};

void bus_log(struct bus *bus, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

/* With `id` NULL it gets a random one. NULL when there are BUS_NODES_MAX. */
struct cluster_node *node_add(struct bus *bus, const char *id, unsigned flags);
struct cluster_node *node_find(const struct bus *bus, struct slice id);
void node_rename(struct bus *bus, struct cluster_node *node, const char *id);
void node_delete(struct bus *bus, struct cluster_node *node);
void node_draw_id(struct bus *bus, char id[NODE_ID_SIZE]);
/* A banned node is not learned again from gossip, and others are told to forget it. */
void node_ban(struct bus *bus, const char *id, int64_t duration_ms);
bool node_is_banned(const struct bus *bus, const char *id);
void nodes_lift_old_bans(struct bus *bus);

/* `link` may be NULL. */
void link_close(struct bus *bus, struct bus_link *link);
void link_detach(struct bus_link *link);
struct node_address address_from_wire(const struct bus *bus, const struct wire_address *wire);
struct wire_address address_to_wire(const struct bus *bus, const struct node_address *address);
/* Returns whether that is a change. The node is then dialled anew, if its bus has moved. */
bool node_set_address(struct bus *bus, struct cluster_node *node, const struct node_address *address);
void node_set_name(struct bus *bus, char field[NODE_NAME_SIZE], struct slice name);
/* Replaces the flags in `mask`. */
void node_set_flags(struct bus *bus, struct cluster_node *node, unsigned mask, unsigned flags);

void node_make_primary(struct bus *bus, struct cluster_node *node);
/* `primary` may be NULL, if it is not known. */
void node_make_replica(struct bus *bus, struct cluster_node *node, struct cluster_node *primary);
size_t node_count_sound_replicas(const struct bus *bus, const struct cluster_node *primary);
size_t nodes_count_voters(const struct bus *bus);

/* `owner` and `partner` may be NULL. A slot that comes to this node or leaves it is no longer moving. */
void slot_set_owner(struct bus *bus, unsigned slot, struct cluster_node *owner);
void slot_set_partner(struct bus *bus, unsigned slot, struct cluster_node *partner);
void node_drop_slots(struct bus *bus, struct cluster_node *node);
