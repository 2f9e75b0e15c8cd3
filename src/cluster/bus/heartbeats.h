/* What PING, PONG and MEET tell: who is there, in which role, with which slots, and how the others fare. */
#pragma once

#include "cluster/bus/state.h"

/* `sender` is NULL for a node that is not known. */
void heartbeat_hear(struct bus *bus, struct bus_link *link, struct cluster_node *sender,
                    const struct bus_message *message);
/* Adds a node whose id is yet to be learned, unless that is under way. NULL when there are too many. */
struct cluster_node *heartbeat_start_handshake(struct bus *bus, const struct node_address *address);
