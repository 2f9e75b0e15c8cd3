/* The cluster bus's state machine, as its host drives it. See state.h for how it works. */
#pragma once

#include "cluster/bus/state.h"

/* `now_ms` is positive and never steps. The bus is of no use before bus_load. */
struct bus *bus_create(struct memory *memory, struct bus_host *host, uint64_t seed);
void bus_destroy(struct bus *bus);
/* Call before any of the calls below, whenever time may have passed. */
void bus_set_time(struct bus *bus, int64_t now_ms, int64_t unix_ms);
/* Takes the text of nodes.conf. If that is empty, the node is new and alone. */
bool bus_load(struct bus *bus, struct slice contents, struct text *error);
/* Every BUS_TICK_MS. */
void bus_tick(struct bus *bus);
/* Call when replication has made progress that a manual failover may be waiting for. */
void bus_advance(struct bus *bus);
/* Call after changing the state from outside. Saves what must be saved, and returns false if that fails. */
bool bus_settle(struct bus *bus);

/* For both kinds of link, with its addresses filled in. */
void bus_link_connected(struct bus *bus, struct bus_link *link);
/* The host has closed it. */
void bus_link_lost(struct bus *bus, struct bus_link *link);
/* One whole message. A malformed one closes the link. */
void bus_receive(struct bus *bus, struct bus_link *link, struct slice bytes);

/* CLUSTER MEET. False when there are too many nodes. */
bool bus_meet(struct bus *bus, const struct node_address *address);
void bus_forget(struct bus *bus, struct cluster_node *node);
/* CLUSTER SETSLOT NODE. */
void bus_assign_slot(struct bus *bus, unsigned slot, struct cluster_node *owner);
/* Leaves the node alone and without slots; a hard reset also gives it a new id, and no epochs. */
void bus_reset(struct bus *bus, bool is_hard);
